/** What one agent made of one case. */
export interface Observation {
  result: unknown;
  /** The last status of the case's pod, and the reasons of its events. */
  details?: object;
}

/** Their values differ from run to run, so only their presence counts. */
const VARYING = /(Time|At|IPs?|containerID)$/;

/** Each value by its path. Items are found by their type or name, since their order means nothing. */
function flatten(value: unknown, path = ""): [string, string][] {
  if (value === null) return [];
  if (VARYING.test(path)) return [[path, "set"]];
  if (!(value instanceof Object)) return [[path, JSON.stringify(value).replace(/[\da-f-]{36,}|\d{6,}/g, "…")]];
  return Object.entries(value).flatMap(([key, member]) => {
    const step = Array.isArray(value) ? `[${member.type ?? ""}]` : `${path && "."}${key}`;
    return flatten(member, path + step);
  });
}

/** One line for each way in which details differ, with the cases that show it. The commonest come first. */
export function detailDifferences(ours: Map<string, Observation>, theirs: Map<string, Observation>): string[] {
  const cases = new Map<string, string[]>();
  for (const [name, { details }] of ours) {
    const other = theirs.get(name)?.details;
    if (!details || !other) continue;
    const [own, reference] = [new Map(flatten(details)), new Map(flatten(other))];
    for (const path of new Set([...own.keys(), ...reference.keys()])) {
      if (own.get(path) === reference.get(path)) continue;
      const line = `${path}: podwright ${own.get(path) ?? "none"}, kubelet ${reference.get(path) ?? "none"}`;
      cases.set(line, [...(cases.get(line) ?? []), name]);
    }
  }
  return [...cases]
    .sort(([, a], [, b]) => b.length - a.length)
    .map(([line, [first, ...more]]) => `${line} (${first}${more.length > 0 ? ` and ${more.length} more` : ""})`);
}

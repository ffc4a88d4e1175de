/** What one agent made of one case. */
export interface Observation {
  result: unknown;
  /** The last status of the case's pod, and the reasons of its events. */
  details?: object;
}

/** Their values differ from run to run, so only their presence counts. */
const VARYING = /(Time|At|IPs?|containerID)$/;
/** Random names, the node's name, IDs and measured figures. */
const PARTICULARS = /(?<=kube-api-access-)\w+|\w+-joined|[\da-f-]{36,}|\d{6,}/g;

function textOf(value: unknown, path: string): string {
  if (value === undefined || value === null) return "none";
  return value instanceof Object || VARYING.test(path) ? "set" : JSON.stringify(value).replace(PARTICULARS, "…");
}

/** Conditions are matched by their type, and other items by their place. */
function membersOf(value: object): Record<string, unknown> {
  const byType = Array.isArray(value) && value.every((item) => item.type);
  return byType ? Object.fromEntries(value.map((item) => [item.type, item])) : { ...value };
}

function differences(ours: unknown, theirs: unknown, path: string): string[] {
  if (!(ours instanceof Object && theirs instanceof Object) || VARYING.test(path)) {
    const [own, reference] = [textOf(ours, path), textOf(theirs, path)];
    return own === reference ? [] : [`${path}: podwright ${own}, kubelet ${reference}`];
  }
  const [own, reference] = [membersOf(ours), membersOf(theirs)];
  return Object.keys({ ...own, ...reference }).flatMap((key) =>
    differences(own[key], reference[key], /^\d+$/.test(key) ? `${path}[]` : `${path}.${key}`),
  );
}

/** One line for each way in which details differ, with the cases that show it. The commonest come first. */
export function detailDifferences(ours: Map<string, Observation>, theirs: Map<string, Observation>): string[] {
  const cases = new Map<string, string[]>();
  for (const [name, { result, details }] of ours) {
    const other = theirs.get(name);
    // A different result has been shown already, and its details follow from it.
    if (!details || !other.details || !Bun.deepEquals(result, other.result)) continue;
    for (const line of new Set(differences(details, other.details, "")))
      cases.set(line, [...(cases.get(line) ?? []), name]);
  }
  return [...cases]
    .sort(([, a], [, b]) => b.length - a.length)
    .map(([line, [first, ...more]]) => `${line} (${first}${more.length > 0 ? ` and ${more.length} more` : ""})`);
}

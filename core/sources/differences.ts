const MOST_NAMED = 3;

/** Names the fields in which two objects differ. Values stay out, apart from images, as they may be secret. */
export function describeDifferences(before: object, after: object): string {
  const found = [...differences(before, after, "")].filter((text) => !text.startsWith("metadata.uid "));
  const more = found.length > MOST_NAMED ? ` and ${found.length - MOST_NAMED} more` : "";
  return `${found.slice(0, MOST_NAMED).join(", ")}${more}`;
}

function* differences(before: unknown, after: unknown, path: string): Generator<string> {
  if (before === after) return;
  if (before === undefined || after === undefined) {
    yield `${path} ${before === undefined ? "added" : "removed"}`;
  } else if (isContainer(before) && isContainer(after)) {
    const [left, right] = [new Map(Object.entries(before)), new Map(Object.entries(after))];
    for (const key of new Set([...left.keys(), ...right.keys()])) {
      const step = Array.isArray(after) ? `[${key}]` : `${path && "."}${key}`;
      yield* differences(left.get(key), right.get(key), path + step);
    }
  } else {
    yield /^spec\..*\]\.image$/.test(path) ? `${path} changed from ${before} to ${after}` : `${path} changed`;
  }
}

function isContainer(value: unknown): value is object {
  return typeof value === "object" && value !== null;
}

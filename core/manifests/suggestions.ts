import { closest } from "./diagnostics";
import { fieldType, itemType, STRUCTS } from "./schema";
import type { StructType } from "./struct-type";

type Steps = string[];

const homesByKind = new Map<string, Map<string, Steps[]>>();

/** For each field name, every place in a kind that takes it: `["spec", "containers[]"]` for `image`. */
function homesIn(kind: string): Map<string, Steps[]> {
  const known = homesByKind.get(kind);
  if (known) return known;
  const homes = new Map<string, Steps[]>();
  const visit = (type: string, steps: Steps, outerTypes: string[]): void => {
    // A type may contain itself, as an HTTPRoute's filter does by way of its mirror.
    if (outerTypes.includes(type)) return;
    for (const [name, inner] of Object.entries(STRUCTS.get(type)?.fields ?? {})) {
      homes.set(name, [...(homes.get(name) ?? []), steps]);
      if (name !== "ephemeralContainers")
        visit(itemType(inner), [...steps, inner.startsWith("[]") ? `${name}[]` : name], [...outerTypes, type]);
    }
  };
  visit(kind, [], []);
  homesByKind.set(kind, homes);
  return homes;
}

function stepsBetween(from: Steps, to: Steps): number {
  let shared = 0;
  while (shared < from.length && from[shared] === to[shared]) shared++;
  return from.length + to.length - 2 * shared;
}

export type Suggestion = { kind: "misspelt"; name: string } | { kind: "misplaced"; under: string };

/** What the writer of an unknown key most likely meant. `path` is that of the struct that holds it. */
export function suggestFor(key: string, struct: StructType, kind: string, path: string): Suggestion | undefined {
  const here = path === "" ? [] : path.replace(/\[\d+\]/g, "[]").split(".");
  const [home] = (homesIn(kind).get(key) ?? [])
    .map((steps) => ({ steps, distance: stepsBetween(here, steps) }))
    .sort((a, b) => a.distance - b.distance);
  const names = Object.keys(struct.fields).filter((name) => fieldType(struct, name) !== "dropped" || key.length > 4);
  const name = closest(key.trim(), names);
  // `port` in a container is more likely `ports` than a probe's port that strayed.
  const nearlySame = name !== undefined && (name.startsWith(key) || key.startsWith(name));
  if (home && (!nearlySame || home.distance <= 1)) return { kind: "misplaced", under: home.steps.join(".") };
  return name === undefined ? undefined : { kind: "misspelt", name };
}

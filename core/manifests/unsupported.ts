import type { Pod } from "../model/pod";
import { itemType, STRUCTS } from "./schema";
import { SUPPORT } from "./support-table";

/** The first field of an API server's pod that a manifest would be refused for. */
export function firstUnsupported({ spec }: Pod): string | undefined {
  // A debug container is added to a live pod, and changes nothing about the others.
  return refusals({ ...spec, ephemeralContainers: undefined }, "PodSpec", "spec").next().value;
}

function* refusals(value: unknown, type: string, path: string): Generator<string, undefined> {
  const struct = STRUCTS.get(itemType(type));
  if (!struct || !(value instanceof Object)) return;
  for (const [key, member] of Object.entries(value)) {
    const rule = Array.isArray(value) ? undefined : SUPPORT[type]?.refused?.[key];
    if (Array.isArray(value)) yield* refusals(member, itemType(type), `${path}[${key}]`);
    else if (!rule) yield* refusals(member, struct.fields[key] ?? "", `${path}.${key}`);
    else if (member !== undefined && !rule.quiet(member)) yield `${path}.${key} is not supported by podwright`;
  }
}

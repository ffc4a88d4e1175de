import type { Pod } from "../model/pod";
import { checkPod, type PodTemplate } from "./checks/pod";
import { Diagnostics } from "./diagnostics";
import { Field } from "./field";
import { itemType, STRUCTS } from "./schema";
import { SUPPORT } from "./support-table";

/** The first field of an API server's pod that a manifest would be refused for. */
export function firstUnsupported(pod: Pod): string | undefined {
  // A debug container is added to a live pod, and changes nothing about the others.
  const spec = { ...pod.spec, ephemeralContainers: undefined };
  return refusals(spec, "PodSpec", "spec").next().value ?? refusedValue(pod);
}

/** The server has validated the pod, and its word on what is valid stands. */
class OnlyRefusals extends Diagnostics {
  override error(): void {}
}

function refusedValue(pod: Pod): string | undefined {
  const diagnostics = new OnlyRefusals("the API server");
  checkPod(Field.root({ kind: "list", line: 0, items: [] }, diagnostics).holding<PodTemplate>(pod));
  const refusal = diagnostics.takeRefusal();
  return refusal && `${refusal.field}: ${refusal.message}`;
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

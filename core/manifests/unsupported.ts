import type { Pod } from "../model/pod";
import { checkPod, type PodTemplate } from "./checks/pod";
import { Diagnostics } from "./diagnostics";
import { Field } from "./field";
import { unsupportedFields } from "./support";

/** The first field of an API server's pod that a manifest would be refused for. */
export function firstUnsupported(pod: Pod): string | undefined {
  // A debug container is added to a live pod, and changes nothing about the others.
  const spec = { ...pod.spec, ephemeralContainers: undefined };
  const diagnostics = new OnlyRefusals("the API server");
  const root = Field.root({ kind: "list", line: 0, items: [] }, diagnostics);
  for (const { field, refused } of unsupportedFields(root.holding({ spec }).child("spec"), "PodSpec")) {
    if (refused) return `${field.path} is not supported by podwright`;
  }
  checkPod(root.holding<PodTemplate>(pod));
  const refusal = diagnostics.takeRefusal();
  return refusal && `${refusal.field}: ${refusal.message}`;
}

/** The server has validated the pod, and its word on what is valid stands. */
class OnlyRefusals extends Diagnostics {
  override error(): void {}
}

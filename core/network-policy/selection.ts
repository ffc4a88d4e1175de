import { matchesLabels } from "../admission/node-selector";
import type { NetworkPolicy } from "../model/network-policy";
import type { Pod } from "../model/pod";

/** Tells whether a policy isolates a pod. A pod on the host's network counts as the node, so none does. */
export function isolates(policy: NetworkPolicy, { metadata, spec }: Pod): boolean {
  return (
    !spec.hostNetwork &&
    policy.metadata.namespace === metadata.namespace &&
    matchesLabels(policy.spec?.podSelector ?? {}, metadata.labels ?? {})
  );
}

export function unenforcedNote(policy: string, reason: string): string {
  return `NetworkPolicy ${policy} cannot be enforced: ${reason}. Fix that, or remove the policy`;
}

import type { Owner } from "../model/container-config";
import type { PodContext } from "../model/pod-setup";
import { namespacesOf } from "./sandbox-config";

type PodOnNode = Pick<PodContext, "pod" | "node">;

/** Returns the node's IDs of the pod's root user under userns-remap. A pod in a host namespace is not remapped. */
export function remappedRootOf({ pod, node }: PodOnNode): Owner | undefined {
  return Object.values(namespacesOf(pod)).includes("host") ? undefined : node.remappedRoot;
}

/** Returns the pod's fsGroup as a group ID of the node, which differs under userns-remap. */
export function fsGroupOf(context: PodOnNode): number | undefined {
  const gid = context.pod.spec.securityContext?.fsGroup;
  return gid === undefined ? undefined : gid + (remappedRootOf(context)?.gid ?? 0);
}

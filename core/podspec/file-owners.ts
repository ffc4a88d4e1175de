import type { Owner } from "../model/container-config";
import type { PodContext } from "../model/pod-setup";
import { namespacesOf } from "./sandbox-config";

type PodOnNode = Pick<PodContext, "pod" | "node">;

/** Who the pod's root is on the node, if the engine remaps its users. It remaps none in the host's namespaces. */
export function remappedRootOf({ pod, node }: PodOnNode): Owner | undefined {
  return Object.values(namespacesOf(pod)).includes("host") ? undefined : node.remappedRoot;
}

/** As the node numbers it. */
export function fsGroupOf(context: PodOnNode): number | undefined {
  const gid = context.pod.spec.securityContext?.fsGroup;
  return gid === undefined ? undefined : gid + (remappedRootOf(context)?.gid ?? 0);
}

import type { Obstacle } from "../model/pod-setup";
import type { Policy } from "../model/policy";
import type { DesiredPod } from "../model/record";

const HOST_FLAGS = {
  hostNetwork: "--host-network-sources",
  hostPID: "--host-pid-sources",
  hostIPC: "--host-ipc-sources",
} as const;

/** Why this node will not start the pod as it is written. */
export function refusalOf({ pod, source, refusal }: DesiredPod, policy: Policy): Obstacle | undefined {
  if (refusal !== undefined) return { reason: "Unsupported", message: refusal };
  // What `sync` brings was read from a file too.
  const kind = source.kind === "sync" ? "file" : source.kind;
  for (const field of ["hostNetwork", "hostPID", "hostIPC"] as const) {
    if (!pod.spec[field] || policy.hostSources[field].includes(kind)) continue;
    const message = `spec.${field} is not allowed for pods from the source "${kind}". To allow it, start podwright with ${HOST_FLAGS[field]} ${kind}`;
    return { reason: "Forbidden", message };
  }
  return undefined;
}

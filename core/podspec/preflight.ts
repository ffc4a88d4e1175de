import type { NodeFacts } from "../model/node";
import { allContainers, type Pod } from "../model/pod";
import type { PodContext, WaitingReason } from "../model/pod-setup";
import { missingReference } from "./references";
import { hasOwnResolver } from "./resolv-conf";
import { kernelHostnameOf } from "./sandbox-config";
import { sandboxError, volumeError, waitingReasonFrom } from "./setup-errors";
import { mountedVolumes, type UnsupportedVolume } from "./volumes";

/** Returns what keeps a pod from starting, as far as that can be told without looking at the node's files. */
export function preflight({ pod, node, objects }: PodContext): WaitingReason | undefined {
  const lasting = waitingReasonFrom(() => {
    kernelHostnameOf(pod, node.clusterDomain);
    for (const volume of mountedVolumes(pod)) if (volume.kind === "unsupported") refuseVolume(volume);
    const need = node.sharesFiles ? undefined : needForFiles(pod, node);
    if (need) {
      throw sandboxError(
        `${need} needs files from podwright, which the engine cannot see. ` +
          "Run podwright on the engine's machine, with a --state-dir that the engine can read.",
      );
    }
  });
  return lasting ?? missingReference(pod, objects);
}

export function refuseVolume({ name, type }: UnsupportedVolume): never {
  throw volumeError(name, `volumes of the type ${type} are not supported`);
}

function needForFiles(pod: Pod, node: NodeFacts): string | undefined {
  const volume = mountedVolumes(pod).find(({ kind }) => kind !== "host");
  if (volume) return `the volume "${volume.name}"`;
  const mounts = allContainers(pod).flatMap(({ volumeMounts = [] }) => volumeMounts);
  if (mounts.some(({ subPath, subPathExpr }) => subPath || subPathExpr)) return "subPath";
  if (pod.spec.hostAliases?.length) return "hostAliases";
  if (hasOwnResolver(pod)) return "dnsConfig";
  return hasOwnResolver(pod, node) ? "--cluster-dns" : undefined;
}

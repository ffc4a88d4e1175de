import type { EngineFeature } from "../model/engine";
import { allContainers, type Pod } from "../model/pod";
import type { Refusal } from "../model/record";
import { hasPodResources, limitOf } from "../podspec/qos";
import { imageVolumesOf } from "../podspec/volumes";

/** Docker creates no container with less. */
const LEAST_MEMORY_LIMIT = 6 * 2 ** 20;

/** Names the first field of a pod that the engine cannot honour, with the way out. */
export function missingFeature(pod: Pod, features: readonly EngineFeature[] = []): string | undefined {
  if (hasPodResources(pod) && !features.includes("podCgroups"))
    return "spec.resources needs containerd, since a pod has no cgroup on Docker. Set resources on each container";
  if (pod.spec.hostUsers === false && !features.includes("userNamespaces"))
    return "spec.hostUsers: false needs containerd, with runc 1.2 or later. Remove it to use the node's user IDs";
  const [volume] = imageVolumesOf(pod);
  if (!volume || features.includes("imageVolumes")) return undefined;
  return `the image volume "${volume.name}" needs containerd 2.1 or later. Have an init container copy the files instead`;
}

export function checkMemoryLimits(pod: Pod, features: readonly EngineFeature[] = []): Refusal | undefined {
  const small = allContainers(pod).find(
    (container) => (limitOf(container, "memory") || LEAST_MEMORY_LIMIT) < LEAST_MEMORY_LIMIT,
  );
  if (!small || features.includes("smallMemoryLimits")) return undefined;
  const limit = `container "${small.name}" has a memory limit of ${small.resources?.limits?.memory}`;
  return { reason: "MemoryLimitTooLow", message: `${limit}, and Docker needs 6Mi or more. Raise it`, waits: true };
}

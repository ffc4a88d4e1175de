import { ephemeralUsage, type PodDiskUsage, totalDiskUsage } from "../model/disk-usage";
import { allContainers, type Pod, peakOf } from "../model/pod";
import { formatBytes } from "../model/quantity";
import { limitOf } from "../podspec/qos";
import { mountedVolumes } from "../podspec/volumes";

const STORAGE = "ephemeral-storage";

/** Only a pod with a storage limit has its disk usage measured all the time. */
export function hasStorageLimit(pod: Pod): boolean {
  return podLimit(pod) > 0 || limitedVolumes(pod).length > 0;
}

/** Returns a message for the first limit that the pod is over, in the kubelet's order and words. */
export function exceededStorageLimit(pod: Pod, usage: PodDiskUsage): string | undefined {
  for (const { name, sizeLimit } of limitedVolumes(pod)) {
    const used = usage.volumes.find((volume) => volume.name === name)?.usedBytes ?? 0;
    if (used > sizeLimit) return `Usage of EmptyDir volume "${name}" exceeds the limit "${formatBytes(sizeLimit)}". `;
  }
  const total = podLimit(pod);
  if (total > 0 && ephemeralUsage(usage).usedBytes > total)
    return `Pod ephemeral local storage usage exceeds the total limit of containers ${formatBytes(total)}. `;
  for (const container of allContainers(pod)) {
    const [limit, own] = [limitOf(container, STORAGE), usage.containers.get(container.name)];
    if (limit > 0 && totalDiskUsage([own?.rootfs, own?.logs]).usedBytes > limit)
      return `Container ${container.name} exceeded its local ephemeral storage limit "${formatBytes(limit)}". `;
  }
  return undefined;
}

/** Returns the emptyDirs on disk that have a sizeLimit. One in memory cannot outgrow its tmpfs. */
function limitedVolumes(pod: Pod): { name: string; sizeLimit: number }[] {
  return mountedVolumes(pod).flatMap((volume) =>
    volume.kind === "empty" && !volume.inMemory && volume.sizeLimit
      ? { name: volume.name, sizeLimit: volume.sizeLimit }
      : [],
  );
}

/** As on the kubelet, a container with no limit adds nothing to the pod's, and yet counts against it. */
function podLimit(pod: Pod): number {
  return peakOf(pod, (container) => limitOf(container, STORAGE));
}

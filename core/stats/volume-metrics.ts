import type { FilesystemUsage } from "../model/disk-usage";
import type { PodView } from "../model/view";
import { mountedVolumes } from "../podspec/volumes";
import { formatMetrics } from "./prometheus";
import { DISK_FIGURES_MAX_AGE_MS, type StatsDeps } from "./sample";

const SERIES: [name: string, figure: keyof FilesystemUsage, help: string][] = [
  ["capacity_bytes", "capacityBytes", "The size"],
  ["available_bytes", "availableBytes", "The free bytes"],
  ["used_bytes", "usedBytes", "The used bytes"],
  ["inodes", "inodes", "All inodes"],
  ["inodes_free", "inodesFree", "The free inodes"],
  ["inodes_used", "inodesUsed", "The used inodes"],
];

/** Renders the volume series of `/metrics`, once for each claim that pods use. */
export async function volumeMetrics(disks: StatsDeps["disks"], views: PodView[]): Promise<string> {
  const pods = views.map(({ pod }) => pod).filter((pod) => mountedVolumes(pod).some(({ kind }) => kind === "claim"));
  const usages = await disks.read(
    pods.map(({ metadata }) => metadata.uid),
    DISK_FIGURES_MAX_AGE_MS,
  );
  const claims = new Map(
    pods.flatMap(({ metadata: { namespace, uid } }) =>
      (usages.get(uid)?.volumes ?? []).flatMap(({ claim, ...usage }) =>
        claim
          ? [[`${namespace}/${claim}`, { labels: { namespace, persistentvolumeclaim: claim }, usage }] as const]
          : [],
      ),
    ),
  );
  return formatMetrics(
    SERIES.map(([name, figure, help]) => ({
      name: `kubelet_volume_stats_${name}`,
      type: "gauge",
      help: `${help} of a claim's file system.`,
      samples: [...claims.values()].map(({ labels, usage }) => ({ labels, value: usage[figure] })),
    })),
  );
}

export interface FilesystemUsage {
  availableBytes: number;
  capacityBytes: number;
  usedBytes: number;
  inodesFree: number;
  inodes: number;
  inodesUsed: number;
}

/** What some files take of their file system. */
export interface DiskUsage {
  usedBytes: number;
  /** Absent when only the engine could count, which tells only of bytes. */
  inodesUsed?: number;
}

export interface ContainerDiskUsage {
  /** What it has written over its image. */
  rootfs: DiskUsage;
  /** Absent when the agent may not look into the engine's folder. */
  logs?: DiskUsage;
}

export interface VolumeUsage extends FilesystemUsage {
  name: string;
  /** It is in the pod's own folder and on disk, so it counts as ephemeral storage. */
  ephemeral: boolean;
  /** Of a claim, whose figures are those of its whole file system. */
  claim?: string;
}

export interface PodDiskUsage {
  at: number;
  /** By name: those that run. */
  containers: Map<string, ContainerDiskUsage>;
  volumes: VolumeUsage[];
}

export function totalDiskUsage(parts: (DiskUsage | undefined)[]): Required<DiskUsage> {
  const sum = (figure: keyof DiskUsage): number => parts.reduce((total, part) => total + (part?.[figure] ?? 0), 0);
  return { usedBytes: sum("usedBytes"), inodesUsed: sum("inodesUsed") };
}

/** What counts against a pod's `ephemeral-storage`: under the engine's folder, and under the state folder. */
export function ephemeralParts({ containers, volumes }: PodDiskUsage): Record<"imagefs" | "nodefs", DiskUsage[]> {
  return {
    imagefs: [...containers.values()].flatMap(({ rootfs, logs }) => (logs ? [rootfs, logs] : [rootfs])),
    nodefs: volumes.filter(({ ephemeral }) => ephemeral),
  };
}

export function ephemeralUsage(usage: PodDiskUsage): Required<DiskUsage> {
  return totalDiskUsage(Object.values(ephemeralParts(usage)).flat());
}

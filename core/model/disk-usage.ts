export interface FilesystemUsage {
  availableBytes: number;
  capacityBytes: number;
  usedBytes: number;
  inodesFree: number;
  inodes: number;
  inodesUsed: number;
}

/** DiskUsage says how much of their file system some files take. */
export interface DiskUsage {
  usedBytes: number;
  /** The count is absent when only the engine could measure the files, since it reports only bytes. */
  inodesUsed?: number;
}

export interface ContainerDiskUsage {
  /** `rootfs` is the container's writable layer. */
  rootfs: DiskUsage;
  /** `logs` is absent when the agent may not read the engine's folder. */
  logs?: DiskUsage;
}

export interface VolumeUsage extends FilesystemUsage {
  name: string;
  /** The volume is on disk in the pod's own folder, so it counts as ephemeral storage. */
  ephemeral: boolean;
  /** The volume is this claim. Its figures are then those of the claim's whole file system. */
  claim?: string;
}

export interface PodDiskUsage {
  at: number;
  /** The map has the running containers, by name. */
  containers: Map<string, ContainerDiskUsage>;
  volumes: VolumeUsage[];
}

export function totalDiskUsage(parts: (DiskUsage | undefined)[]): Required<DiskUsage> {
  const sum = (figure: keyof DiskUsage): number => parts.reduce((total, part) => total + (part?.[figure] ?? 0), 0);
  return { usedBytes: sum("usedBytes"), inodesUsed: sum("inodesUsed") };
}

/**
 * Returns what counts against a pod's `ephemeral-storage`: `imagefs` in the engine's folder, `nodefs` in the state
 * folder.
 */
export function ephemeralParts({ containers, volumes }: PodDiskUsage): Record<"imagefs" | "nodefs", DiskUsage[]> {
  return {
    imagefs: [...containers.values()].flatMap(({ rootfs, logs }) => (logs ? [rootfs, logs] : [rootfs])),
    nodefs: volumes.filter(({ ephemeral }) => ephemeral),
  };
}

export function ephemeralUsage(usage: PodDiskUsage): Required<DiskUsage> {
  return totalDiskUsage(Object.values(ephemeralParts(usage)).flat());
}

import { posix } from "node:path";
import type { VolumeMount } from "kubernetes-types/core/v1";
import type { Mount } from "../model/container-config";
import { type Container, containersWithEphemeral, type Pod } from "../model/pod";
import { type Environment, expand } from "./environment";
import { configError, waitingReasonFrom } from "./setup-errors";
import { mountedVolumes, type PodVolume } from "./volumes";

export interface VolumeUse extends Omit<Mount, "hostPath"> {
  volume: PodVolume;
  /** The subPath is empty when the whole volume is mounted. */
  subPath: string;
}

const PROPAGATION: Record<string, Mount["propagation"]> = { HostToContainer: "rslave", Bidirectional: "rshared" };

/** Tells whether a path, as written, stays below the folder that it is relative to. */
export function isInside(path: string): boolean {
  return !path.startsWith("/") && !path.split("/").includes("..");
}

export function containerPathOf(written: string): string {
  return posix.resolve("/", written);
}

/** Returns a container's mounts. `environment` is called only if one has a `subPathExpr`. */
export function volumeUsesOf(pod: Pod, container: Container, environment: () => Environment): VolumeUse[] {
  const volumes = mountedVolumes(pod);
  const uses = (container.volumeMounts ?? []).map((mount): VolumeUse => {
    const volume = volumes.find(({ name }) => name === mount.name);
    if (!volume) throw configError(`cannot find volume "${mount.name}" to mount into container "${container.name}"`);
    return {
      volume,
      subPath: subPathOf(mount, environment),
      containerPath: containerPathOf(mount.mountPath),
      readOnly:
        mount.readOnly === true ||
        ["projected", "image"].includes(volume.kind) ||
        (volume.kind === "claim" && volume.readOnly),
      propagation: PROPAGATION[mount.mountPropagation ?? "None"],
    };
  });
  // `/data` and `/data/` may both be mounted, but the engine takes only one. The later is kept, as it would hide the
  // other.
  return uses.filter((use) => uses.findLast(({ containerPath }) => containerPath === use.containerPath) === use);
}

// The messages quote the manifest, never the expanded path: a variable may come from a Secret.
function subPathOf({ subPath = "", subPathExpr }: VolumeMount, environment: () => Environment): string {
  const path = subPathExpr ? expandFully(subPathExpr, environment()) : subPath;
  if (isInside(path)) return path;
  throw configError(`the subPath "${subPathExpr || subPath}" must be a relative path with no '..'`);
}

function expandFully(expression: string, variables: Environment): string {
  const names = [...expression.matchAll(/\$\$|\$\(([^)]*)\)/g)].flatMap(([, name]) => name ?? []);
  const missing = [...new Set(names)].filter((name) => !variables.get(name)).sort();
  if (missing.length > 0) throw configError(`missing value for ${missing.join(", ")}`);
  return expand(expression, variables);
}

/** Returns the volume that `containerPath` lies below, if any, and its path in that volume. */
function parentOf(containerPath: string, uses: VolumeUse[]): { use: VolumeUse; path: string } | undefined {
  const [use] = uses
    .filter((candidate) => containerPath.startsWith(`${candidate.containerPath}/`))
    .sort((a, b) => b.containerPath.length - a.containerPath.length);
  return use && { use, path: posix.join(use.subPath, containerPath.slice(use.containerPath.length + 1)) };
}

/**
 * Returns where `containerPath` lies in a read-only volume, if it does. The engine cannot make a mount point there, so
 * it must exist beforehand. Host paths and images are left out, because podwright must not add to them.
 */
export function readOnlyParentOf(containerPath: string, uses: VolumeUse[]): ReturnType<typeof parentOf> {
  const parent = parentOf(containerPath, uses);
  return parent?.use.readOnly && !["host", "image"].includes(parent.use.volume.kind) ? parent : undefined;
}

/** Returns the paths in a volume at which the pod's containers mount another volume, outermost first. */
export function mountPointsIn(
  pod: Pod,
  volume: PodVolume,
  environment: (container: Container) => Environment,
): string[] {
  const points = new Set<string>();
  for (const container of containersWithEphemeral(pod)) {
    // A container whose subPathExpr cannot be expanded is skipped. It reports that error when it is created.
    waitingReasonFrom(() => {
      const uses = volumeUsesOf(pod, container, () => environment(container));
      for (const { containerPath } of uses) {
        const parent = parentOf(containerPath, uses);
        if (parent?.use.volume.name === volume.name) points.add(parent.path);
      }
    });
  }
  return [...points].sort();
}

/**
 * Returns extra mounts, outermost first, for the image's VOLUMEs that lie inside a mounted volume. The engine would put
 * an anonymous volume at each, which hides that part of the pod's volume and is deleted with the container.
 */
export function imageVolumeUsesOf(imageVolumes: string[], uses: VolumeUse[]): VolumeUse[] {
  return [...new Set(imageVolumes.map(containerPathOf))].sort().flatMap((containerPath) => {
    const parent = parentOf(containerPath, uses);
    // A ConfigMap or Secret volume is skipped, because a part that was mounted separately would not follow edits. An
    // image cannot be mounted in part.
    if (!parent || ["projected", "image"].includes(parent.use.volume.kind)) return [];
    if (uses.some((use) => use.containerPath === containerPath)) return [];
    return [{ ...parent.use, containerPath, subPath: parent.path }];
  });
}

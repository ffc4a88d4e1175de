import type { Claim } from "../model/manifest";
import { type Container, containersWithEphemeral, type ObjectName, type Pod } from "../model/pod";
import { isOnServer } from "../model/share";
import { mountedVolumes } from "../podspec/volumes";

/** ClaimLookup finds the claims that manifests declare. */
export interface ClaimLookup {
  claim(name: ObjectName): Claim | undefined;
}

/** FolderLookup tells where the volumes of manifests' pods are on disk. */
export interface FolderLookup extends ClaimLookup {
  /** pathOfClaim returns the claim's own folder, or the path of its PersistentVolume, which may be a share's. */
  pathOfClaim(name: ObjectName): string;
  /** realPath returns the one spelling of a path that has no link, `..` or trailing slash. The path need not exist. */
  realPath(path: string): string;
}

/** isWithin tells whether a real path is a folder itself, or lies below it. */
export function isWithin(path: string, folder: string): boolean {
  return path === folder || path.startsWith(folder === "/" ? folder : `${folder}/`);
}

/** overlaps tells whether two real paths have files in common. */
export function overlaps(a: string, b: string): boolean {
  return isWithin(a, b) || isWithin(b, a);
}

/** sharedFolders returns those of `folders` that have files in common with any of `others`. */
export function sharedFolders(folders: string[], others: string[]): string[] {
  return folders.filter((folder) => others.some((other) => overlaps(folder, other)));
}

/**
 * writtenFolders returns the real paths that the containers mount writable, from claims and `hostPath` volumes. A `subPathExpr` counts
 * as its whole volume, because its value is known only when the container starts. An NFS share is there to be shared, so it counts
 * only behind a claim that is not `ReadWriteMany`.
 */
export function writtenFolders(
  pod: Pod,
  lookup: FolderLookup,
  containers: Container[] = containersWithEphemeral(pod),
): string[] {
  if (!pod.spec.volumes) return [];
  const mounts = containers.flatMap(({ volumeMounts = [] }) => volumeMounts).filter(({ readOnly }) => !readOnly);
  const folders = mountedVolumes(pod).flatMap((volume) => {
    if (volume.kind !== "host" && (volume.kind !== "claim" || volume.readOnly)) return [];
    const path = volume.kind === "host" ? volume.path : guardedPathOf({ ...pod.metadata, name: volume.claim }, lookup);
    if (path === undefined) return [];
    return mounts
      .filter(({ name }) => name === volume.name)
      .map(({ subPath }) => lookup.realPath(subPath ? `${path}/${subPath}` : path));
  });
  return [...new Set(folders)];
}

function guardedPathOf({ namespace, name }: ObjectName, lookup: FolderLookup): string | undefined {
  const path = lookup.pathOfClaim({ namespace, name });
  const isForMany = lookup.claim({ namespace, name })?.spec?.accessModes?.includes("ReadWriteMany");
  return isOnServer(path) && isForMany ? undefined : path;
}

/** exclusiveClaims returns the `ReadWriteOncePod` claims that a pod mounts, writable or not. */
export function exclusiveClaims(pod: Pod, claims: ClaimLookup): ObjectName[] {
  if (!pod.spec.volumes) return [];
  return mountedVolumes(pod)
    .flatMap((volume) => (volume.kind === "claim" ? { namespace: pod.metadata.namespace, name: volume.claim } : []))
    .filter((name) => claims.claim(name)?.spec?.accessModes?.includes("ReadWriteOncePod"));
}

/** sharedExclusiveClaim returns a `ReadWriteOncePod` claim that both pods mount. */
export function sharedExclusiveClaim(a: Pod, b: Pod, claims: ClaimLookup): ObjectName | undefined {
  if (a.metadata.namespace !== b.metadata.namespace) return undefined;
  const others = exclusiveClaims(b, claims).map(({ name }) => name);
  return exclusiveClaims(a, claims).find(({ name }) => others.includes(name));
}

/**
 * writeToOneFolder tells whether two pods would write to one folder, or mount one `ReadWriteOncePod` claim. If they would, the one that
 * replaces the other cannot start until that has ended.
 */
export function writeToOneFolder(a: Pod, b: Pod, lookup: FolderLookup): boolean {
  const shared = sharedFolders(writtenFolders(a, lookup), writtenFolders(b, lookup));
  return shared.length > 0 || sharedExclusiveClaim(a, b, lookup) !== undefined;
}

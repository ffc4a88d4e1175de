import type { DownwardAPIVolumeFile, KeyToPath, VolumeProjection } from "kubernetes-types/core/v1";
import type { ObjectLookup } from "../model/manifest";
import { allContainers, type Pod } from "../model/pod";
import { type DownwardFacts, fieldValue, resourceValue } from "./downward-api";
import { type DataKind, notFound, objectData } from "./object-data";
import { volumeError } from "./setup-errors";
import type { ProjectedVolume } from "./volumes";

export interface VolumeFile {
  /** The path is relative and normalized. */
  path: string;
  content: Buffer;
  mode: number;
  /** Only this user and the pod's `fsGroup` may read the file. */
  owner?: number;
}

interface Scope {
  pod: Pod;
  objects: ObjectLookup;
}

interface Item {
  path: string;
  mode?: number;
  owner?: number;
  read(): Buffer;
}

/**
 * Returns the files of a ConfigMap, Secret, downward API or projected volume. Of two files at one path the later wins.
 */
export function filesOf(context: Scope & DownwardFacts, volume: ProjectedVolume): VolumeFile[] {
  const items = volume.sources.flatMap((source) => [
    ...objectItems(context, volume, source),
    ...tokenItems(context, source),
    ...(source.downwardAPI?.items ?? []).map((item) => downwardItem(context, volume, item)),
  ]);
  const files = new Map<string, VolumeFile>();
  for (const item of items) {
    const path = cleanPath(volume, item.path);
    const { mode = volume.defaultMode, owner } = item;
    files.set(path, { path, content: item.read(), mode: mode & 0o777, owner });
  }
  return [...files.values()];
}

/** Throws what `filesOf` would for an object or a key that is required and absent. */
export function checkVolumeReferences(scope: Scope, volume: ProjectedVolume): void {
  for (const source of volume.sources) objectItems(scope, volume, source);
}

function objectItems({ pod, objects }: Scope, volume: ProjectedVolume, source: VolumeProjection): Item[] {
  const reference = source.configMap ?? source.secret;
  if (!reference) return [];
  const kind: DataKind = source.configMap ? "ConfigMap" : "Secret";
  const { name = "", optional, items = [] } = reference;
  const data = objectData(objects, kind, { namespace: pod.metadata.namespace, name }, "files");
  if (!data && !optional) throw volumeError(volume.name, notFound(kind, name));
  if (items.length === 0) return [...(data ?? [])].map(([path, read]) => ({ path, read }));
  return items.flatMap(({ key, path, mode }: KeyToPath) => {
    const read = data?.get(key);
    if (read) return [{ path, mode, read }];
    if (optional) return [];
    const missing =
      kind === "Secret" ? "references non-existent secret key" : "configmap references non-existent config key";
    throw volumeError(volume.name, `${missing}: ${key}`);
  });
}

/**
 * A token's file gets mode 0600 if the pod has an fsGroup or a single runAsUser. Without a cluster there is no file.
 */
function tokenItems({ pod, objects }: Scope, { serviceAccountToken: projection }: VolumeProjection): Item[] {
  const token = projection && objects.token?.(projection);
  if (!projection || token === undefined) return [];
  const { runAsUser, fsGroup } = pod.spec.securityContext ?? {};
  const users = new Set(allContainers(pod).map(({ securityContext }) => securityContext?.runAsUser ?? runAsUser));
  const [owner] = users.size === 1 ? users : [];
  const mode = owner === undefined && fsGroup === undefined ? undefined : 0o600;
  return [{ path: projection.path, mode, owner, read: () => Buffer.from(token) }];
}

function downwardItem(facts: DownwardFacts, volume: ProjectedVolume, item: DownwardAPIVolumeFile): Item {
  const { path, mode, fieldRef, resourceFieldRef } = item;
  const value = fieldRef
    ? fieldValue(facts, fieldRef.fieldPath)
    : resourceFieldRef && resourceValue(facts, resourceFieldRef);
  if (value === undefined) throw volumeError(volume.name, `the item "${path}" selects nothing that the pod has`);
  return { path, mode, read: () => Buffer.from(value) };
}

/** Names that begin with two dots are refused, because the volume uses them itself, as in `..data`. */
function cleanPath(volume: ProjectedVolume, path: string): string {
  const parts = path.split("/").filter((part) => part !== "" && part !== ".");
  if (path.startsWith("/") || parts.includes("..") || (parts[0] ?? "..").startsWith("..")) {
    throw volumeError(
      volume.name,
      `invalid path "${path}": it must be relative, and neither contain nor start with '..'`,
    );
  }
  return parts.join("/");
}

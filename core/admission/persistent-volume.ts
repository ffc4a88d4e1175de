import type { PersistentVolume, PersistentVolumeSpec } from "kubernetes-types/core/v1";
import type { ClaimedVolume } from "../model/manifest";
import { isExportPath, isServerName, shareFrom } from "../model/share";
import { type NodeTraits, selects } from "./node-selector";

const SETTINGS = `accessModes capacity claimRef mountOptions nodeAffinity persistentVolumeReclaimPolicy
  storageClassName volumeAttributesClassName volumeMode`.split(/\s+/);

/** The members of a volume's spec that say where it is, such as `hostPath` or `nfs`. */
export function volumeSourcesOf(spec: PersistentVolumeSpec): string[] {
  return Object.keys(spec).filter((key) => !SETTINGS.includes(key));
}

/** pathOfVolume returns the absolute path that a volume names, whether or not this node can use it. */
export function pathOfVolume({ spec }: PersistentVolume): string | undefined {
  const path = (spec?.hostPath ?? spec?.local)?.path;
  return path?.startsWith("/") ? path : undefined;
}

/** Where a volume's data is, or why this node cannot use it. */
export function locationOf({ metadata, spec = {} }: PersistentVolume, node: NodeTraits): ClaimedVolume | string {
  const { volumeMode, nodeAffinity } = spec;
  const it = `the PersistentVolume "${metadata?.name}"`;
  if (volumeMode === "Block") return `${it} is a Block volume, and podwright supports only Filesystem`;
  const location = sourceOf(spec);
  if (typeof location === "string") return `${it} ${location}`;
  if (nodeAffinity?.required && !selects(nodeAffinity.required, node)) {
    return `${it} has a nodeAffinity that this node does not match`;
  }
  return location;
}

/** A problem completes the sentence "the PersistentVolume ...". */
function sourceOf(spec: PersistentVolumeSpec): ClaimedVolume | string {
  const { hostPath, local, nfs, mountOptions = [] } = spec;
  if (nfs) {
    if (isServerName(nfs.server) && isExportPath(nfs.path)) return shareFrom(nfs, mountOptions);
    return "needs a host name or an IP address as its NFS server, and an absolute path";
  }
  const source = hostPath ?? local;
  if (!source) return `is of the type ${volumeSourcesOf(spec)[0]}, and podwright supports only hostPath, local and nfs`;
  if (mountOptions.length > 0) return "has mountOptions, which podwright supports only for nfs";
  if (!source.path.startsWith("/")) return "has a relative path, which podwright does not support";
  return {
    source: hostPath ? "hostPath" : "local",
    path: source.path,
    type: hostPath ? (hostPath.type ?? "") : "Directory",
  };
}

import type { PersistentVolume } from "kubernetes-types/core/v1";
import { type NodeTraits, selects } from "../../admission/node-selector";
import type { Claim, ClaimedVolume } from "../../model/manifest";

/** The members of a volume's spec that are not its source. */
const SETTINGS = `accessModes capacity claimRef mountOptions nodeAffinity persistentVolumeReclaimPolicy
  storageClassName volumeAttributesClassName volumeMode`.split(/\s+/);

/** Where a bound claim's data is, or why this node cannot use it. */
export function claimedVolumeOf(claim: Claim, volume: PersistentVolume, node: NodeTraits): ClaimedVolume | string {
  const spec = volume.spec ?? {};
  const { hostPath, local, claimRef, volumeMode, mountOptions = [], nodeAffinity } = spec;
  const it = `the PersistentVolume "${volume.metadata?.name}"`;
  if (claimRef?.uid !== claim.metadata.uid) return `${it} is not bound to this claim`;
  if (volumeMode === "Block") return `${it} is a Block volume, and podwright supports only Filesystem`;
  const source = hostPath ?? local;
  if (!source) {
    const type = Object.keys(spec).find((key) => !SETTINGS.includes(key));
    return `${it} is of the type ${type}, and podwright supports only hostPath and local`;
  }
  if (mountOptions.length > 0) return `${it} has mountOptions, which podwright does not support`;
  if (!source.path.startsWith("/")) return `${it} has a relative path, which podwright does not support`;
  if (nodeAffinity?.required && !selects(nodeAffinity.required, node)) {
    return `${it} has a nodeAffinity that this node does not match`;
  }
  return {
    source: hostPath ? "hostPath" : "local",
    path: source.path,
    type: hostPath ? (hostPath.type ?? "") : "Directory",
  };
}

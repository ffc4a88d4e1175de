import type { PersistentVolume } from "kubernetes-types/core/v1";
import type { NodeTraits } from "../../admission/node-selector";
import { locationOf } from "../../admission/persistent-volume";
import type { Claim, ClaimedVolume } from "../../model/manifest";

/** Returns where a bound claim's data is, or why this node cannot use it. */
export function claimedVolumeOf(claim: Claim, volume: PersistentVolume, node: NodeTraits): ClaimedVolume | string {
  if (volume.spec?.claimRef?.uid === claim.metadata.uid) return locationOf(volume, node);
  return `the PersistentVolume "${volume.metadata?.name}" is not bound to this claim`;
}

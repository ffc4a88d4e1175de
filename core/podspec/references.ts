import type { ObjectLookup } from "../model/manifest";
import { allContainers, type Pod } from "../model/pod";
import type { WaitingReason } from "../model/pod-setup";
import { checkEnvironmentReferences } from "./environment";
import { notFound } from "./object-data";
import { volumeError, waitingReasonFrom } from "./setup-errors";
import { checkVolumeReferences } from "./volume-files";
import { mountedVolumes } from "./volumes";

/** The first ConfigMap, Secret, key or claim that the pod requires and that is not there. */
export function missingReference(pod: Pod, objects: ObjectLookup): WaitingReason | undefined {
  return waitingReasonFrom(() => {
    for (const volume of mountedVolumes(pod)) {
      if (volume.kind === "projected") checkVolumeReferences({ pod, objects }, volume);
      if (volume.kind !== "claim" || objects.claimedVolume?.(volume.claim)) continue;
      if (!objects.claim({ namespace: pod.metadata.namespace, name: volume.claim })) {
        throw volumeError(volume.name, notFound("PersistentVolumeClaim", volume.claim));
      }
    }
    for (const container of allContainers(pod)) checkEnvironmentReferences({ pod, objects }, container);
  });
}

/** The names of the pod's claims, which are in its namespace. */
export function claimsOf({ spec }: Pod): string[] {
  return [...new Set((spec.volumes ?? []).flatMap(({ persistentVolumeClaim: claim }) => claim?.claimName ?? []))];
}

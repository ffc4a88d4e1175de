import type { ObjectLookup } from "../model/manifest";
import { allContainers, containersWithEphemeral, type Pod } from "../model/pod";
import type { WaitingReason } from "../model/pod-setup";
import { checkEnvironmentReferences } from "./environment";
import { type DataKind, notFound } from "./object-data";
import { volumeError, waitingReasonFrom } from "./setup-errors";
import { checkVolumeReferences } from "./volume-files";
import { claimNameOf, mountedVolumes } from "./volumes";

/** A Reference is an object in the pod's namespace that its spec names. */
export interface Reference {
  kind: DataKind | "PersistentVolumeClaim";
  name: string;
  /** A volume that no container mounts is `unused`. */
  use: "volume" | "environment" | "pull" | "unused";
  optional?: boolean;
  /** This is the name of the volume that holds the reference, if one does. */
  volume?: string;
}

/**
 * Returns the references of the volumes, then of the variables, then imagePullSecrets. An object may come several
 * times.
 */
export function referencesOf(pod: Pod): Reference[] {
  const mounted = new Set(mountedVolumes(pod).map(({ name }) => name));
  const to = (
    kind: Reference["kind"],
    source: { name?: string; optional?: boolean } | undefined,
    use: Reference["use"],
  ): Reference[] =>
    source?.name ? [{ kind, name: source.name, use, ...(source.optional && { optional: true }) }] : [];
  const ofVolumes = (pod.spec.volumes ?? []).flatMap((volume) => {
    const use = mounted.has(volume.name) ? "volume" : "unused";
    return [
      ...to("PersistentVolumeClaim", { name: claimNameOf(pod, volume) }, use),
      ...to("ConfigMap", volume.configMap, use),
      ...to("Secret", { ...volume.secret, name: volume.secret?.secretName }, use),
      ...(volume.projected?.sources ?? []).flatMap(({ configMap, secret }) => [
        ...to("ConfigMap", configMap, use),
        ...to("Secret", secret, use),
      ]),
    ].map((reference) => ({ ...reference, volume: volume.name }));
  });
  const ofEnvironment = containersWithEphemeral(pod).flatMap(({ envFrom = [], env = [] }) =>
    [
      ...envFrom.map(({ configMapRef, secretRef }) => [configMapRef, secretRef]),
      ...env.map(({ valueFrom }) => [valueFrom?.configMapKeyRef, valueFrom?.secretKeyRef]),
    ].flatMap(([configMap, secret]) => [
      ...to("ConfigMap", configMap, "environment"),
      ...to("Secret", secret, "environment"),
    ]),
  );
  const ofPulls = (pod.spec.imagePullSecrets ?? []).flatMap((source) => to("Secret", source, "pull"));
  return [...ofVolumes, ...ofEnvironment, ...ofPulls];
}

/** Reports the first ConfigMap, Secret, key or claim that the pod requires and that is not there. */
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

/** Returns the names of the pod's claims, which are in its namespace. */
export function claimsOf(pod: Pod): string[] {
  return [...new Set(referencesOf(pod).flatMap(({ kind, name }) => (kind === "PersistentVolumeClaim" ? name : [])))];
}

import { Failure, messageOf } from "../lib/errors";
import type { Declaration } from "../model/manifest";
import { fullName, type ObjectName } from "../model/pod";
import type { ClaimData } from "../model/pod-setup";
import type { DesiredPod } from "../model/record";
import { traitsOf } from "../model/source-traits";
import type { SyncChange } from "../model/sync";
import { claimsOf } from "../podspec/references";
import type { Catalog } from "../sources/catalog";
import type { ClaimBinder } from "../sources/claim-binder";
import type { PodRecords } from "../store/pod-records";

export interface ClaimDeletionDeps {
  claims: ClaimData;
  binder: Pick<ClaimBinder, "volumeOverOwnFolder">;
  records: Pick<PodRecords, "all" | "get">;
  catalog: Pick<Catalog, "pods" | "claim">;
}

const isClaim = ({ kind }: SyncChange): boolean => kind === "PersistentVolumeClaim";

/** Call it before a deletion changes the catalog: a sync may have brought a pod back since the user asked. */
export function refuseIfClaimsStayInUse(after: Pick<Catalog, "pods">, changes: SyncChange[]): void {
  for (const claim of changes.filter(isClaim)) refuseIfUsed(after.pods(), claim);
}

/** Removes the data of the claims among the changes, or of none if one is in use. Returns what to tell the user. */
export async function deleteClaimData(deps: ClaimDeletionDeps, changes: SyncChange[]): Promise<string[]> {
  const { claims, binder, records, catalog } = deps;
  const named = changes.filter(isClaim);
  const mounts = await Promise.all(
    named.map((claim) => claims.mountsOf(claim, (uid) => records.get(uid) !== undefined)),
  );

  // Nothing is awaited from here until the folders have left their places, so no pod can start on one in between.
  for (const [index, claim] of named.entries()) {
    refuseIfUsed([...records.all(), ...catalog.pods()], claim);
    const [mount] = mounts[index] ?? [];
    if (mount?.identity) throw inUse(claim, "pod", mount.identity.podName);
    if (mount) throw inUse(claim, "container", mount.container);
  }
  let failed = false;
  const outcomes = await Promise.all(
    named.map((claim) => {
      const volume = binder.volumeOverOwnFolder(claim);
      if (volume !== undefined) return [keptForVolume(claim, volume)];
      return claims.remove(claim).then(
        (removed) => (removed ? [`removed the data of claim ${fullName(claim)}`] : []),
        (error: unknown) => {
          failed = true;
          return [messageOf(error)];
        },
      );
    }),
  );
  if (failed) throw new Failure("failed", outcomes.flat().join("\n"));
  await claims.finishRemovals();
  return outcomes.flat();
}

/** Replicas that were scaled away, or deleted earlier, leave claims that only their names tie to a StatefulSet. */
export function leftoverClaimNotes(
  { claims, catalog }: { claims: Pick<ClaimData, "list">; catalog: Pick<Catalog, "claim"> },
  deleted: Declaration[],
  changes: SyncChange[],
): string[] {
  const named = new Set(changes.filter(isClaim).map(fullName));
  return deleted
    .filter(({ kind }) => kind === "StatefulSet")
    .flatMap(({ namespace, name: set }) => {
      const left = claims
        .list(namespace)
        .filter((name) => /^(.+)-\d+$/.exec(name)?.[1]?.endsWith(`-${set}`))
        .filter((name) => !named.has(fullName({ namespace, name })) && !catalog.claim({ namespace, name }));
      if (left.length === 0) return [];
      const command = `podwright sync --delete --volumes -n ${namespace} ${left.map((name) => `pvc/${name}`).join(" ")}`;
      return `data that may be of earlier replicas of statefulset/${set} is kept. To remove it, run: ${command}`;
    });
}

/** keptForVolume tells why `--volumes` leaves a claim's own folder alone. */
export function keptForVolume(claim: ObjectName, volume: string): string {
  const kept = `the data of claim ${fullName(claim)} is kept, because the PersistentVolume "${volume}" has named that folder`;
  return `${kept}. podwright never deletes a PersistentVolume's files`;
}

function refuseIfUsed(pods: Pick<DesiredPod, "pod" | "source">[], claim: ObjectName): void {
  const user = pods.find(
    ({ pod, source }) =>
      traitsOf({ source }).objects === "catalog" &&
      pod.metadata.namespace === claim.namespace &&
      claimsOf(pod).includes(claim.name),
  );
  if (user) throw inUse(claim, "pod", user.pod.metadata.name);
}

function inUse(claim: ObjectName, noun: "pod" | "container", name: string): Failure {
  const kept = `the data of claim ${fullName(claim)} is kept, because ${noun} ${name} uses it`;
  return new Failure("failed", `${kept}. Delete that ${noun} first.`);
}

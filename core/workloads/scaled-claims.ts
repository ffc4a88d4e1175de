import { claimNamesOf } from "../manifests/workload-pods";
import type { PodRecord } from "../model/record";
import type { ReplicatedWorkload } from "../model/workload";
import { claimsOf } from "../podspec/references";
import type { ControllerInput, ControllerResult } from "./controller";
import { ordinalOf } from "./slots";

/**
 * deletingScaledClaims applies `whenScaled: Delete` to a StatefulSet's result.
 *
 * Example: replicas goes from 2 to 1, and back to 2 while db-1 is still stopping.
 *
 *   What has happened        Decision
 *   replicas is 1            db-1 is not wanted any more. Note its claim data-db-1 in the state
 *   replicas is 2            The new db-1 is deferred, because its claim is noted
 *   The old db-1 has gone    Ask for the data of data-db-1 to be deleted
 *   That is done             The claim has left the state, so db-1 starts on an empty folder
 */
export function deletingScaledClaims(
  workload: ReplicatedWorkload,
  { pods, records, state, readOnly, unobserved }: ControllerInput,
  result: ControllerResult,
): ControllerResult {
  if (workload.spec.persistentVolumeClaimRetentionPolicy?.whenScaled !== "Delete") return result;
  const wanted = new Set([...pods, ...result.pods.map(({ pod }) => pod)].map(({ metadata }) => metadata.name));
  const scaledAway = records.flatMap(({ pod }) => {
    const own = wanted.has(pod.metadata.name) ? [] : claimNamesOf(workload, ordinalOf(pod.metadata.name));
    return claimsOf(pod).filter((name) => own.includes(name));
  });
  const usersOf = (claim: string): PodRecord[] =>
    records.filter((record) => record.stage !== "waiting" && claimsOf(record.pod).includes(claim));
  // A replica that is wanted again before its pod was told to stop has never gone.
  const stays = (claim: string): boolean =>
    usersOf(claim).some(({ pod, deletion }) => !deletion && wanted.has(pod.metadata.name));
  const noted = [...new Set([...(state.claimsToDelete ?? []), ...scaledAway])].filter((claim) => !stays(claim));
  if (noted.length === 0) return result;
  return {
    ...result,
    pods: result.pods.map((one) => ({ ...one, deferred: claimsOf(one.pod).some((claim) => noted.includes(claim)) })),
    state: { ...result.state, claimsToDelete: noted },
    status: { ...result.status, ...(result.status.condition === "Available" && { condition: "Progressing" }) },
    claimsToDelete: readOnly || unobserved ? [] : noted.filter((claim) => usersOf(claim).length === 0),
  };
}

import { SANDBOX_NAME } from "../model/container-config";
import type { Policy } from "../model/policy";
import { anyRunning, type ObservedContainer, type PodRecord } from "../model/record";
import { advance } from "./advance";
import { deriveStatus } from "./status";

/**
 * Derives the status of a pod that has no worker. A pod whose containers have all ended shows how it ended. One that
 * still runs past a deadline or limit is shown as running, since nothing is there to stop it.
 */
export function offlineStatus(
  folded: PodRecord,
  observed: ObservedContainer[],
  now: number,
  policy: Policy,
): PodRecord {
  const containers = observed.filter(({ identity }) => identity.container !== SANDBOX_NAME);
  const advanced =
    folded.stage === "waiting" ? folded : advance(folded, { now, observed: containers, nameTaken: false });
  const record = anyRunning(folded) && advanced.outcome?.reason && !folded.outcome ? folded : advanced;
  return { ...record, status: deriveStatus(record, { now, nodeIP: folded.status?.hostIP ?? "", policy }) };
}

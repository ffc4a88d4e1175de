import { type Clock, SECOND, withDeadline } from "../lib/clock";
import { readBounded } from "../lib/streams";
import { truncate } from "../lib/text";
import type { ContainerLogs } from "../model/runtime";
import type { Store } from "../model/store";
import type { RolloutFailure } from "../model/workload";

const LOG_LINES = 20;
const LOG_BYTES = 64 * 1024;
const LONGEST_LINE = 500;
const LOG_TIMEOUT_MS = 5 * SECOND;

export interface FailureDetailsDeps {
  runtime: ContainerLogs;
  store: Pick<Store, "events">;
  clock: Clock;
  maskSecrets(podUid: string, text: string): string;
}

/** Reads a failed pod's last warning and log lines, which would be lost with the pod at a rollback. */
export async function readFailureDetails(
  { runtime, store, clock, maskSecrets }: FailureDetailsDeps,
  { uid, containerID }: RolloutFailure,
): Promise<Pick<RolloutFailure, "warning" | "logs">> {
  // The failure is already recorded, so details that cannot be read are simply left out.
  const events = await Promise.try(() => store.events(uid)).catch(() => []);
  const warning = events.findLast(
    ({ type, reason }) => type === "Warning" && reason !== "BackOff" && reason !== "Exited",
  )?.message;
  if (!containerID) return { warning, logs: [] };
  const text = await withDeadline(clock, { what: "reading the log", timeoutMs: LOG_TIMEOUT_MS }, async (signal) =>
    (await readBounded(await runtime.logs(containerID, { tailLines: LOG_LINES, signal }), LOG_BYTES)).toString(),
  ).catch(() => "");
  const lines = text === "" ? [] : maskSecrets(uid, text).trimEnd().split(/\r?\n/);
  return { warning, logs: lines.map((line) => truncate(line, LONGEST_LINE)) };
}

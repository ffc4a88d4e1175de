import { SECOND, sleep } from "../lib/clock";
import { isFailure, messageOf } from "../lib/errors";
import type { PodManager } from "./manager";
import { orphansAmong } from "./orphans";
import type { WorkerDeps } from "./worker-context";

const HOUSEKEEPING_MS = 30 * SECOND;

/** Anything else in the folder of pods is not ours. */
export function isPodUid(name: string): boolean {
  return /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/.test(name);
}

type HousekeepingDeps = Pick<WorkerDeps, "clock" | "runtime" | "setup" | "records" | "logger">;

/** Finds what has no record. It hands pods to the manager, whose workers alone remove containers. */
export async function runHousekeeping(deps: HousekeepingDeps, pods: PodManager, signal: AbortSignal): Promise<void> {
  const warn = (error: unknown): void => {
    if (!isFailure(error, "no-engine")) deps.logger.warn(messageOf(error), { reason: "HousekeepingFailed" });
  };
  for (;;) {
    await sleep(deps.clock, HOUSEKEEPING_MS, signal);
    if (signal.aborted) return;
    await sweep(deps, pods, signal, warn).catch(warn);
  }
}

async function sweep(
  { runtime, setup, records }: HousekeepingDeps,
  pods: PodManager,
  signal: AbortSignal,
  warn: (error: unknown) => void,
): Promise<void> {
  // A pod that is purged while the lists are on their way is no orphan.
  const recorded = new Set(records.all().map(({ pod }) => pod.metadata.uid));
  const isKnown = (uid: string): boolean => recorded.has(uid) || records.get(uid) !== undefined;
  const withFiles = (await setup.list()).filter(isPodUid);
  const summaries = await runtime.list();
  if (signal.aborted) return;
  pods.setOrphans(orphansAmong(summaries, isKnown));
  const withContainers = new Set(summaries.map(({ identity }) => identity.podUid));
  for (const uid of withFiles) if (!isKnown(uid) && !withContainers.has(uid)) await setup.remove(uid).catch(warn);
  await setup.claims.finishRemovals();
}

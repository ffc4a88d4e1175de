import { SECOND, sleep } from "../lib/clock";
import { isFailure, messageOf } from "../lib/errors";
import type { PodManager } from "./manager";
import { orphansAmong } from "./orphans";
import type { WorkerDeps } from "./worker-context";

const HOUSEKEEPING_MS = 30 * SECOND;
/** The kubelet looks at the size of logs this often. */
const MAINTENANCE_MS = 10 * SECOND;

/** An entry in the `pods` folder is ours only if its name is a UID. */
export function isPodUid(name: string): boolean {
  return /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/.test(name);
}

type HousekeepingDeps = Pick<WorkerDeps, "clock" | "runtime" | "setup" | "records" | "logger"> & {
  pruneHistory(): void;
};

/**
 * runHousekeeping finds containers and files that have no record. It deletes the files, and hands the containers to the
 * pod manager as orphans, because only workers remove containers.
 */
export async function runHousekeeping(deps: HousekeepingDeps, pods: PodManager, signal: AbortSignal): Promise<void> {
  const warn = warningTo(deps.logger);
  for (;;) {
    await sleep(deps.clock, HOUSEKEEPING_MS, signal);
    if (signal.aborted) return;
    deps.pruneHistory();
    await sweep(deps, pods, signal, warn).catch(warn);
  }
}

export async function maintainEngine(
  { clock, runtime, logger }: Pick<WorkerDeps, "clock" | "runtime" | "logger">,
  signal: AbortSignal,
): Promise<void> {
  for (;;) {
    await sleep(clock, MAINTENANCE_MS, signal);
    if (signal.aborted) return;
    await runtime.maintain?.().catch(warningTo(logger));
  }
}

function warningTo(logger: WorkerDeps["logger"]): (error: unknown) => void {
  return (error) => {
    if (!isFailure(error, "no-engine")) logger.warn(messageOf(error), { reason: "HousekeepingFailed" });
  };
}

async function sweep(
  { runtime, setup, records }: HousekeepingDeps,
  pods: PodManager,
  signal: AbortSignal,
  warn: (error: unknown) => void,
): Promise<void> {
  // The records are read first, so that a pod that is purged during the listing is not taken for an orphan.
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

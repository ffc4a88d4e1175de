import { readFilesystemUsage } from "../host/disk-usage";
import { type Cancel, type Clock, MINUTE, SECOND } from "../lib/clock";
import { Failure, isFailure } from "../lib/errors";
import { type ContainerID, formatContainerID, parseContainerID } from "../model/container-id";
import type { FilesystemUsage, PodDiskUsage } from "../model/disk-usage";
import { statusesWithEphemeral } from "../model/pod";
import type { ContainerStats, ContainerUsage } from "../model/runtime";
import type { NodeReport, NodeView, PodView } from "../model/view";
import type { DiskMeter } from "./disk-meter";
import { type HostUsage, readHostUsage } from "./host";

const CONCURRENT_READINGS = 64;
/**
 * Readings are abandoned this long after the latest answer, so an engine that is slow for all containers is waited for.
 */
const PATIENCE_MS = 3 * SECOND;
/** Disk figures are renewed as often as the kubelet measures volumes. */
export const DISK_FIGURES_MAX_AGE_MS = MINUTE;

export interface StatsDeps {
  view: Pick<NodeView, "snapshot" | "report">;
  runtime: ContainerStats;
  disks: Pick<DiskMeter, "read">;
  clock: Clock;
}

/** A UsageSample is one reading of the node and of everything that runs on it. */
export interface UsageSample {
  /** `host` is absent when the engine is on another machine, since only this machine can be read. */
  host?: HostUsage;
  /** Returns undefined for a container that has ended, or could not be read. */
  of(id: ContainerID | undefined): ContainerUsage | undefined;
}

type CpuReading = { at: number; cpuNanoseconds?: number };

export interface RunningContainer {
  name: string;
  id: ContainerID;
  startTime?: string;
}

export function runningContainers({ pod }: PodView): RunningContainer[] {
  return statusesWithEphemeral(pod.status).flatMap(({ name, state, containerID = "" }) => {
    const id = parseContainerID(containerID);
    return id && state?.running ? { name, id, startTime: state.running.startedAt } : [];
  });
}

/** Returns the IDs of a pod's sandbox and running containers. */
function partsOf(view: PodView): ContainerID[] {
  return [...(view.sandbox ? [view.sandbox] : []), ...runningContainers(view).map(({ id }) => id)];
}

/**
 * Returns the usage by container ID. The value is undefined for a container that has ended, and absent for one whose
 * reading failed or hangs. It rejects only when the engine is unreachable.
 */
export async function tryUsages(
  runtime: ContainerStats,
  ids: ContainerID[],
  clock: Clock,
): Promise<Map<string, ContainerUsage | undefined>> {
  const answers = new Map<string, ContainerUsage | undefined>();
  const queue = [...ids];
  const patience = Promise.withResolvers<void>();
  let cancel: Cancel | undefined;
  let isOver = false;
  const read = (id: ContainerID): Promise<ContainerUsage | undefined | "failed"> =>
    runtime.usage(id).catch((error) => {
      if (isFailure(error, "no-engine")) throw error;
      return isFailure(error, "not-found") ? undefined : "failed";
    });
  const work = async (): Promise<void> => {
    for (let id = queue.pop(); id; id = queue.pop()) {
      const usage = await read(id);
      if (isOver) return;
      if (usage !== "failed") answers.set(formatContainerID(id), usage);
      cancel?.();
      cancel = clock.after(PATIENCE_MS, patience.resolve);
    }
  };
  try {
    await Promise.race([Promise.all(Array.from({ length: CONCURRENT_READINGS }, work)), patience.promise]);
    return answers;
  } finally {
    isOver = true;
    cancel?.();
  }
}

/** Returns the usage by container ID, or throws if one cannot be read. So `sync` can take a missing one for an exit. */
export async function readEveryUsage(
  runtime: ContainerStats,
  ids: ContainerID[],
  clock: Clock,
): Promise<Record<string, ContainerUsage>> {
  const answers = await tryUsages(runtime, ids, clock);
  const unread = ids.map(formatContainerID).find((id) => !answers.has(id));
  if (unread) throw new Failure("failed", `the engine gave no usage for the container ${unread}. Try again.`);
  return ofRunning(answers);
}

/** Returns the usage by container ID. Containers that have ended or could not be read are left out. */
export async function readUsages(
  runtime: ContainerStats,
  ids: ContainerID[],
  clock: Clock,
): Promise<Record<string, ContainerUsage>> {
  return ofRunning(await tryUsages(runtime, ids, clock));
}

function ofRunning(answers: Map<string, ContainerUsage | undefined>): Record<string, ContainerUsage> {
  return Object.fromEntries([...answers].flatMap(([id, usage]) => (usage ? [[id, usage]] : [])));
}

export async function sampleUsage(
  { runtime, clock }: StatsDeps,
  { node }: NodeReport,
  pods: PodView[],
): Promise<UsageSample> {
  const readings = await readUsages(runtime, pods.flatMap(partsOf), clock);
  return {
    host: node.sharesFiles ? await readHostUsage(clock.now()) : undefined,
    of: (id) => id && readings[formatContainerID(id)],
  };
}

export interface DiskSample {
  /** `nodefs` is the file system of the state folder, and `imagefs` that of the images. */
  nodefs?: FilesystemUsage;
  imagefs?: FilesystemUsage;
  /** The keys are pod UIDs. */
  pods: Map<string, PodDiskUsage>;
}

export async function sampleDisks(
  { disks }: StatsDeps,
  { stateDir, engine }: NodeReport,
  pods: PodView[],
): Promise<DiskSample> {
  const uids = pods.map(({ pod }) => pod.metadata.uid);
  return {
    nodefs: await readFilesystemUsage(stateDir),
    imagefs: "info" in engine && engine.info.local ? await readFilesystemUsage(engine.info.imageRoot) : undefined,
    pods: await disks.read(uids, DISK_FIGURES_MAX_AGE_MS),
  };
}

/** Returns the sum over a pod's sandbox and containers, or undefined when none was read. */
export function podUsage(view: PodView, sample: UsageSample): ContainerUsage | undefined {
  const total = totalUsage([view], sample);
  return total && { ...total, network: sample.of(view.sandbox)?.network };
}

export function totalUsage(views: PodView[], sample: UsageSample): ContainerUsage | undefined {
  const parts = views.flatMap(partsOf).flatMap((id) => sample.of(id) ?? []);
  if (parts.length === 0) return undefined;
  const sum = (figure: (usage: ContainerUsage) => number): number =>
    parts.reduce((total, part) => total + figure(part), 0);
  return {
    at: Math.max(...parts.map(({ at }) => at)),
    cpuNanoseconds: sum(({ cpuNanoseconds }) => cpuNanoseconds),
    memory: {
      usageBytes: sum(({ memory }) => memory.usageBytes),
      workingSetBytes: sum(({ memory }) => memory.workingSetBytes),
      rssBytes: sum(({ memory }) => memory.rssBytes),
      pageFaults: sum(({ memory }) => memory.pageFaults),
      majorPageFaults: sum(({ memory }) => memory.majorPageFaults),
    },
    processes: sum(({ processes }) => processes),
  };
}

/**
 * Returns the earlier total for a CPU rate. There is none if `before` lacks a container, because all the CPU time of
 * that container's life would then count as recent.
 */
export function earlierTotal(views: PodView[], before: UsageSample, after: UsageSample): ContainerUsage | undefined {
  return views.flatMap(partsOf).some((id) => after.of(id) && !before.of(id)) ? undefined : totalUsage(views, before);
}

/** Returns the CPU rate in billionths of a core. */
export function cpuRate(before: CpuReading | undefined, after: CpuReading): number | undefined {
  if (before?.cpuNanoseconds === undefined || after.cpuNanoseconds === undefined) return undefined;
  const [used, elapsedMs] = [after.cpuNanoseconds - before.cpuNanoseconds, after.at - before.at];
  return used >= 0 && elapsedMs > 0 ? Math.round((used * SECOND) / elapsedMs) : undefined;
}

import { isEvictable } from "../admission/pressure";
import { type Clock, SECOND, sleep } from "../lib/clock";
import { isUnanswered } from "../lib/errors";
import { Notifier } from "../lib/notifier";
import type { EvictionCause } from "../lifecycle/eviction";
import { formatContainerID } from "../model/container-id";
import type { EventNote } from "../model/event";
import { EVICTED, type Gauges, isEvicted, type MetThreshold } from "../model/eviction";
import { type PodRecord, runningInstance } from "../model/record";
import type { ContainerStats } from "../model/runtime";
import { traitsOf } from "../model/source-traits";
import type { DiskMeter } from "../stats/disk-meter";
import type { NodePressure } from "../stats/node-pressure";
import { tryUsages } from "../stats/sample";
import type { RecordEvent } from "../store/event-recorder";
import type { PodRecords } from "../store/pod-records";
import { type Candidate, chooseVictim, diskShare, RESOURCE_OF } from "./ranking";
import { exceededStorageLimit, hasStorageLimit } from "./storage-limits";

const ROUND_MS = 5 * SECOND;
const FIGURES_MAX_AGE_MS = 4 * SECOND;
/** An evicted pod gets this grace period, as on the kubelet, for a hard threshold and for a limit alike. */
const GRACE_SECONDS = 1;
/** An evicted pod has this long to give back what it had, before the next one goes. */
const RECLAIM_MS = 30 * SECOND;

export interface EvictionOptions {
  records: Pick<PodRecords, "all" | "isObserved" | "changes">;
  pressure: Pick<NodePressure, "read">;
  disks: Pick<DiskMeter, "read" | "isUnmeasurable">;
  runtime: ContainerStats;
  evict(uid: string, cause: EvictionCause, graceSeconds: number): void;
  /** Removes the unused images, if the node collects images. */
  reclaimImages(): Promise<void> | undefined;
  recordEvent: RecordEvent;
  clock: Clock;
}

const uidOf = ({ pod }: Pick<PodRecord, "pod">): string => pod.metadata.uid;

/** EvictionManager evicts pods that are over their storage limits, and pods of a node that meets a threshold. */
export class EvictionManager {
  /** These events are about the node, and not about a pod. */
  readonly nodeEvents = new Notifier<EventNote>();
  /** These pods were over a limit in the last round, and have had their warning. */
  #warned = new Set<string>();
  /** The last round could read the usage of none of these pods' containers. */
  #unread = new Set<string>();

  constructor(private readonly options: EvictionOptions) {}

  /** Checks storage limits until the signal aborts. It sets no timer until the node has a pod with a limit. */
  async enforceLimits(signal: AbortSignal): Promise<void> {
    const { records } = this.options;
    if (!records.all().some(({ pod }) => hasStorageLimit(pod))) {
      await new Promise<void>((resolve) => {
        const cancel = records.changes.listen(({ after }) => {
          if (!after || !hasStorageLimit(after.pod)) return;
          cancel();
          resolve();
        });
        signal.addEventListener("abort", () => resolve());
      });
    }
    await this.#repeat(() => this.#checkLimits(signal), signal);
  }

  relievePressure(signal: AbortSignal): Promise<void> {
    return this.#repeat(() => this.#checkPressure(signal), signal);
  }

  async #repeat(round: () => Promise<void>, signal: AbortSignal): Promise<void> {
    for (;;) {
      await sleep(this.options.clock, ROUND_MS, signal);
      if (signal.aborted) return;
      await round().catch((error) => {
        if (!isUnanswered(error)) throw error;
      });
    }
  }

  #running(): PodRecord[] {
    const { records } = this.options;
    return records.all().filter((one) => one.stage === "active" && !one.outcome && records.isObserved(uidOf(one)));
  }

  async #checkLimits(signal: AbortSignal): Promise<void> {
    const { disks, evict, recordEvent } = this.options;
    const limited = this.#running().filter(({ pod }) => hasStorageLimit(pod));
    const usages = limited.length > 0 ? await disks.read(limited.map(uidOf), FIGURES_MAX_AGE_MS) : undefined;
    if (!usages || signal.aborted) return;
    const warned = new Set<string>();
    for (const record of this.#running()) {
      const [uid, usage] = [uidOf(record), usages.get(uidOf(record))];
      const message = usage && exceededStorageLimit(record.pod, usage);
      if (!message) continue;
      // A manifest's pod is only warned, because it would start again here, having lost its files.
      if (traitsOf(record).scheduled && isEvictable(record)) {
        evict(uid, { reason: EVICTED, message }, GRACE_SECONDS);
        continue;
      }
      warned.add(uid);
      if (!this.#warned.has(uid))
        recordEvent(record.pod, {
          type: "Warning",
          reason: "StorageLimitExceeded",
          message: `${message}It keeps running.`,
        });
    }
    this.#warned = warned;
  }

  /** Evicts at most one pod in each round, since that may be enough. */
  async #checkPressure(signal: AbortSignal): Promise<void> {
    const { pressure, records, evict, clock } = this.options;
    const { gauges, met } = pressure.read();
    const [worst] = met;
    const unreadBefore = this.#unread;
    this.#unread = new Set();
    const isReclaiming = (record: PodRecord): boolean =>
      isEvicted(record) && !record.reclaimed && Math.abs(clock.now() - (record.outcome?.at ?? 0)) < RECLAIM_MS;
    if (!worst || records.all().some(isReclaiming)) return;
    if (worst.disk && worst.disk.device === gauges["imagefs.available"]?.disk?.device)
      await this.options.reclaimImages();
    const candidates = await (worst.disk ? this.#byDisk(worst, gauges) : this.#byCgroups(worst, unreadBefore));
    // The images may have made enough room. Measuring also takes time, in which the shortage or pods may have ended.
    const still = pressure.read().met.find(({ signal }) => signal === worst.signal);
    if (!candidates || !still || signal.aborted) return;
    const running = new Set(this.#running().map(uidOf));
    const victim = chooseVictim(
      still,
      candidates.filter((one) => running.has(uidOf(one))),
    );
    if (!victim) return;
    const message = `Attempting to reclaim ${RESOURCE_OF[still.signal]}`;
    this.nodeEvents.notify({ type: "Warning", reason: "EvictionThresholdMet", message });
    evict(uidOf(victim), { reason: EVICTED, message: victim.message, disruption: victim.message }, GRACE_SECONDS);
  }

  /**
   * Returns undefined while a pod is still being measured. The slowest pod has the most files, so it must not be left
   * out.
   */
  async #byDisk(met: MetThreshold, gauges: Gauges): Promise<Candidate[] | undefined> {
    const { disks } = this.options;
    const evictable = this.#running().filter(isEvictable);
    const usages = await disks.read(evictable.map(uidOf), FIGURES_MAX_AGE_MS);
    if (evictable.map(uidOf).some((uid) => !usages.has(uid) && !disks.isUnmeasurable(uid))) return undefined;
    return evictable.map(({ pod }) => {
      const usage = usages.get(pod.metadata.uid);
      return { pod, used: usage && diskShare(met, gauges, usage) };
    });
  }

  /**
   * Returns undefined when a pod could not be read, which may pass. The shortage cannot wait more than that one round.
   * In the next, a pod that failed both times counts as unmeasured, and one that fails only then is left out.
   */
  async #byCgroups({ signal }: MetThreshold, unreadBefore: Set<string>): Promise<Candidate[] | undefined> {
    const { runtime, clock } = this.options;
    const pods = this.#running()
      .filter(isEvictable)
      .map((record) => ({
        pod: record.pod,
        ids: Object.keys(record.containers).flatMap((name) => runningInstance(record, name)?.id ?? []),
      }));
    const answers = await tryUsages(
      runtime,
      pods.flatMap(({ ids }) => ids),
      clock,
    );
    const candidates = pods.map(({ pod, ids }): Candidate => {
      const keys = ids.map(formatContainerID);
      if (keys.length > 0 && !keys.some((key) => answers.has(key))) return { pod, used: undefined };
      const used = keys
        .flatMap((key) => answers.get(key) ?? [])
        .reduce(
          (sum, { memory, processes }) => sum + (signal === "pid.available" ? processes : memory.workingSetBytes),
          0,
        );
      return { pod, used };
    });
    this.#unread = new Set(candidates.filter(({ used }) => used === undefined).map(uidOf));
    if (this.#unread.size > 0 && unreadBefore.size === 0) return undefined;
    return candidates.filter((one) => one.used !== undefined || unreadBefore.has(uidOf(one)));
  }
}

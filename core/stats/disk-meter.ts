import { type Clock, SECOND, sleep, steadyNow } from "../lib/clock";
import { isFailure, messageOf } from "../lib/errors";
import type { Logger } from "../lib/logger";
import { Semaphore } from "../lib/semaphore";
import type { PodDiskUsage, VolumeUsage } from "../model/disk-usage";
import { fullName } from "../model/pod";
import { type PodRecord, runningInstance } from "../model/record";
import type { ContainerStats } from "../model/runtime";
import type { PodRecords } from "../store/pod-records";

/** Two pods are measured at a time, so that one with very many files does not hold up the others. */
const CONCURRENT_PODS = 2;
/** A pod is not measured again until this many times the duration of its last measurement has passed. */
const REST_FACTOR = 10;
const PATIENCE_MS = 2 * SECOND;
/** A pod counts as unmeasurable after this many failures, since one may be transient. */
const TRIES = 2;

export interface DiskMeterOptions {
  records: Pick<PodRecords, "get" | "changes">;
  runtime: ContainerStats;
  volumeUsage(record: PodRecord): Promise<VolumeUsage[]>;
  clock: Clock;
  logger: Logger;
}

interface Measurement {
  usage?: PodDiskUsage;
  /** This is the timing of the last measurement that ended, whether or not it failed. */
  timing?: { endedAt: number; tookMs: number };
  underWay?: Promise<void>;
  /** This counts failures in a row. An unreachable engine resets it. */
  failures: number;
  problem?: string;
}

/** DiskMeter measures what pods have on disk, only when it is asked, and caches the figures. */
export class DiskMeter {
  readonly #pods = new Map<string, Measurement>();
  readonly #semaphore = new Semaphore(CONCURRENT_PODS);

  constructor(private readonly options: DiskMeterOptions) {
    options.records.changes.listen(({ before, after }) => {
      if (before && after?.stage !== "active") this.#pods.delete(before.pod.metadata.uid);
    });
  }

  /**
   * Returns each pod's usage by UID, and renews figures older than `maxAgeMs`. A measurement that takes long continues
   * in the background, and the answer then has the earlier figures, or none.
   */
  async read(uids: string[], maxAgeMs: number): Promise<Map<string, PodDiskUsage>> {
    const renewals = uids.flatMap((uid) => this.#renew(uid, maxAgeMs) ?? []);
    const patience = new AbortController();
    await Promise.race([Promise.all(renewals), sleep(this.options.clock, PATIENCE_MS, patience.signal)]);
    patience.abort();
    const known = uids.map((uid) => [uid, this.#pods.get(uid)?.usage] as const);
    return new Map(known.flatMap(([uid, usage]) => (usage ? [[uid, usage]] : [])));
  }

  /** Tells whether measuring the pod keeps failing, and no try is under way that may yet work. */
  isUnmeasurable(uid: string): boolean {
    const measurement = this.#pods.get(uid);
    return measurement !== undefined && measurement.failures >= TRIES && !measurement.underWay;
  }

  #renew(uid: string, maxAgeMs: number): Promise<void> | undefined {
    const { records, clock } = this.options;
    if (records.get(uid)?.stage !== "active") return undefined;
    const measurement = this.#pods.getOrInsert(uid, { failures: 0 });
    const { timing, failures } = measurement;
    const restMs = failures > 0 && failures < TRIES ? 0 : REST_FACTOR * (timing?.tookMs ?? 0);
    if (timing && steadyNow(clock) - timing.endedAt < Math.max(maxAgeMs, restMs)) return undefined;
    measurement.underWay ??= this.#semaphore
      .take(() => this.#measure(uid, measurement))
      .finally(() => {
        measurement.underWay = undefined;
      });
    return measurement.underWay;
  }

  async #measure(uid: string, measurement: Measurement): Promise<void> {
    const { records, clock, logger } = this.options;
    const record = records.get(uid);
    if (!record) return;
    const begun = steadyNow(clock);
    try {
      measurement.usage = await this.#usageOf(record);
      measurement.failures = 0;
      measurement.problem = undefined;
    } catch (error) {
      measurement.usage = undefined;
      // An unreachable engine is reported once for the node.
      if (isFailure(error, "no-engine")) {
        measurement.failures = 0;
        return;
      }
      measurement.failures++;
      const problem = `cannot measure what the pod has on disk: ${messageOf(error)}`;
      if (problem !== measurement.problem)
        logger.warn(problem, { pod: fullName(record.pod.metadata), reason: "DiskUsageFailed" });
      measurement.problem = problem;
    }
    measurement.timing = { endedAt: steadyNow(clock), tookMs: steadyNow(clock) - begun };
  }

  async #usageOf(record: PodRecord): Promise<PodDiskUsage> {
    const { runtime, volumeUsage, clock } = this.options;
    const containers: PodDiskUsage["containers"] = new Map();
    for (const name of Object.keys(record.containers)) {
      const instance = runningInstance(record, name);
      const usage = instance && (await runtime.diskUsage(instance.id));
      if (usage) containers.set(name, usage);
    }
    return { containers, volumes: await volumeUsage(record), at: clock.now() };
  }
}

// Steps that several sections take.
import { MINUTE, SECOND } from "../../../core/lib/clock";
import { until } from "../calls";
import type { Batch, Contender } from "../contenders/contender";
import { containerPids, isAlive } from "../processes";
import { type BenchPod, benchPod, podName } from "../workload";

const LONGEST_SETTLE_MS = 10 * SECOND;
const GONE_POLL_MS = 100;

/** Lets what a start stirred up die down before a window. */
export function settle(windowMs: number): Promise<void> {
  return Bun.sleep(Math.min(windowMs, LONGEST_SETTLE_MS));
}

export function patienceFor(pods: number): number {
  return MINUTE + pods * SECOND;
}

/** A batch that knows which processes are its own, provided that no other starts meanwhile. */
export class Deployment {
  readonly #others = new Set(containerPids());
  readonly #batch: Batch;

  constructor(
    private readonly contender: Contender,
    private readonly pods: BenchPod[],
  ) {
    this.#batch = contender.stage(pods);
  }

  submit(): Promise<void> {
    return this.#batch.submit();
  }

  /** Returns the milliseconds until its processes, sandboxes included, have ended and the contender shows no pod. */
  async delete(): Promise<number> {
    const pids = containerPids().filter((pid) => !this.#others.has(pid));
    const patience = { timeoutMs: patienceFor(this.pods.length), pollMs: GONE_POLL_MS };
    const start = performance.now();
    await this.#batch.withdraw();
    await until("the pods' processes to end", () => !pids.some(isAlive), patience);
    await until("the pods to leave the status", async () => (await this.contender.census()).empty, patience);
    return performance.now() - start;
  }
}

export async function waitForReady(contender: Contender, pod: string): Promise<void> {
  await until(`${pod} to be reported Ready`, async () => (await contender.status(pod))?.ready);
}

/** A first pod pays for what is done once: a bridge, an unpacked image, lazy code. */
export async function warmUp(contender: Contender): Promise<void> {
  const name = podName();
  const deployment = new Deployment(contender, [benchPod(name)]);
  await deployment.submit();
  await waitForReady(contender, name);
  await deployment.delete();
}

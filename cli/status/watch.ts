import { type Clock, SECOND, sleep } from "../../core/lib/clock";
import { isFailure } from "../../core/lib/errors";
import { Notifier } from "../../core/lib/notifier";
import type { NodeView, Snapshot } from "../../core/model/view";
import type { Paint } from "../output";
import type { Display } from "./displays";
import { buildPage, nodeNotices } from "./page";
import type { Page, Query } from "./query";

export interface Watch {
  query: Query;
  display: Display;
  /** Resolves when the reader has taken what was shown. */
  written?(): Promise<unknown>;
  paint: Paint;
  /** Returns the terminal's present width. */
  width?(): number | undefined;
  clock: Clock;
  signal: AbortSignal;
  open(): Promise<NodeView>;
}

/** The page is redrawn this often, because ages and probe results change without a new snapshot. */
const REFRESH_MS = SECOND;
/** This many snapshots wait for a slow reader. Older ones are dropped, so it misses changes but ends on the present state. */
export const MOST_QUEUED = 32;

/** Shows the query's page until the signal aborts. It outlives the agent, and finds one that starts later. */
export async function watchStatus({
  query,
  display,
  written,
  paint,
  width,
  clock,
  signal,
  open,
}: Watch): Promise<void> {
  let shown: Snapshot | undefined;

  const show = async (node: NodeView, snapshot: Snapshot): Promise<void> => {
    const page = await buildPage(query, { node, snapshot, now: clock.now(), paint, width: width?.() }).catch(
      (error: unknown): Page => {
        // A name that does not resolve is an error only for the first page. Later, its pod may be about to come back.
        if (!shown || !(isFailure(error, "not-found") || isFailure(error, "usage"))) throw error;
        const around = nodeNotices(snapshot, [{ label: "note", text: error.message }]);
        return { lines: [], data: undefined, items: new Map(), ...around };
      },
    );
    await display.show(page);
    shown = snapshot;
    await written?.();
  };

  while (!signal.aborted) {
    const before = shown;
    try {
      const node = await open();
      await follow(node, query, clock, signal, (snapshot) => show(node, snapshot));
    } catch (error) {
      const agentLost = shown !== before && shown?.agentRunning;
      if (!agentLost && !signal.aborted) throw error;
    }
    await sleep(clock, REFRESH_MS / 2, signal);
  }
}

/** Shows each snapshot until they end, or until an agent starts or stops. The caller must then open the node again. */
async function follow(
  node: NodeView,
  query: Query,
  clock: Clock,
  outer: AbortSignal,
  show: (snapshot: Snapshot) => Promise<void>,
): Promise<void> {
  const done = new AbortController();
  const signal = AbortSignal.any([outer, done.signal]);
  const changes = new Notifier();
  const queue: Snapshot[] = [];
  let latest: Snapshot | undefined;
  let aged = false;

  const receive = async (): Promise<void> => {
    for await (const snapshot of node.watch(signal)) {
      if (queue.push(snapshot) > MOST_QUEUED) queue.shift();
      changes.notify();
    }
  };
  const draw = async (): Promise<void> => {
    for await (const _ of changes.ticks(signal)) {
      // A description shows probe results, which are fresh only in a new snapshot.
      if (latest && aged && queue.length === 0) {
        const refreshed = query.names.length === 1 ? await node.snapshot() : latest;
        if (queue.length === 0) queue.push(refreshed);
      }
      aged = false;
      for (const snapshot of queue.splice(0)) {
        const reopen = latest !== undefined && latest.agentRunning !== snapshot.agentRunning;
        latest = snapshot;
        await show(snapshot);
        if (reopen) return;
      }
    }
  };
  const tick = async (): Promise<void> => {
    while (!signal.aborted) {
      await sleep(clock, REFRESH_MS, signal);
      aged = true;
      changes.notify();
    }
  };

  const tasks = [receive(), draw(), tick()];
  try {
    await Promise.race(tasks);
  } finally {
    done.abort();
    await Promise.allSettled(tasks);
  }
}

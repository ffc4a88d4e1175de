import type { TcpConnection } from "../host/tcp-connections";
import { backoffMs } from "../lib/backoff";
import { type Clock, SECOND, sleep, steadyNow } from "../lib/clock";
import { anyRunning, type PodRecord } from "../model/record";

// A stopping pod waits twice for its clients, once it is out of the rules. With a grace period of 30 s:
//
//   Time         The pod waits for                                           Then
//   0 to 2 s     Every client's connection to close
//   2 to 15 s    The requests that were in flight at 2 s to be answered      Its containers get their signal
//   Up to 30 s   What its ended containers have written to be delivered      Its network is removed

/** Every open connection gets this long. A server that has been silent for this long has finished its reply. */
const QUIET_MS = 2 * SECOND;
const POLL_MS = { first: 4, most: 50 };

export interface Drain {
  clock: Clock;
  signal: AbortSignal;
  /** Returns the pod's record as it is now, since a second deletion may shorten the grace period. */
  record(): PodRecord | undefined;
  connections(): TcpConnection[];
}

/**
 * awaitRequests resolves when a pod's containers may get their signal. Their preStop hook and their own shutdown keep at
 * least half of the grace period.
 */
export async function awaitRequests({ clock, signal, record, connections }: Drain): Promise<void> {
  const begunAt = steadyNow(clock);
  for (let polls = 1; !signal.aborted; polls++) {
    const current = record();
    const waitedMs = steadyNow(clock) - begunAt;
    const mostMs = current && anyRunning(current) ? (graceLeftMs(current, clock) - waitedMs) / 2 : 0;
    const isAwaited = (one: TcpConnection): boolean =>
      one.isServed && (waitedMs < QUIET_MS || hasRequestInFlight(one, waitedMs - QUIET_MS));
    if (mostMs <= 0 || !connections().some(isAwaited)) return;
    const untilQuiet = waitedMs < QUIET_MS ? QUIET_MS - waitedMs : mostMs;
    await sleep(clock, Math.min(pollMs(polls), mostMs, untilQuiet), signal);
  }
}

/**
 * hasRequestInFlight tells whether a request from `sinceMs` ago or earlier is still being answered. The kernel knows only
 * which side spoke last. Later requests do not count, or a busy kept-alive connection would hold the pod to the end.
 * The kernel counts in ticks of 1 to 10 ms, so a request that comes in the same tick as the last reply is not seen.
 */
export function hasRequestInFlight({ sentMsAgo, receivedMsAgo, isBackedUp }: TcpConnection, sinceMs: number): boolean {
  const awaitsReply = receivedMsAgo < sentMsAgo && sentMsAgo >= sinceMs;
  const isBeingAnswered = sentMsAgo < QUIET_MS && receivedMsAgo >= sinceMs;
  return awaitsReply || isBeingAnswered || isBackedUp;
}

/** awaitDelivery resolves when the network of a pod whose containers have ended may be removed. */
export async function awaitDelivery({ clock, signal, record, connections }: Drain): Promise<void> {
  for (let polls = 1; !signal.aborted; polls++) {
    const current = record();
    const mostMs = current ? graceLeftMs(current, clock) : 0;
    if (mostMs <= 0 || !connections().some(({ isSending }) => isSending)) return;
    await sleep(clock, Math.min(pollMs(polls), mostMs), signal);
  }
}

function graceLeftMs({ stopDeadline = 0, deletion }: PodRecord, clock: Clock): number {
  return Math.min(stopDeadline, deletion?.deadline ?? stopDeadline) - clock.now();
}

function pollMs(polls: number): number {
  return backoffMs(polls, POLL_MS.first, POLL_MS.most);
}

import { systemClock } from "../../core/lib/clock";
import { durationFlag } from "../args/command";
import type { Flags, FlagValues } from "../args/flag";
import type { CommonFlags } from "../flags/common";
import { interruption } from "../interruption";
import { GOALS } from "./goal";

/** Of the commands that change the node and wait for the result. */
export const waitFlags = {
  wait: {
    type: "string",
    choices: GOALS,
    default: "ready",
    description: "What to wait for; a pod that has succeeded counts",
  },
  timeout: { type: "string", valueHint: "DURATION", default: "5m", description: "How long to wait; 0 is for ever" },
  output: { type: "string", alias: "o", choices: ["json"], description: "Print the pods as a PodList" },
} as const satisfies Flags;

export type WaitFlags = FlagValues<typeof waitFlags> & CommonFlags;

/** What ends a wait early: `--timeout`, or Ctrl-C. */
export interface WaitLimit {
  begunAt: number;
  signal: AbortSignal;
  /** Ends "was not ready ...". */
  cutShort(): string;
}

/** Checks `--timeout` now. The time runs from when the result is called. */
export function waitLimitOf(flags: WaitFlags, command: string): () => WaitLimit {
  const timeoutMs = durationFlag("timeout", flags.timeout);
  return () => {
    const timeout = new AbortController();
    if (timeoutMs > 0) systemClock.after(timeoutMs, () => timeout.abort());
    return {
      begunAt: systemClock.now(),
      signal: AbortSignal.any([timeout.signal, interruption()]),
      cutShort: () => (timeout.signal.aborted ? `after ${flags.timeout}` : `when the ${command} was interrupted`),
    };
  };
}

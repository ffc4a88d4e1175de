import { Failure } from "../lib/errors";
import { truncate } from "../lib/text";
import type { ContainerID } from "./container-id";

export interface LogOptions {
  follow?: boolean;
  previous?: boolean;
  timestamps?: boolean;
  sinceSeconds?: number;
  /** The time is in RFC 3339 format. */
  sinceTime?: string;
  /** 0 shows no earlier lines, and by default all are shown. */
  tailLines?: number;
  limitBytes?: number;
  /** This selects one run of the container, instead of the one in the pod's status. Kubernetes has no such option. */
  instance?: ContainerID;
  /** A removed container's log counts as gone if the end that is kept of it lacks lines that are asked for. */
  complete?: boolean;
  /** The pod's Secret values are hidden, for a message that quotes the log. Such a log cannot be followed. */
  hideSecrets?: boolean;
}

/** LogOptionNames gives the user's name for each option, where that differs from its name in the API. */
export type LogOptionNames = Partial<Record<keyof LogOptions, string>>;

const MINIMUMS = { sinceSeconds: 1, tailLines: 0, limitBytes: 1 } as const;
export const NUMERIC_LOG_OPTIONS = ["sinceSeconds", "tailLines", "limitBytes"] as const;

const RFC_3339 = /^(\d{4}-\d\d-\d\d)T([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d+)?(Z|[+-]\d\d:\d\d)$/;

/** Returns milliseconds since the epoch, or throws a `usage` Failure that names the option. */
export function parseLogTime(text: string, name = "sinceTime"): number {
  const day = RFC_3339.exec(text)?.[1];
  const ms = Date.parse(text);
  // Date.parse takes 30 February for a day in March.
  if (day && !Number.isNaN(ms) && new Date(day).toISOString().startsWith(day)) return ms;
  throw new Failure(
    "usage",
    `${name} takes an RFC 3339 time such as 2030-01-02T15:04:05Z, not "${truncate(text, 60)}"`,
  );
}

/** Throws a `usage` Failure that names the option at fault. */
export function validateLogOptions(options: LogOptions, names: LogOptionNames = {}): void {
  const nameOf = (option: keyof LogOptions): string => names[option] ?? option;
  for (const option of NUMERIC_LOG_OPTIONS) {
    const value = options[option];
    if (value === undefined || (Number.isInteger(value) && value >= MINIMUMS[option])) continue;
    throw new Failure("usage", `${nameOf(option)} must be a whole number of ${MINIMUMS[option]} or more, not ${value}`);
  }
  if (options.sinceTime === undefined) return;
  parseLogTime(options.sinceTime, nameOf("sinceTime"));
  if (options.sinceSeconds !== undefined) {
    throw new Failure("usage", `give ${nameOf("sinceSeconds")} or ${nameOf("sinceTime")}, not both`);
  }
}

/** Returns the time before which lines are left out, if there is one. */
export function sinceMsOf({ sinceSeconds, sinceTime }: LogOptions, now: number): number | undefined {
  if (sinceTime !== undefined) return Math.max(0, parseLogTime(sinceTime));
  return sinceSeconds === undefined ? undefined : Math.max(0, now - sinceSeconds * 1000);
}

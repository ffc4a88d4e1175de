import { type Failure, flagError } from "../../core/lib/errors";
import { truncate } from "../../core/lib/text";
import type { ImageCollection, Policy } from "../../core/model/policy";
import { durationFlag } from "../args/command";
import { type Flags, type FlagValues, textArg } from "../args/flag";
import { evictionFlags, evictionPolicy } from "./eviction";

const LOW_THRESHOLD_GAP = 5;
const DEFAULT_MINIMUM_AGE = "2m";
const LONGEST_CGROUP = 1024;

/** Only `run` takes these flags: a one-shot sync does not watch the machine's resources. */
export const resourceFlags = {
  "agent-cgroup": textArg("/NAME", "Move the agent into this cgroup, which is made if need be"),
  "runtime-cgroup": textArg("/NAME", "Measure the engine by this cgroup"),
  "system-cgroup": textArg("/NAME", "Measure the rest of the system by this cgroup"),
  "image-gc-high-threshold": textArg(
    "PERCENT",
    "On a disk this full, remove unused images that podwright pulled (default: never)",
  ),
  "image-gc-low-threshold": textArg(
    "PERCENT",
    `Stop removing images here (default: ${LOW_THRESHOLD_GAP} below the high threshold)`,
  ),
  "minimum-image-ttl-duration": textArg(
    "DURATION",
    `Keep an image this long after its last use (default: ${DEFAULT_MINIMUM_AGE})`,
  ),
  ...evictionFlags,
} as const satisfies Flags;

type ResourceFlags = FlagValues<typeof resourceFlags>;

export function resourcePolicy(
  flags: ResourceFlags,
  implied: string[] = [],
): Pick<Policy, "cgroups" | "imageCollection" | "eviction"> {
  const cgroup = (name: `${"agent" | "runtime" | "system"}-cgroup`): string | undefined =>
    cgroupName(name, flags[name]);
  const optionalIfImplied = <T>(name: keyof ResourceFlags, setting: T | undefined): T | undefined =>
    setting && implied.includes(name) ? { ...setting, isOptional: true } : setting;
  return {
    cgroups: { kubelet: cgroup("agent-cgroup"), runtime: cgroup("runtime-cgroup"), misc: cgroup("system-cgroup") },
    imageCollection: optionalIfImplied("image-gc-high-threshold", imageCollection(flags, implied)),
    eviction: optionalIfImplied("eviction-hard", evictionPolicy(flags)),
  };
}

function cgroupName(flag: string, text: string | undefined): string | undefined {
  if (text === undefined) return undefined;
  const refuse = (rule: string): Failure => flagError(`--${flag}`, `takes ${rule}, not "${truncate(text, 80)}"`);
  const parts = text.split("/").filter((part) => part !== "");
  if (!text.startsWith("/")) throw refuse('a cgroup\'s name that begins with "/", such as /system.slice');
  if (text.startsWith("/sys/fs/cgroup")) throw refuse("a cgroup's name as /proc/PID/cgroup has it, without its mount");
  if (parts.length === 0) throw refuse("a cgroup below the root, which is the whole machine");
  if (parts.some((part) => part === "." || part === "..")) throw refuse('a name with no "." or ".." in it');
  if (/\p{Cc}/u.test(text) || text.length > LONGEST_CGROUP) {
    throw refuse(`a name of up to ${LONGEST_CGROUP} printable characters`);
  }
  return `/${parts.join("/")}`;
}

function imageCollection(flags: ResourceFlags, implied: string[]): ImageCollection | undefined {
  const { "image-gc-high-threshold": high, "image-gc-low-threshold": low, "minimum-image-ttl-duration": age } = flags;
  if (high === undefined) {
    if (low === undefined && age === undefined) return undefined;
    const given = low === undefined ? "minimum-image-ttl-duration" : "image-gc-low-threshold";
    throw flagError(`--${given}`, "needs --image-gc-high-threshold, which turns image collection on");
  }
  const highPercent = percent("image-gc-high-threshold", high);
  const givenLow = low === undefined ? undefined : percent("image-gc-low-threshold", low);
  const followsHigh = givenLow === undefined || (givenLow >= highPercent && implied.includes("image-gc-low-threshold"));
  const lowPercent = followsHigh ? Math.max(0, highPercent - LOW_THRESHOLD_GAP) : givenLow;
  if (lowPercent > highPercent) {
    throw flagError(
      "--image-gc-low-threshold",
      `must not be above --image-gc-high-threshold (${highPercent})`,
      "--image-gc-high-threshold",
    );
  }
  const minimumAgeMs = durationFlag("minimum-image-ttl-duration", age ?? DEFAULT_MINIMUM_AGE);
  // As on the kubelet, 100 turns it off.
  return highPercent === 100 ? undefined : { highPercent, lowPercent, minimumAgeMs };
}

function percent(flag: string, text: string): number {
  const value = /^\d+%?$/.test(text) ? Number.parseInt(text, 10) : Number.NaN;
  if (value <= 100) return value;
  throw flagError(`--${flag}`, `takes a whole percentage from 0 to 100, not "${text}"`);
}

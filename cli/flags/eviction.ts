import { flagError } from "../../core/lib/errors";
import { truncate } from "../../core/lib/text";
import { EVICTION_SIGNALS, type EvictionPolicy, type Threshold } from "../../core/model/eviction";
import { parseQuantity } from "../../core/model/quantity";
import { durationFlag } from "../args/command";
import { type Flags, type FlagValues, textArg } from "../args/flag";
import { commaList } from "./values";

const EXAMPLE = "'memory.available<100Mi,nodefs.available<10%'";

export const evictionFlags = {
  "eviction-hard": textArg("THRESHOLDS", `Evict pods while the node has less: ${EXAMPLE} (default: never)`, {
    multiple: true,
  }),
  "eviction-pressure-transition-period": textArg(
    "DURATION",
    "How long a pressure outlasts its --eviction-hard threshold",
    { default: "5m" },
  ),
} as const satisfies Flags;

export function evictionPolicy(flags: FlagValues<typeof evictionFlags>): EvictionPolicy | undefined {
  const period = "eviction-pressure-transition-period";
  const transitionMs = durationFlag(period, flags[period]);
  const hard: EvictionPolicy["hard"] = {};
  for (const item of commaList(flags["eviction-hard"])) {
    const [, name = "", amount = ""] = /^([^<]*)<(.*)$/.exec(item) ?? [];
    const [signal, threshold] = [EVICTION_SIGNALS.find((known) => known === name.trim()), thresholdOf(amount.trim())];
    if (!threshold)
      throw flagError("--eviction-hard", `takes thresholds such as ${EXAMPLE}, not "${truncate(item, 80)}"`);
    if (!signal) {
      throw flagError(
        "--eviction-hard",
        `has no signal "${truncate(name, 80)}". It has: ${EVICTION_SIGNALS.join(", ")}`,
      );
    }
    // As on the kubelet, these two turn a signal off.
    if ("percent" in threshold && [0, 100].includes(threshold.percent)) delete hard[signal];
    else hard[signal] = threshold;
  }
  return Object.keys(hard).length > 0 ? { hard, transitionMs } : undefined;
}

function thresholdOf(text: string): Threshold | undefined {
  if (/^\d+(\.\d+)?%$/.test(text)) {
    const percent = Number.parseFloat(text);
    return percent <= 100 ? { percent } : undefined;
  }
  const quantity = parseQuantity(text) ?? 0;
  return quantity >= 1 ? { quantity: Math.ceil(quantity) } : undefined;
}

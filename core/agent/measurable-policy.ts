import { flagError } from "../lib/errors";
import type { Logger } from "../lib/logger";
import type { RuntimeInfo } from "../model/engine";
import type { Policy } from "../model/policy";

const WHY = "its memory and disk cannot be measured from here";
const MEASURING = [
  { field: "eviction", flag: "--eviction-hard", name: "Eviction" },
  { field: "imageCollection", flag: "--image-gc-high-threshold", name: "Image collection" },
] as const;

/** Returns the policy without the optional parts that need the engine on this machine. Any other such part is an error. */
export function measurablePolicy(policy: Policy, engine: Pick<RuntimeInfo, "local">, logger: Logger): Policy {
  if (engine.local) return policy;
  for (const { field, flag, name } of MEASURING) {
    if (!policy[field]) continue;
    if (!policy[field].isOptional) throw flagError(flag, `needs the engine on this machine: ${WHY}`);
    logger.warn(`${name} is off, because the engine is on another machine: ${WHY}`, { reason: "EngineNotMeasured" });
  }
  return { ...policy, eviction: undefined, imageCollection: undefined };
}

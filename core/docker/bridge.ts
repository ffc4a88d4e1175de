import type { Clock } from "../lib/clock";
import { EngineClient, type EngineTarget } from "./api/client";

const TIMEOUT_MS = 5000;

/**
 * Tells whether containers on the engine's bridge cannot reach each other (`--icc=false`). If asking fails, it says no.
 */
export function isBridgeIsolated(target: EngineTarget, clock: Clock): Promise<boolean> {
  return new EngineClient(target, clock)
    .withDockerode({ what: "asking about the bridge", timeoutMs: TIMEOUT_MS }, (docker) =>
      docker.getNetwork("bridge").inspect(),
    )
    .then(
      ({ Options }) => Options?.["com.docker.network.bridge.enable_icc"] === "false",
      () => false,
    );
}

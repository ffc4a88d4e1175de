import type { Clock } from "../lib/clock";
import { EngineClient, type EngineTarget } from "./api/client";

const TIMEOUT_MS = 5000;

/** Whether the engine keeps the containers on its bridge from reaching each other. False if it does not say. */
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

import type { Clock } from "../lib/clock";
import type { Logger } from "../lib/logger";
import type { Loops } from "../lib/loops";
import type { KubeClient } from "../model/cluster";

/** The parts that talk to the API server all work with these. Each picks the ones that it uses. */
export interface ClusterDeps {
  client: KubeClient;
  clock: Clock;
  logger: Logger;
  loops: Loops;
  nodeName: string;
  signal: AbortSignal;
}

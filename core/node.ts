import { type Agent, type AgentOptions, startAgent } from "./agent";
import { createDockerRuntime } from "./docker/runtime";
import { nodeFacts } from "./host/node-facts";
import { hostGauges } from "./host/pressure";
import { agentSocket, syncSocket } from "./host/state-folder";
import { ImageFetcher } from "./images/fetcher";
import { systemClock as clock } from "./lib/clock";
import { ownLabels } from "./model/node";
import { serveOnSocket } from "./server/server";
import { claimIdentity } from "./store/identity";
import { openStore } from "./store/sqlite-store";
import { createPodSetup } from "./volumes/pod-setup";

export interface NodeOptions extends Pick<AgentOptions, "mode" | "stateDir" | "policy" | "followed" | "logger"> {
  nodeName?: string;
  nodeIP?: string;
  labels: Record<string, string>;
  dockerHost?: string;
  pauseImage?: string;
  logRotation: { maxBytes: number; maxFiles: number };
}

/** Starts an agent on the real store and engine, and serves it. The caller holds the state folder's work lock. */
export async function startNode(options: NodeOptions): Promise<Agent> {
  const { mode, stateDir, policy, logger, pauseImage, logRotation } = options;
  // The state folder may be one that others can enter.
  process.umask(0o077);
  await using cleanUp = new AsyncDisposableStack();
  const store = openStore(stateDir);
  cleanUp.defer(() => store.close());
  const identity = claimIdentity(store, stateDir, options.nodeName);
  const runtime = createDockerRuntime({
    host: options.dockerHost,
    owner: identity.owner,
    clock,
    pauseImage,
    logRotation,
  });
  const [engine, info] = await Promise.all([runtime.version(), runtime.info()]);
  store.putSetting("identity", identity);
  if (mode === "run") store.putSetting("policy", policy);
  const node = nodeFacts(identity.nodeName, stateDir, info, options.nodeIP);
  logger.info(
    `Node ${node.name} starts on ${engine.name} ${engine.version} at ${info.endpoint}, with its state in ${stateDir}`,
    {
      reason: "Starting",
    },
  );

  const setup = createPodSetup({ stateDir, runtime });
  const agent = await startAgent({
    ...options,
    ...{ node, clock, store, runtime, setup, random: Math.random },
    images: new ImageFetcher({ runtime, clock }),
    gauges: hostGauges(stateDir, info, policy.lowDiskBytes),
    labels: { ...ownLabels(node.name, info.architecture), ...options.labels },
  });
  cleanUp.defer(() => agent.stop());
  const socket = mode === "run" ? agentSocket(stateDir) : syncSocket(stateDir);
  const server = await serveOnSocket(socket, { ...agent, runtime, clock, logger });
  cleanUp.defer(() => server.close());

  const running = cleanUp.move();
  return { ...agent, stop: () => running.disposeAsync() };
}

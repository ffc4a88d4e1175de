import { localView, type NodeState } from "./access/local-view";
import { namedPod } from "./decide/pod-view";
import { ImageFetcher } from "./images/fetcher";
import { type Clock, SECOND, sleep } from "./lib/clock";
import type { Logger } from "./lib/logger";
import { Notifier } from "./lib/notifier";
import { VERSION } from "./lib/version";
import type { NodeFacts } from "./model/node";
import type { PodSetup } from "./model/pod-setup";
import type { Policy } from "./model/policy";
import type { Runtime } from "./model/runtime";
import type { Store } from "./model/store";
import type { NodeControl } from "./model/sync";
import type { NodeView, Snapshot } from "./model/view";
import { nodeControl } from "./pods/control";
import { keepHouse, orphansAmong } from "./pods/housekeeping";
import { PodManager } from "./pods/manager";
import { Pleg } from "./pods/pleg";
import { type Presenter, presentNode, presentPod } from "./pods/snapshot";
import type { NodeServices } from "./pods/worker-context";
import { ProbeManager } from "./probes/manager";
import { ProbeResults } from "./probes/results";
import { eventRecorder, type RecordEvent } from "./report/event-recorder";
import { Metrics } from "./report/metrics";
import { StatusManager } from "./report/status-manager";
import { type Followed, NOTHING_FOLLOWED, Sources } from "./sources/sources";

/** Long enough for a call under way to be answered. Whatever is cut off, the next start picks up. */
const SHUTDOWN_MS = SECOND;

export interface AgentOptions {
  /** `sync` looks after only the pods that it is given, and follows nothing. */
  mode: "run" | "sync";
  stateDir: string;
  node: NodeFacts;
  policy: Policy;
  followed?: Followed;
  clock: Clock;
  random(): number;
  logger: Logger;
  store: Store;
  runtime: Runtime;
  setup: PodSetup;
}

export interface Agent {
  view: NodeView;
  control: NodeControl;
  metrics: Metrics;
  /** What is wrong, if anything. */
  health(): string | undefined;
  /** Resolves when no worker has work in hand. */
  idle(): Promise<void>;
  /** Leaves the pods running. */
  stop(): Promise<void>;
}

/** Wires the parts of a node together and starts them. */
export async function startAgent(options: AgentOptions): Promise<Agent> {
  const { mode, stateDir, node, policy, clock, random, logger, store, runtime, setup } = options;
  const resident = mode === "run";
  const agent = resident ? { version: VERSION, pid: process.pid, startedAt: clock.now() } : undefined;
  const changes = new Notifier();
  const metrics = new Metrics();
  const statuses = new StatusManager(store, logger);
  const sources = new Sources(options.followed ?? NOTHING_FOLLOWED, { clock, store, logger });
  const { catalog } = sources;

  const storeEvent = eventRecorder({ store, clock, logger });
  const recordEvent: RecordEvent = (pod, note) => {
    storeEvent(pod, note);
    changes.notify();
  };
  const probeResults = new ProbeResults();
  const probes = new ProbeManager({
    runtime,
    clock,
    results: probeResults,
    onEvent(uid, note) {
      const record = statuses.get(uid);
      if (record) recordEvent(record.pod, note);
    },
    onOutcome: (type, outcome) => metrics.probed(type, outcome),
  });
  const services: NodeServices = {
    ...{ clock, random, logger, policy, node, runtime, setup, probes, probeResults, statuses, recordEvent, metrics },
    images: new ImageFetcher({ runtime, clock }),
    objects: catalog,
  };
  const pods = new PodManager(services, { catalog, seen: (kind) => sources.seen(kind), tendsAll: resident });
  const pleg = new Pleg(runtime, clock, {
    onChange: (uid) => pods.wake(uid),
    onRelist: (durationMs) => metrics.relisted(durationMs),
    onEngine(error) {
      if (error) logger.warn(`The engine is away; pods are left as they are: ${error}`, { reason: "EngineAway" });
      else logger.info("The engine is back", { reason: "EngineBack" });
      if (!error) pods.wakeAll();
      changes.notify();
    },
  });
  probeResults.changes.listen((uid) => pods.wake(uid));
  for (const part of [statuses.changes, sources.changes, pods.activity]) part.listen(() => changes.notify());

  const presenter: Presenter = {
    nodeName: node.name,
    policy,
    live: (uid) => ({ probes: probeResults.states(uid), pulls: pods.pullsOf(uid) }),
  };
  const snapshot = (): Snapshot => {
    const contents = {
      records: statuses.all(),
      services: catalog.services(),
      problems: sources.problems(),
      orphans: pods.orphans,
    };
    return { agentRunning: resident, engineError: pleg.error, ...presentNode(contents, presenter) };
  };
  const state: NodeState = {
    snapshot: async () => snapshot(),
    async *watch(signal) {
      for await (const _ of changes.ticks(signal)) yield snapshot();
    },
    events: async (uid) => store.events(uid),
    async pod(name) {
      const named = namedPod(statuses.named(name));
      return named && presentPod(named, presenter);
    },
    describe: async () => ({ node, stateDir, agent, sources: sources.views() }),
  };

  const stopping = new AbortController();
  const listed = await runtime.list();
  if (resident) {
    sources.start();
    void keepHouse(services, pods, stopping.signal);
  }
  pods.start(orphansAmong(listed, (uid) => statuses.get(uid) !== undefined));
  pleg.start(listed);

  return {
    view: localView(state, runtime, clock),
    control: nodeControl({ ...services, catalog, pods, catchUp: () => sources.catchUp() }),
    metrics,
    health: () => pleg.error && `the engine cannot be reached: ${pleg.error}`,
    idle: () => pods.idle(),
    async stop() {
      stopping.abort();
      sources.stop();
      pleg.stop();
      pods.stop();
      probes.stop();
      const patience = new AbortController();
      await Promise.race([pods.idle(), sleep(clock, SHUTDOWN_MS, patience.signal)]);
      patience.abort();
    },
  };
}

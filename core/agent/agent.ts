import { admissible, allocatableOf } from "../admission/admit";
import { nodeControl } from "../control/control";
import { deleteAll } from "../control/delete-all";
import { EvictionManager } from "../eviction/manager";
import type { ImageCollector } from "../images/collector";
import { SECOND, sleep } from "../lib/clock";
import type { Loops } from "../lib/loops";
import { Notifier } from "../lib/notifier";
import { VERSION } from "../lib/version";
import type { ClusterLink, NodeStatusReport } from "../model/cluster";
import type { EventNote } from "../model/event";
import type { Gauges } from "../model/eviction";
import type { Pod } from "../model/pod";
import type { Store } from "../model/store";
import type { NodeControl } from "../model/sync";
import type { SystemContainer } from "../model/system-container";
import type { NodeState, NodeView } from "../model/view";
import { runHousekeeping } from "../pods/housekeeping";
import { linkPodLogs } from "../pods/log-links";
import { PodManager } from "../pods/manager";
import { orphansAmong } from "../pods/orphans";
import { Pleg } from "../pods/pleg";
import type { WorkerDeps } from "../pods/worker-context";
import { ProbeManager } from "../probes/manager";
import { ProbeResults } from "../probes/results";
import { NodeServices, type ServiceProxy } from "../services/node-services";
import { DesiredPods } from "../sources/desired-pods";
import { type Followed, NOTHING_FOLLOWED, Sources } from "../sources/sources";
import { DiskMeter } from "../stats/disk-meter";
import { Metrics } from "../stats/metrics";
import { describeResources, type NodeProblems, watchConditions } from "../stats/node-conditions";
import { NodePressure } from "../stats/node-pressure";
import { eventRecorder, type RecordEvent } from "../store/event-recorder";
import { PodRecords } from "../store/pod-records";
import { withEngineReport } from "../view/engine-report";
import { liveState } from "../view/live-state";
import { localView } from "../view/local-view";
import { readFailureDetails } from "../workloads/failure-details";
import { WorkloadManager } from "../workloads/manager";
import { claimBinderOf } from "./node-claims";

/** Long enough for a call under way to be answered. Whatever is cut off, the next start picks up. */
const SHUTDOWN_MS = SECOND;

type Given = "clock" | "random" | "logger" | "policy" | "node" | "runtime" | "setup" | "images";

export interface AgentOptions extends Pick<WorkerDeps, Given> {
  /** `sync` looks after only the pods that it is given, and follows nothing. */
  mode: "run" | "sync";
  stateDir: string;
  store: Store;
  loops: Loops;
  readGauges(): Gauges;
  /** Why a new pod could not be given a network. */
  networkProblem?(): string | undefined;
  /** Where containers' logs are linked, and the label by which the node knows its own links. */
  podLogs?: { podsDir: string; owner: string };
  /** What a nodeSelector is held against, unless a cluster has the Node. */
  labels: Record<string, string>;
  followed?: Followed;
  systemContainers?(): SystemContainer[];
  /** With none, Services are only names. */
  proxy?: ServiceProxy;
  imageCollector?: ImageCollector;
  joinCluster?(parts: AgentParts): ClusterLink;
}

/** What an agent lends to the code that links it to a cluster. */
export interface AgentParts {
  records: PodRecords;
  recordEvent: RecordEvent;
  /** Each event that was recorded. */
  events: Notifier<{ pod: Pod; note: EventNote }>;
  /** Events of the node's own. */
  nodeEvents: Notifier<EventNote>;
  report(): Promise<NodeStatusReport>;
  /** The node's conditions may have changed. */
  nodeChanges: Notifier;
  signal: AbortSignal;
}

export interface Agent {
  view: NodeView;
  control: NodeControl;
  metrics: Metrics;
  disks: DiskMeter;
  /** What is wrong, if anything. */
  health(): string | undefined;
  /** Forgets every manifest, and begins to delete every pod. */
  deleteAll(graceSeconds?: number): void;
  /** Resolves when no worker has work in hand. */
  idle(): Promise<void>;
  /** Leaves the pods running. */
  stop(): Promise<void>;
}

/** Wires the parts of a node together, each after those that it needs, and starts them. */
export async function startAgent(options: AgentOptions): Promise<Agent> {
  const { mode, stateDir, node, policy, clock, random, logger, loops, store, runtime, setup, images } = options;
  const resident = mode === "run";
  const listed = await runtime.list();
  if (resident) store.putSetting("nameSuffix", options.joinCluster ? `-${node.name}` : "");

  const stopping = new AbortController();
  const { signal } = stopping;
  const nodeChanges = new Notifier();
  const containerChanges = new Notifier<string>();
  const engineReturns = new Notifier();
  const events: AgentParts["events"] = new Notifier();
  const nodeEvents = new Notifier<EventNote>();
  const metrics = new Metrics();
  const records = new PodRecords(store, logger);
  const sources = new Sources(options.followed ?? NOTHING_FOLLOWED, { clock, store, logger, loops });
  const { catalog } = sources;
  const traits = { name: node.name, labels: options.labels };
  const claims = claimBinderOf(catalog, { stateDir, store, node: traits, records: () => records.all() });

  const storeEvent = eventRecorder({ store, clock, logger });
  const recordEvent: RecordEvent = (pod, note) => {
    storeEvent(pod, note);
    events.notify({ pod, note });
  };

  const pleg = new Pleg(runtime, clock, {
    onChange: (uid) => containerChanges.notify(uid),
    onRelist: (durationMs) => metrics.relisted(durationMs),
    onEngine(error) {
      if (error) logger.warn(`The engine is away; pods are left as they are: ${error}`, { reason: "EngineAway" });
      else logger.info("The engine is back", { reason: "EngineBack" });
      if (!error) engineReturns.notify();
      nodeChanges.notify();
    },
  });

  const agent = resident ? { version: VERSION, pid: process.pid, startedAt: clock.now() } : undefined;
  const pressure = new NodePressure(options.readGauges, policy, clock);
  const problems = (): NodeProblems => ({ ...pressure.shortages(), network: options.networkProblem?.() });
  const resources = () => describeResources(node, policy, problems(), records.all());
  const report = async (): Promise<NodeStatusReport> => {
    const described = await withEngineReport({ ...resources(), agent }, runtime, pleg.outage);
    return "error" in described.engine
      ? described
      : { ...described, images: await runtime.listImages().catch(() => undefined) };
  };
  const cluster = options.joinCluster?.({ records, recordEvent, events, nodeEvents, report, nodeChanges, signal });
  const nameSuffix = store.setting("nameSuffix") ?? "";
  const orphans = orphansAmong(listed, (uid) => records.get(uid) !== undefined);
  const workloads = new WorkloadManager({ catalog, records, store, clock, logger, orphans, resident });
  const desired = new DesiredPods({ local: workloads, cluster, nameSuffix, seen: (kind) => sources.seen(kind) });

  const services = new NodeServices({ proxy: options.proxy, catalog, records, store, clock, logger });

  const probeResults = new ProbeResults();
  const probes = new ProbeManager({
    runtime,
    clock,
    results: probeResults,
    onEvent(uid, note) {
      const record = records.get(uid);
      if (record) recordEvent(record.pod, note);
    },
    onOutcome: (subject, outcome) => metrics.probed(subject, outcome),
  });

  const capacity = () => ({
    ...pressure.shortages(),
    allocatable: allocatableOf(node, policy),
    labels: cluster ? cluster.labels() : options.labels,
    extended: cluster?.extendedResources(),
  });
  const pods = new PodManager(
    {
      clock,
      random,
      logger,
      policy,
      node,
      runtime,
      setup,
      images,
      probes,
      probeResults,
      records,
      recordEvent,
      store,
      metrics,
      services,
    },
    {
      desired,
      catalog,
      claims,
      clusterObjects: cluster?.objects,
      managesAll: resident,
      capacity,
    },
  );
  const disks = new DiskMeter({
    records,
    runtime,
    volumeUsage: (record) => setup.volumeUsage({ pod: record.pod, node, objects: pods.objectsOf(record) }),
    clock,
    logger,
  });
  records.changes.listen(({ before, after }) => {
    if (before && !after) metrics.podRemoved(before.pod.metadata.uid);
  });
  containerChanges.listen((uid) => pods.wake(uid));
  probeResults.changes.listen((uid) => pods.wake(uid));
  services.drained.listen((uid) => pods.wake(uid));
  workloads.failures.listen(async ({ key, failure }) => {
    const maskSecrets = (uid: string, text: string): string => pods.maskSecrets(uid, text);
    workloads.explain(key, failure, await readFailureDetails({ runtime, store, clock, maskSecrets }, failure));
  });
  engineReturns.listen(() => pods.wakeAll());
  nodeChanges.listen(() => pods.nodeChanged());

  const changes = new Notifier();
  for (const part of [
    events,
    records.changes,
    sources.changes,
    services.changes,
    workloads.activity,
    pods.activity,
    nodeChanges,
  ])
    part.listen(() => changes.notify());
  const state = liveState({
    node,
    policy,
    resident,
    records,
    probeResults,
    store,
    runtime,
    sources,
    claims,
    services,
    workloads,
    pods,
    pleg,
    changes,
  });
  const describe: NodeState["describe"] = async () => ({
    ...resources(),
    systemContainers: options.systemContainers?.() ?? [],
    stateDir,
    agent,
    sources: sources.views(),
    skipped: sources.skipped(),
    cluster: cluster?.connection(),
  });

  if (resident) sources.start();
  await services.start();
  if (resident) {
    loops.keep("does the housekeeping", signal, () =>
      runHousekeeping({ clock, logger, runtime, setup, records }, pods, signal),
    );
    const podsHere = (): Pod[] => [...catalog.pods(), ...desired.all(), ...records.all()].map(({ pod }) => pod);
    loops.keep("collects images", signal, async () => options.imageCollector?.run(podsHere, signal));
    loops.keep("checks the node's conditions", signal, () =>
      watchConditions({ problems, clock, logger, signal, onChange: () => nodeChanges.notify() }),
    );
    const evict = pods.evict.bind(pods);
    const evictions = new EvictionManager({ records, pressure, disks, runtime, evict, recordEvent, clock });
    evictions.nodeEvents.listen((note) => nodeEvents.notify(note));
    loops.keep("enforces storage limits", signal, () => evictions.enforceLimits(signal));
    if (policy.eviction) loops.keep("evicts under pressure", signal, () => evictions.relievePressure(signal));
    if (options.podLogs) linkPodLogs({ ...options.podLogs, records, runtime, clock, logger, signal });
  }
  pods.start(orphans);
  pleg.start(listed, loops);

  return {
    view: localView({ ...state, describe }, runtime, clock),
    control: nodeControl({
      node,
      claims,
      capacity() {
        const { allocatable, labels, lowDisk } = capacity();
        return { allocatable: admissible(allocatable, new Map(), false), labels, lowDisk };
      },
      services,
      policy,
      setup,
      records,
      catalog,
      desired,
      workloads,
      pods,
      catchUp: () => sources.catchUp(),
    }),
    metrics,
    disks,
    health: () => (pleg.error ? `the engine cannot be reached: ${pleg.error}` : loops.problem),
    deleteAll: (graceSeconds) => deleteAll({ catalog, workloads, records, pods }, graceSeconds),
    async idle() {
      await services.settled();
      await pods.idle();
      await services.settled();
    },
    async stop() {
      stopping.abort();
      for (const part of [sources, workloads, services, pleg, pods, probes]) part.stop();
      const patience = new AbortController();
      await Promise.race([Promise.all([pods.idle(), services.settled()]), sleep(clock, SHUTDOWN_MS, patience.signal)]);
      patience.abort();
    },
  };
}

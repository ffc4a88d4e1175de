import { nodeControl } from "../control/control";
import { deleteAll } from "../control/delete-all";
import { RevisionNotes } from "../control/revision-notes";
import { deleteScaledClaims } from "../control/scaled-claim-deletion";
import { NameService } from "../dns/name-service";
import { NodeRoutes } from "../ingress/node-routes";
import { SECOND, sleep } from "../lib/clock";
import { Notifier } from "../lib/notifier";
import type { NodeControl } from "../model/sync";
import type { NodeView } from "../model/view";
import { NodePolicies } from "../network-policy/node-policies";
import { orphansAmong } from "../pods/orphans";
import { NodeServices } from "../services/node-services";
import { Scope } from "../sources/scope";
import { locationOf } from "../sources/sources";
import type { DiskMeter } from "../stats/disk-meter";
import { Metrics } from "../stats/metrics";
import { eventRecorder } from "../store/event-recorder";
import { PodRecords } from "../store/pod-records";
import { localView } from "../view/local-view";
import { retainForOldPods } from "../workloads/retention";
import { startBackground } from "./background";
import { createFollowing } from "./following";
import { liveState } from "./live-state";
import { NodeMonitor } from "./monitor";
import { loadObjects } from "./objects";
import type { AgentOptions, AgentParts } from "./options";
import { createPods } from "./pods";
import { type Scraped, scrapedParts } from "./scraped";

/** Long enough for a call under way to be answered. Whatever is cut off, the next start picks up. */
const SHUTDOWN_MS = SECOND;

export interface Agent extends Scraped {
  view: NodeView;
  control: NodeControl;
  metrics: Metrics;
  disks: DiskMeter;
  /** Says what is wrong, if anything. */
  health(): string | undefined;
  /** Forgets every manifest, and begins to delete every pod. */
  deleteAll(graceSeconds?: number): void;
  /** Resolves when no worker has work in hand. */
  idle(): Promise<void>;
  /** Leaves the pods running. */
  stop(): Promise<void>;
}

/** startAgent makes the parts of a node, each after those that it needs, and starts them. */
export async function startAgent(options: AgentOptions): Promise<Agent> {
  const { agentRunning, node, clock, loops, store, runtime } = options;
  const listed = await runtime.list();

  const stopping = new AbortController();
  const scope = new Scope(agentRunning);
  const metrics = new Metrics();
  const records = new PodRecords(store, options.logger);
  const orphans = orphansAmong(listed, (uid) => records.get(uid) !== undefined);
  const monitor = new NodeMonitor(options, records, metrics);
  const shared = sharedParts(options, records, monitor, stopping.signal);
  const cluster = options.joinCluster?.(shared);
  if (agentRunning) store.putSetting("nameSuffix", cluster ? `-${node.name}` : "");
  const objects = loadObjects({
    ...options,
    traits: { name: node.name, labels: options.labels },
    scope,
    follows: (source) => options.followed !== undefined && locationOf(options.followed, source) !== undefined,
    records,
    orphans,
    cluster,
    seen: (kind): boolean => sources.seen(kind),
  });
  retainForOldPods({ ...options, ...objects });
  deleteScaledClaims({ ...options, ...objects, claimData: options.setup.claims }, stopping.signal);
  const { history } = options;
  if (history) new RevisionNotes({ ...objects, history, clock }, stopping.signal).start();
  const { sources, followedApps, start: startFollowing } = createFollowing(options, objects);
  const services = new NodeServices({ ...options, ...objects });
  const policies = new NodePolicies({ ...options, ...objects });
  const routes = new NodeRoutes({ ...options, ...objects, services });
  const names = new NameService({ ...options, ...objects, services });
  const parts = { ...shared, ...objects, scope, metrics, monitor, cluster, sources, services, routes, policies, names };
  const { pods, probes, probeResults, disks, capacity } = createPods(options, parts);
  const state = liveState(options, { ...parts, pods, probeResults });
  const control = nodeControl({
    ...options,
    ...parts,
    pods,
    capacity,
    followedApps,
    localEngine: node.sharesFiles,
    claimData: options.setup.claims,
    orphans: () => pods.orphans,
    catchUp: (origins) => sources.catchUp(origins),
  });

  if (agentRunning) startFollowing(stopping.signal);
  policies.start((derived) => services.attach(derived));
  await services.start();
  routes.start({ ...options, records });
  names.start();
  if (agentRunning) startBackground(options, { ...parts, pods, disks });
  pods.start(orphans);
  monitor.pleg.start(listed, loops);

  return {
    view: localView(state, runtime, clock),
    control,
    metrics,
    disks,
    ...scrapedParts(options, parts),
    health: () => (monitor.pleg.error ? `the engine cannot be reached: ${monitor.pleg.error}` : loops.problem),
    deleteAll: (graceSeconds) => deleteAll({ ...objects, pods }, graceSeconds),
    async idle() {
      await services.settled();
      await pods.idle();
      await services.settled();
    },
    async stop() {
      stopping.abort();
      for (const part of [sources, objects.workloads, services, routes, policies, names, monitor.pleg, pods, probes])
        part.stop();
      const patience = new AbortController();
      await Promise.race([Promise.all([pods.idle(), services.settled()]), sleep(clock, SHUTDOWN_MS, patience.signal)]);
      patience.abort();
    },
  };
}

function sharedParts(
  options: AgentOptions,
  records: PodRecords,
  monitor: NodeMonitor,
  signal: AbortSignal,
): AgentParts {
  const events: AgentParts["events"] = new Notifier();
  const storeEvent = eventRecorder(options);
  return {
    records,
    events,
    recordEvent(pod, note) {
      storeEvent(pod, note);
      events.notify({ pod, note });
    },
    nodeEvents: new Notifier(),
    nodeChanges: monitor.changes,
    report: () => monitor.report(),
    signal,
  };
}

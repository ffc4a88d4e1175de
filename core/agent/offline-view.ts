import { admissible } from "../admission/admit";
import { storedSecrets } from "../cluster/objects/stored-secrets";
import { appFacts } from "../control/app-facts";
import { readDevices } from "../host/devices";
import { nodeFacts } from "../host/node-facts";
import { readGauges } from "../host/pressure";
import type { LoggedFailure } from "../ingress/certificates/proxy-log";
import { proxyFailures } from "../ingress/node-routes";
import { type Clock, SECOND, sleep, systemClock } from "../lib/clock";
import { failureCodeOf, isFailure, messageOf } from "../lib/errors";
import { Notifier } from "../lib/notifier";
import { fold } from "../lifecycle/fold";
import { offlineStatus } from "../lifecycle/offline-status";
import { namedPod } from "../lifecycle/pod-view";
import { fullName, type Pod } from "../model/pod";
import { DEFAULT_POLICY } from "../model/policy";
import type { DesiredPod, PodRecord } from "../model/record";
import type { Runtime } from "../model/runtime";
import { traitsOf } from "../model/source-traits";
import type { Store } from "../model/store";
import type { NodeState, NodeView, Snapshot } from "../model/view";
import { type Observer, observeFromList } from "../pods/observe";
import { orphansAmong } from "../pods/orphans";
import { PodSecrets } from "../pods/pod-secrets";
import { HIDDEN } from "../podspec/secret-mask";
import { Catalog } from "../sources/catalog";
import { sourceViews } from "../sources/source-views";
import { describeResources } from "../stats/node-conditions";
import { NodePressure } from "../stats/node-pressure";
import { SystemContainers } from "../stats/system-containers";
import { HistoryFiles } from "../store/history-files";
import { readIdentity } from "../store/identity";
import { readStore } from "../store/sqlite-store";
import { presentInventory } from "../view/inventory";
import { localView } from "../view/local-view";
import { presentNode, presentPod, presentRoutes } from "../view/snapshot";
import { stalePods } from "../view/stale";
import { createPodSetup } from "../volumes/pod-setup";
import { Alarm } from "../workloads/controller";
import { lingeringPods } from "../workloads/lingering";
import { withRetained } from "../workloads/retention";
import { type EngineFlags, engineOf, openRuntimeToRead } from "./runtime";
import { readStoredNode } from "./stored-node";

/** The store raises no event when a sync or a new agent writes to it. */
const POLL_MS = SECOND;

export interface OfflineViewOptions extends EngineFlags {
  stateDir: string;
  nodeName?: string;
}

/** The view of a node that has no agent: its stored records, corrected by what the engine shows. It writes nothing. */
export function offlineView({ stateDir, nodeName, ...flags }: OfflineViewOptions): NodeView {
  const clock = systemClock;
  const read = <T>(use: (store: Store) => T): T => {
    using store = readStore(stateDir);
    return use(store);
  };
  const identity = read((store) => readIdentity(store, stateDir, nodeName));
  const engine = read((store) => engineOf(flags, store));
  const runtime = openRuntimeToRead(engine, { stateDir, owner: identity.owner });
  const observer: Observer = {
    runtime,
    clock,
    setup: createPodSetup({ stateDir, kubeletRoot: engine.cri?.kubeletRoot, runtime }),
  };
  const presenter = {
    nodeName: identity.nodeName,
    policy: { ...DEFAULT_POLICY, ...read((store) => store.setting("policy")) },
  };
  const nodeOptions = { stateDir, nodeName, ...flags, policy: presenter.policy };
  const catalogOf = (store: Store): Catalog => new Catalog(store, () => false);

  const mask = (pod: Pod, text: string): string =>
    read((store) => {
      const record = store.records().find((one) => one.pod.metadata.uid === pod.metadata.uid);
      if (!record) return HIDDEN;
      const catalog = traitsOf(record).objects === "catalog" && catalogOf(store);
      const objects = catalog ? withRetained(catalog, catalog, pod) : storedSecrets(store, pod);
      return new PodSecrets({ record, objects }, store).mask(text);
    });

  async function refresh(records: PodRecord[], podUid?: string) {
    const summaries = await runtime.list(podUid);
    const byPod = Map.groupBy(summaries, (summary) => summary.identity.podUid);
    const current = records.map(async (record) => {
      const listed = byPod.get(record.pod.metadata.uid) ?? [];
      const observed = await observeFromList(observer, record, listed, (text) => mask(record.pod, text));
      return offlineStatus(fold(record, observed, clock.now()), observed, clock.now(), presenter.policy);
    });
    const known = new Set(records.map(({ pod }) => pod.metadata.uid));
    return {
      records: await Promise.all(current),
      orphans: orphansAmong(summaries, (uid) => known.has(uid)),
    };
  }

  async function snapshot(): Promise<Snapshot> {
    const present = (records?: PodRecord[], orphans: DesiredPod[] = [], failures: LoggedFailure[] = []): Snapshot =>
      read((store) => {
        const node = readStoredNode(store, nodeOptions, records);
        node.routes.learn(failures);
        const readErrors = store.setting("problems") ?? [];
        const allocatable = () => admissible(node.capacity(), false);
        const lingering = lingeringPods({ ...node, allocatable }, new Alarm(clock.now()));
        const live = (uid: string) => ({ probes: [], pulls: {}, lingering: lingering.get(uid) });
        const shown = presentNode(node, { ...presenter, live }, { readErrors, orphans });
        return { agentRunning: false, ...shown, ...presentRoutes(node.routes) };
      });
    try {
      const { records, orphans } = await refresh(read((store) => store.records()));
      return present(records, orphans, await proxyFailures({ runtime, clock }, records));
    } catch (error) {
      if (!isFailure(error, "no-engine")) throw error;
      return { ...present(), engineError: messageOf(error), engineErrorCode: failureCodeOf(error) };
    }
  }

  const state: NodeState = {
    snapshot,
    watch: (signal) => watchByPolling(snapshot, runtime, clock, signal),
    events: async (uid) => read((store) => store.events(uid)),
    past: new HistoryFiles(stateDir, clock),
    async stale() {
      const wanted = read((store) => {
        const { records, desired } = readStoredNode(store, nodeOptions);
        return records.all().filter(({ pod }) => desired.get(pod.metadata));
      });
      const { records } = await refresh(wanted);
      const store = { keyedDigest: (text: string) => read((opened) => opened.keyedDigest(text)) };
      return stalePods(records, { objects: read(catalogOf), store, runtime, clock });
    },
    inventory: async () =>
      read((store) => {
        const node = readStoredNode(store, nodeOptions);
        return presentInventory(node, appFacts(node, node.claimData));
      }),
    policyObjects: async () => (await import("../network-policy/policy-set")).policyObjectsIn(read(catalogOf)),
    maskSecrets: mask,
    async pod(name) {
      const records = read((store) => store.records()).filter(({ pod }) => fullName(pod.metadata) === fullName(name));
      const named = namedPod(
        (await refresh(records, records.length === 1 ? records[0]?.pod.metadata.uid : undefined)).records,
      );
      return named && presentPod(named, presenter);
    },
    async describe() {
      const info = await runtime.info().catch(() => undefined);
      const pressure = new NodePressure(() => readGauges(stateDir, info), presenter.policy, clock);
      const stored = read((store) => store.records());
      const records = info ? (await refresh(stored)).records : stored;
      const node = nodeFacts(identity.nodeName, stateDir, info);
      const resources = describeResources(
        node,
        presenter.policy,
        pressure.shortages(),
        records,
        info && readDevices(info),
      );
      const systemContainers = new SystemContainers({ cgroups: presenter.policy.cgroups, clock }).measure(info);
      return { ...resources, systemContainers, stateDir, sources: sourceViews(read(catalogOf)) };
    },
  };
  return localView(state, runtime, clock);
}

async function* watchByPolling(
  snapshot: () => Promise<Snapshot>,
  runtime: Runtime,
  clock: Clock,
  outer: AbortSignal,
): AsyncGenerator<Snapshot> {
  const done = new AbortController();
  const signal = AbortSignal.any([outer, done.signal]);
  const changes = new Notifier();
  const notify = (): void => changes.notify();
  // Events only make it quicker.
  runtime.watch({ signal, onOpen: notify, onChange: notify }).catch(() => {});
  void (async () => {
    while (!signal.aborted) await sleep(clock, POLL_MS, signal).then(notify);
  })();
  try {
    let last: Snapshot | undefined;
    for await (const _ of changes.ticks(signal)) {
      const next = await snapshot();
      if (!Bun.deepEquals(last, next)) yield next;
      last = next;
    }
  } finally {
    done.abort();
  }
}

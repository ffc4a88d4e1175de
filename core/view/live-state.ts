import type { Notifier } from "../lib/notifier";
import { namedPod } from "../lifecycle/pod-view";
import type { Store } from "../model/store";
import type { NodeState, Snapshot } from "../model/view";
import type { PodManager } from "../pods/manager";
import type { Pleg } from "../pods/pleg";
import type { WorkerDeps } from "../pods/worker-context";
import type { NodeServices } from "../services/node-services";
import type { ClaimBinder } from "../sources/claim-binder";
import type { Sources } from "../sources/sources";
import type { WorkloadManager } from "../workloads/manager";
import { type Presenter, presentNode, presentPod } from "./snapshot";
import { stalePods } from "./stale";

interface LiveStateDeps extends Pick<WorkerDeps, "node" | "policy" | "records" | "probeResults" | "runtime"> {
  resident: boolean;
  store: Pick<Store, "events" | "keyedDigest">;
  sources: Sources;
  claims: Pick<ClaimBinder, "warnings">;
  services: Pick<NodeServices, "state" | "settledOrLate">;
  workloads: Pick<WorkloadManager, "views">;
  pods: PodManager;
  pleg: Pick<Pleg, "outage">;
  /** Anything that a snapshot shows may have changed. */
  changes: Notifier;
}

/** The pods as a running agent has them in memory. */
export function liveState(deps: LiveStateDeps): Omit<NodeState, "describe"> {
  const { records, sources, pods } = deps;
  const presenter: Presenter = {
    nodeName: deps.node.name,
    policy: deps.policy,
    live: (uid) => ({ probes: deps.probeResults.states(uid), ...pods.progressOf(uid) }),
  };
  const snapshot = (): Snapshot => {
    const contents = {
      records: records.all(),
      services: sources.catalog.services(),
      servicesState: deps.services.state,
      problems: [...sources.problems(), ...deps.claims.warnings()],
      orphans: pods.orphans,
    };
    const workloads = deps.workloads.views();
    const { error: engineError, code: engineErrorCode } = deps.pleg.outage ?? {};
    return {
      agentRunning: deps.resident,
      engineError,
      engineErrorCode,
      ...presentNode(contents, presenter),
      workloads,
    };
  };
  // A pod that is shown as ready is in its Services' rules by then.
  const settledSnapshot = async (): Promise<Snapshot> => {
    const taken = snapshot();
    await deps.services.settledOrLate();
    return taken;
  };
  return {
    snapshot: settledSnapshot,
    async *watch(signal) {
      for await (const _ of deps.changes.ticks(signal)) yield await settledSnapshot();
    },
    events: async (uid) => deps.store.events(uid),
    stale: () => stalePods(records.all(), { objects: sources.catalog, store: deps.store, runtime: deps.runtime }),
    maskSecrets: ({ metadata }, text) => pods.maskSecrets(metadata.uid, text),
    async pod(name) {
      const named = namedPod(records.named(name));
      return named && presentPod(named, presenter);
    },
  };
}

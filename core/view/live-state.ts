import type { Notifier } from "../lib/notifier";
import { namedPod } from "../lifecycle/pod-view";
import type { Store } from "../model/store";
import type { NodeState, Snapshot } from "../model/view";
import type { PodManager } from "../pods/manager";
import type { Pleg } from "../pods/pleg";
import type { WorkerDeps } from "../pods/worker-context";
import type { Sources } from "../sources/sources";
import { type Presenter, presentNode, presentPod } from "./snapshot";

interface Parts extends Pick<WorkerDeps, "node" | "policy" | "records" | "probeResults"> {
  resident: boolean;
  store: Pick<Store, "events">;
  sources: Sources;
  pods: PodManager;
  pleg: Pick<Pleg, "error">;
  /** Anything that a snapshot shows may have changed. */
  changes: Notifier;
}

/** The pods as a running agent has them in memory. */
export function liveState(parts: Parts): Omit<NodeState, "describe"> {
  const { records, sources, pods } = parts;
  const presenter: Presenter = {
    nodeName: parts.node.name,
    policy: parts.policy,
    live: (uid) => ({ probes: parts.probeResults.states(uid), pulls: pods.pullsOf(uid) }),
  };
  const snapshot = (): Snapshot => {
    const contents = {
      records: records.all(),
      services: sources.catalog.services(),
      problems: sources.problems(),
      orphans: pods.orphans,
    };
    return { agentRunning: parts.resident, engineError: parts.pleg.error, ...presentNode(contents, presenter) };
  };
  return {
    snapshot: async () => snapshot(),
    async *watch(signal) {
      for await (const _ of parts.changes.ticks(signal)) yield snapshot();
    },
    events: async (uid) => parts.store.events(uid),
    async pod(name) {
      const named = namedPod(records.named(name));
      return named && presentPod(named, presenter);
    },
  };
}

import { appFacts } from "../control/app-facts";
import type { NodeObjects } from "../control/node-objects";
import type { NodeRoutes } from "../ingress/node-routes";
import { Notifier } from "../lib/notifier";
import { namedPod } from "../lifecycle/pod-view";
import type { ClusterLink } from "../model/cluster";
import type { NodeState, Snapshot } from "../model/view";
import type { PodManager } from "../pods/manager";
import type { ProbeResults } from "../probes/results";
import type { NodeServices } from "../services/node-services";
import type { Sources } from "../sources/sources";
import { type Presenter, presentNode, presentPod, presentRoutes } from "../view/snapshot";
import { stalePods } from "../view/stale";
import type { NodeMonitor } from "./monitor";
import type { AgentOptions, AgentParts } from "./options";

interface LiveParts extends NodeObjects, Pick<AgentParts, "events"> {
  sources: Sources;
  services: NodeServices;
  routes: NodeRoutes;
  pods: PodManager;
  probeResults: ProbeResults;
  monitor: NodeMonitor;
  cluster?: ClusterLink;
}

/** liveState shows the node as a running agent has it in memory. */
export function liveState(options: AgentOptions, parts: LiveParts): NodeState {
  const { agentRunning, stateDir, node, policy, store, runtime } = options;
  const { catalog, records, sources, services, workloads, pods, monitor } = parts;
  const presenter: Presenter = {
    nodeName: node.name,
    policy,
    live: (uid) => ({ probes: parts.probeResults.states(uid), ...pods.progressOf(uid) }),
  };
  const changes = new Notifier();
  const causes = [parts.events, records.changes, sources.changes, services.changes, workloads.activity, pods.activity];
  for (const cause of [...causes, parts.routes.changes, monitor.changes]) cause.listen(() => changes.notify());

  async function snapshot(): Promise<Snapshot> {
    const { error: engineError, code: engineErrorCode } = monitor.pleg.outage ?? {};
    const shown = presentNode(parts, presenter, { readErrors: sources.readErrors(), orphans: pods.orphans });
    // A pod that is shown as ready is in its Services' rules and its routes by the time of the answer.
    const late = !(await services.settledInTime()) || undefined;
    return { agentRunning, engineError, engineErrorCode, late, ...shown, ...presentRoutes(parts.routes) };
  }

  return {
    snapshot,
    async *watch(signal) {
      for await (const _ of changes.ticks(signal)) yield await snapshot();
    },
    events: async (uid) => store.events(uid),
    past: options.history,
    stale: () =>
      stalePods(
        records.all().filter(({ pod }) => parts.desired.get(pod.metadata)),
        { objects: catalog, store, runtime, clock: options.clock },
      ),
    inventory: async () =>
      (await import("../view/inventory")).presentInventory(parts, appFacts(parts, options.setup.claims)),
    policyObjects: async () => (await import("../network-policy/policy-set")).policyObjectsIn(catalog),
    maskSecrets: ({ metadata }, text) => pods.maskSecrets(metadata.uid, text),
    async pod(name) {
      const named = namedPod(records.named(name));
      return named && presentPod(named, presenter);
    },
    describe: async () => ({
      ...monitor.describe(),
      systemContainers: options.systemContainers?.() ?? [],
      stateDir,
      sources: sources.views(),
      skipped: sources.skipped(),
      cluster: parts.cluster?.connection(),
    }),
  };
}

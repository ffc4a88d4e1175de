import { allocatableOf } from "../admission/admit";
import type { PlanningNode } from "../control/preview";
import { readDevices } from "../host/devices";
import { nodeFacts } from "../host/node-facts";
import { readGauges } from "../host/pressure";
import { NodeRoutes } from "../ingress/node-routes";
import { systemClock as clock } from "../lib/clock";
import { silentLogger as logger } from "../lib/logger";
import { ENGINE_FEATURES } from "../model/engine";
import type { PodRecord } from "../model/record";
import type { Store } from "../model/store";
import { NodePolicies } from "../network-policy/node-policies";
import { NodeServices } from "../services/node-services";
import { Scope } from "../sources/scope";
import { NodePressure } from "../stats/node-pressure";
import { readIdentity } from "../store/identity";
import { PodRecords } from "../store/pod-records";
import { claimNamesIn } from "../volumes/claims";
import { StatePaths } from "../volumes/state-paths";
import { dnsSettingsOf, nodeNameServer } from "./name-server";
import { labelsOf, nodeFrontDoor, nodePolicyHost, nodeProxy } from "./node-settings";
import { loadObjects } from "./objects";
import { type EngineFlags, engineOf, engineSeemsLocal } from "./runtime";
import type { NodeOptions } from "./start-node";
import { systemPartsOf } from "./system-parts";

export type StoredNodeOptions = Pick<NodeOptions, "stateDir" | "nodeName" | "policy"> &
  EngineFlags &
  Partial<Pick<NodeOptions, "labels" | "dns" | "proxy" | "frontDoor">>;

/**
 * readStoredNode loads the same parts as an agent does, for `status` and dry runs with no agent. Its scope is empty, so
 * no controller stores anything or sets a timer. `current` replaces the stored records with ones that the engine has confirmed.
 */
export function readStoredNode(store: Store, options: StoredNodeOptions, current?: PodRecord[]): PlanningNode {
  const { stateDir, proxy: flags = {} } = options;
  const { nodeName, owner } = readIdentity(store, stateDir, options.nodeName);
  const engine = engineOf(options, store);
  const localEngine = engineSeemsLocal(engine);
  // No engine is asked, so a containerd is taken to have every feature.
  const policy = { ...options.policy, engineFeatures: engine.cri && ENGINE_FEATURES };
  const architecture =
    store.setting("labels")?.["kubernetes.io/arch"] ?? (process.arch === "x64" ? "amd64" : process.arch);
  const labels = labelsOf({ agentRunning: false, nodeName, architecture, flags: options.labels, store });
  const proxy = nodeProxy({ agentRunning: false, owner, flags, localEngine, store, clock, needsEngine: false });
  const frontDoor = nodeFrontDoor({
    agentRunning: false,
    flags: options.frontDoor,
    store,
    proxy,
    sharesFiles: localEngine,
  });
  const dns = dnsSettingsOf(false, options.dns, store);
  const objects = loadObjects({
    systemParts: systemPartsOf({ frontDoor }),
    nameServer: nodeNameServer({ dns, stateDir, proxy, sharesFiles: localEngine, needsEngine: false }),
    stateDir,
    store,
    clock,
    logger,
    traits: { name: nodeName, labels },
    scope: new Scope(false),
    follows: () => false,
    records: new PodRecords(store, logger, current),
    orphans: [],
    seen: () => true,
  });
  const services = new NodeServices({ ...objects, proxy, store, clock, logger });
  // Only the engine knows the size of another machine.
  const size = localEngine ? {} : { cpuMillis: Number.POSITIVE_INFINITY, memoryBytes: Number.POSITIVE_INFINITY };
  return {
    ...objects,
    policy,
    clock,
    localEngine,
    claimData: { list: (namespace) => claimNamesIn(new StatePaths(stateDir), namespace) },
    services,
    routes: new NodeRoutes({ ...objects, frontDoor, services, store, stateDir, clock, logger }),
    policies: new NodePolicies({ ...objects, policyHost: nodePolicyHost(proxy, clock), store, clock, logger }),
    capacity: () => ({
      ...new NodePressure(() => readGauges(stateDir, undefined), policy, clock).shortages(),
      allocatable: allocatableOf({ ...nodeFacts(nodeName, stateDir), ...size }, policy),
      engineFeatures: policy.engineFeatures,
      labels,
      // No engine is asked, so it is taken to have CDI. The devices of another machine are not known.
      devices: localEngine ? readDevices({ local: true }) : undefined,
    }),
    orphans: () => [],
  };
}

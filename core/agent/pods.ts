import { allocatableOf } from "../admission/admit";
import type { NodeObjects } from "../control/node-objects";
import type { ClusterLink } from "../model/cluster";
import { PodManager } from "../pods/manager";
import type { WorkerDeps } from "../pods/worker-context";
import { ProbeManager } from "../probes/manager";
import { ProbeResults } from "../probes/results";
import type { Scope } from "../sources/scope";
import { DiskMeter } from "../stats/disk-meter";
import type { Metrics } from "../stats/metrics";
import { readFailureDetails } from "../workloads/failure-details";
import type { NodeMonitor } from "./monitor";
import type { AgentOptions } from "./options";

interface PodParts extends NodeObjects, Pick<WorkerDeps, "recordEvent" | "services" | "policies" | "names"> {
  scope: Scope;
  monitor: NodeMonitor;
  metrics: Metrics;
  cluster?: ClusterLink;
}

/** createPods makes the pod manager, the probes and the disk meter, and connects all that wakes a pod's worker. */
export function createPods(options: AgentOptions, parts: PodParts) {
  const { node, policy, clock, logger, store, runtime, setup } = options;
  const { records, workloads, services, monitor, metrics, cluster, recordEvent } = parts;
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
    ...monitor.pressure.shortages(),
    allocatable: allocatableOf(node, policy),
    engineFeatures: policy.engineFeatures,
    labels: cluster ? cluster.labels() : options.labels,
    extended: cluster?.extendedResources(),
    devices: options.devices?.read(),
  });
  const pods = new PodManager(
    { ...options, ...parts, probes, probeResults },
    { ...parts, clusterObjects: cluster?.objects, capacity },
  );
  const disks = new DiskMeter({
    records,
    runtime,
    volumeUsage: (record) => setup.volumeUsage({ pod: record.pod, node, objects: pods.objectsOf(record) }),
    clock,
    logger,
  });

  for (const wakes of [monitor.containerChanges, probeResults.changes, services.drained])
    wakes.listen((uid) => pods.wake(uid));
  monitor.engineReturns.listen(() => pods.wakeAll());
  monitor.engineReturns.listen(() => services.checkRules());
  monitor.engineReturns.listen(() => void options.devices?.askEngine().then(() => pods.nodeChanged()));
  for (const cause of [monitor.changes, parts.policies.changes]) cause.listen(() => pods.nodeChanged());
  records.changes.listen(({ before, after }) => {
    if (before && !after) metrics.podRemoved(before.pod.metadata.uid);
  });
  workloads.failures.listen(async ({ key, failure }) => {
    const maskSecrets = (uid: string, text: string): string => pods.maskSecrets(uid, text);
    workloads.explain(key, failure, await readFailureDetails({ runtime, store, clock, maskSecrets }, failure));
  });
  return { pods, probes, probeResults, disks, capacity };
}

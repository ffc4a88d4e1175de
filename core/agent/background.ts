import { imagesOfRevisions } from "../apps/revisions";
import type { NodeObjects } from "../control/node-objects";
import { EvictionManager } from "../eviction/manager";
import type { ClusterLink } from "../model/cluster";
import type { Pod } from "../model/pod";
import { maintainEngine, runHousekeeping } from "../pods/housekeeping";
import { linkPodLogs } from "../pods/log-links";
import type { PodManager } from "../pods/manager";
import type { DiskMeter } from "../stats/disk-meter";
import { watchConditions } from "../stats/node-conditions";
import type { NodeMonitor } from "./monitor";
import type { AgentOptions, AgentParts } from "./options";

interface BackgroundParts extends NodeObjects, Pick<AgentParts, "recordEvent" | "nodeEvents" | "signal"> {
  cluster?: ClusterLink;
  monitor: NodeMonitor;
  pods: PodManager;
  disks: DiskMeter;
}

/** startBackground starts the loops that only `podwright run` has. */
export function startBackground(options: AgentOptions, parts: BackgroundParts): void {
  const { clock, logger, loops, policy, runtime, setup } = options;
  const { catalog, desired, records, monitor, pods, disks, recordEvent, signal } = parts;
  const podsHere = (): Pod[] => [...catalog.pods(), ...desired.all(), ...records.all()].map(({ pod }) => pod);
  const imageNeeds = { pods: podsHere, spared: () => imagesOfRevisions(catalog) };
  const pruneHistory = (): void => options.history?.prune(catalog.apps.keys());
  const evict = pods.evict.bind(pods);
  const evictions = new EvictionManager({
    records,
    pressure: monitor.pressure,
    disks,
    runtime,
    evict,
    // A failure must not hold up the eviction. The collector's own rounds report it.
    reclaimImages: () => options.imageCollector?.reclaim(imageNeeds, signal).catch(() => {}),
    recordEvent,
    clock,
  });
  evictions.nodeEvents.listen((note) => parts.nodeEvents.notify(note));

  loops.keep("does the housekeeping", signal, () =>
    runHousekeeping({ clock, logger, runtime, setup, records, pruneHistory }, pods, signal),
  );
  loops.keep("collects images", signal, async () => options.imageCollector?.run(imageNeeds, signal));
  loops.keep("checks the node's conditions", signal, () =>
    watchConditions({
      problems: () => monitor.problems(),
      devices: parts.cluster && options.devices,
      clock,
      logger,
      signal,
      onChange: () => monitor.changes.notify(),
    }),
  );
  if (runtime.maintain) loops.keep("rotates logs", signal, () => maintainEngine(options, signal));
  loops.keep("enforces storage limits", signal, () => evictions.enforceLimits(signal));
  if (policy.eviction) loops.keep("evicts under pressure", signal, () => evictions.relievePressure(signal));
  if (options.podLogs) linkPodLogs({ ...options.podLogs, records, runtime, clock, logger, signal });
}

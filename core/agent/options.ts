import type { NameServerSetup } from "../dns/setup";
import type { ImageCollector } from "../images/collector";
import type { Loops } from "../lib/loops";
import type { Notifier } from "../lib/notifier";
import type { ClusterLink, NodeStatusReport } from "../model/cluster";
import type { EventNote } from "../model/event";
import type { Gauges } from "../model/eviction";
import type { Pod } from "../model/pod";
import type { FrontDoorSetup } from "../model/route";
import type { Store } from "../model/store";
import type { SystemContainer } from "../model/system-container";
import type { PolicyHost } from "../network-policy/policy-firewall";
import type { WorkerDeps } from "../pods/worker-context";
import type { ServiceProxy } from "../services/node-services";
import type { Catalog } from "../sources/catalog";
import type { Followed } from "../sources/sources";
import type { RecordEvent } from "../store/event-recorder";
import type { PodRecords } from "../store/pod-records";
import type { DeviceSource } from "./devices";

type Given = "clock" | "random" | "logger" | "policy" | "node" | "runtime" | "setup" | "images" | "history";

export interface AgentOptions extends Pick<WorkerDeps, Given> {
  /** True under `podwright run`. A `sync` with no agent starts the same parts, for only the pods that it names. */
  agentRunning: boolean;
  stateDir: string;
  store: Store;
  loops: Loops;
  readGauges(): Gauges;
  /** Without this, the node has no devices. */
  devices?: DeviceSource;
  /** Where containers' logs are linked, and the label by which the node knows its own links. */
  podLogs?: { podsDir: string; owner: string };
  /** What a nodeSelector is held against, unless a cluster has the Node. */
  labels: Record<string, string>;
  followed?: Followed;
  systemContainers?(): SystemContainer[];
  /** Without a proxy, Services are only names. */
  proxy?: ServiceProxy;
  /** Without it, routes are only stored. */
  frontDoor?: FrontDoorSetup;
  /** Without this, the pods that a NetworkPolicy isolates are held back. */
  policyHost?: PolicyHost;
  /** The node runs these for itself, while its objects need them. */
  systemParts?: Catalog["systemParts"];
  /** Without it, Services' names are only in the pods' hosts files. */
  nameServer?: NameServerSetup;
  imageCollector?: ImageCollector;
  /** The node is a lone one unless this returns a link. */
  joinCluster?(parts: AgentParts): ClusterLink | undefined;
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

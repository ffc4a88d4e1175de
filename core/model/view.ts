import type { Duplex } from "node:stream";
import { type FailureCode, failureCodeOf, messageOf } from "../lib/errors";
import type { ContainerFiles } from "./container-files";
import type { ContainerID } from "./container-id";
import type { RuntimeInfo, RuntimeVersion } from "./engine";
import type { PodEvent } from "./event";
import type { History, HistoryReader } from "./history";
import type { Inventory } from "./inventory";
import type { LogOptions } from "./log-options";
import type { Diagnostic, ObjectRef, Source } from "./manifest";
import type { PolicyObjects } from "./network-policy";
import type { NodeFacts, ResourceList } from "./node";
import type { ObjectName, Pod, PodStatus, Probe } from "./pod";
import type { Policy } from "./policy";
import type { ProbeOutcome, ProbeState } from "./probe";
import type { ReachReport, ReachRequest } from "./reach";
import type { RouteView } from "./route";
import type { ContainerUsage, ExecRequest, ProcessSession, PullProgress, StreamRequest } from "./runtime";
import type { OpenPort } from "./service";
import type { SystemContainer } from "./system-container";
import type { WorkloadStatus } from "./workload";

/** A pod, and what podwright knows about it beyond the Kubernetes object. */
export interface PodView {
  /** With its defaults filled in, as an API server would return it. */
  pod: Pod & { status: PodStatus };
  source: Source;
  /** Every container has ended for good. */
  stopped: boolean;
  /** Its volumes or variables cannot be set up. */
  setupBlocked?: boolean;
  /** While it runs. */
  sandbox?: ContainerID;
  /** Of the probes that run now. Empty with no agent. */
  probes: ProbeState[];
  /** By container: when the next pull, creation or restart is due. */
  retryAt: Record<string, number>;
  /** `pullErrors` says, by container, why the last pull of its image failed. */
  pullErrors?: Record<string, string>;
  /** What puts its data at risk, though it runs well. */
  warnings?: string[];
  /** By image: pulls under way. */
  pulls: Record<string, PullProgress>;
  /** Why the agent cannot look at its containers or act on them. Its status may be out of date. */
  syncProblem?: string;
  /** Of a waiting edit: the pods whose edits make room for it. They take their places together. */
  jointEdits?: string[];
  /** An edited version that has not taken over the name yet. */
  successor?: PodView;
  lingering?: Lingering;
  /** This is the number of a Job's try, from the second on. */
  tryNumber?: number;
  /** These failed tries of a Job had this name before, and their logs are kept. The oldest comes first. */
  earlierTries?: EarlierTry[];
}

export interface EarlierTry {
  number: number;
  status: PodStatus;
}

/** Lingering says why a pod runs on although its manifest is gone: a Service has no available pod to replace it. */
export interface Lingering {
  service: string;
  /** The old pod goes when a pod of one of these workloads or Pods is available. */
  awaits: ObjectRef[];
  successorUids: string[];
}

export interface ServiceAddress {
  ip: string;
  /** It is absent for an address from an EndpointSlice or an Endpoints object. */
  pod?: string;
}

export interface ServiceView extends ObjectName {
  /** Such as `80/TCP`. */
  ports: string[];
  ready: ServiceAddress[];
  notReady: ServiceAddress[];
  type: string;
  /** `None` for a headless Service. Absent while it has no address. */
  clusterIP?: string;
  selector: Record<string, string>;
  portMappings: { name?: string; port: number; protocol: string; targetPort: number | string; nodePort?: number }[];
  openPorts: OpenPort[];
  /** What it cannot have, and why connections find no pod. */
  problems: string[];
  /** Why it is only a name for its pods, if it should have an address. */
  namesOnly?: string;
}

export interface WorkloadView extends ObjectName, WorkloadStatus {
  kind: string;
  labels?: Record<string, string>;
  source: Source;
  app?: string;
  /** Changes with its pods' template. */
  revision?: string;
}

/** A pod that would differ if it were restarted. */
export interface StalePod extends ObjectName {
  uid: string;
  reasons: string[];
  /** The image that the name now stands for does not work in the pod `failsIn`. This pod `runs` the one with this ID. */
  failing?: { image: string; runs: string; failsIn: string };
}

export interface Snapshot {
  /** False when nothing restarts or probes the pods. */
  agentRunning: boolean;
  /** Why the engine cannot be reached, if so. The pods are then as last seen. */
  engineError?: string;
  engineErrorCode?: FailureCode;
  /** The firewall's rules or the proxy's routes are still catching up with these pods. */
  late?: true;
  /** One for each name, sorted by namespace and name. */
  pods: PodView[];
  services: ServiceView[];
  /** It is absent on a node with no route. */
  routes?: RouteView[];
  /** Manifests and sources that failed to load or that clash, and warnings. */
  problems: Diagnostic[];
  workloads: WorkloadView[];
}

export interface SourceView {
  location: string;
  /** `idle`: it has pods here, but no agent follows it now. */
  state: "following" | "failing" | "synced" | "idle";
  pods: number;
  error?: string;
}

export interface NodeCondition {
  type: string;
  status: "True" | "False";
  reason: string;
  message: string;
}

/** Why the engine cannot be used. */
export interface EngineOutage {
  error: string;
  code?: FailureCode;
}

export function engineOutage(cause: unknown): EngineOutage {
  const code = failureCodeOf(cause);
  return { error: messageOf(cause), ...(code && { code }) };
}

export interface NodeReport {
  node: NodeFacts;
  stateDir: string;
  agent?: { version: string; pid: number; startedAt: number };
  engine: { version: RuntimeVersion; info: RuntimeInfo } | EngineOutage;
  sources: SourceView[];
  /** What a running agent leaves out of the files and URLs that it follows. */
  skipped?: Diagnostic[];
  conditions: NodeCondition[];
  capacity: ResourceList;
  allocatable: ResourceList;
  reserved: Policy["reserved"];
  /** By the pods that have been admitted and have not stopped. */
  requested: Omit<ResourceList, "storageBytes">;
  /** The node counts devices of these extended resources. */
  devices?: { resource: string; capacity: number; requested: number }[];
  systemContainers: SystemContainer[];
  /** Of a node that has joined a cluster. */
  cluster?: {
    server: string;
    /** The API server cannot be used now, for this reason. */
    error?: string;
    /** Each says what keeps that certificate from being issued, renewed or stored. */
    certificates?: { client?: string; serving?: string };
  };
  podCount: number;
}

export interface ContainerRef extends ObjectName {
  container: string;
}

/** Finds a pod as it is now, or rejects with a `not-found` Failure that lists the near names. */
export type PodLocator = (name: ObjectName) => Promise<PodView>;

export interface ProbeOnceResult {
  outcome: ProbeOutcome;
  /** The likely mistake behind a failure, in plain words. */
  hint?: string;
}

/**
 * The one way that commands and HTTP routes look at a node: directly, or through a running agent. Names are exact; an
 * unknown pod or container rejects with a `not-found` Failure.
 */
export interface NodeView {
  snapshot(): Promise<Snapshot>;
  /** Returns one pod without the cost of a whole snapshot, or undefined if no pod has that name. */
  pod(name: ObjectName): Promise<PodView | undefined>;
  /** The present snapshot, then another after each change. */
  watch(signal: AbortSignal): AsyncIterable<Snapshot>;
  /** Oldest first, of one pod or of all. */
  events(podUid?: string): Promise<PodEvent[]>;
  /** Returns the pods that have gone, and what happened to the apps' revisions. It needs no engine. */
  history(): Promise<History>;
  report(): Promise<NodeReport>;
  stale(): Promise<StalePod[]>;
  /** Lists the apps and their objects. It needs no engine. */
  inventory(): Promise<Inventory>;
  logs(target: ContainerRef, options: LogOptions, signal: AbortSignal): Promise<AsyncIterable<Uint8Array>>;
  exec(target: ContainerRef, request: ExecRequest): Promise<ProcessSession>;
  attach(target: ContainerRef, request: StreamRequest): Promise<ProcessSession>;
  /** Connects to a port of whichever pod has this name now. Half-close works. */
  connect(pod: ObjectName, port: number, signal: AbortSignal): Promise<Duplex>;
  files(target: ContainerRef): ContainerFiles;
  /** One reading of each container that still runs, by its ID as a status has it. */
  usage(ids: ContainerID[]): Promise<Record<string, ContainerUsage>>;
  /** Runs a probe once. It counts toward no threshold. */
  probe(target: ContainerRef, probe: Probe): Promise<ProbeOnceResult>;
  /** Looks a name up and connects to it from inside a pod, and says which NetworkPolicies allow or block that. */
  reach(pod: ObjectName, request: ReachRequest): Promise<ReachReport>;
}

/** Where a local view gets its pods from: a running agent's memory, or the store and the engine. */
export interface NodeState extends Pick<NodeView, "snapshot" | "pod" | "watch" | "events" | "stale" | "inventory"> {
  /** Hides a pod's Secret values in a text. */
  maskSecrets(pod: Pod, text: string): string;
  past?: HistoryReader;
  policyObjects(): Promise<PolicyObjects>;
  describe(): Promise<Omit<NodeReport, "engine" | "podCount">>;
}

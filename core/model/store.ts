import type { App, AppUpdate, RevisionContents } from "./app";
import type { CertificatesState } from "./certificates";
import type { DnsSettings } from "./dns";
import type { CriSettings } from "./engine";
import type { PodEvent } from "./event";
import type { Binding, Declaration, Diagnostic, Source } from "./manifest";
import type { CniFolders } from "./node";
import type { Policy } from "./policy";
import type { PodRecord, Reported } from "./record";
import type { FrontDoorSettings } from "./route";
import type { ProxySettings, ServicesState } from "./service";
import type { WorkloadState } from "./workload";

/** The last good content of one file, URL or sync. */
export interface StoredManifest {
  /** The row of the kind `retained` is no manifest. It holds removed objects that old pods still use. */
  source: Source | { kind: "retained"; origin: string };
  declarations: Declaration[];
  /** The objects for which this manifest is the one in force, should another define them too. */
  owns: string[];
  /** By `objectKey`: how the names of a workload's pods begin, where that is not the workload's own name. */
  podPrefixes?: Record<string, string>;
}

export interface NodeIdentity {
  nodeName: string;
  /** The label value that marks this node's containers. */
  owner: string;
}

/** Where the state folder was when it was last used. */
export interface Home {
  path: string;
  /** The identity of its `pods` folder. Containers that mount from there keep that from being given to another. */
  podFiles?: string;
  engine: string;
}

/** An image that podwright brought to the engine, and so may remove. */
export interface PulledImage {
  id: string;
  /** The names that it was pulled under. */
  references: string[];
  lastUsedAt: number;
}

/** A pull with a pod's own login has begun, and the image that it brings has not been restricted yet. */
export interface LoginPull {
  reference: string;
  /** The reference stood for the image with this ID before the pull. */
  earlierID?: string;
}

export interface ImageAccessState {
  /**
   * These images were pulled with a pod's own login. By ID and then by repository, each has the keyed digests of the
   * logins that the registry accepted. `*` means that it also serves the image to the node itself.
   */
  restricted: Record<string, Record<string, string[]>>;
  pulls: LoginPull[];
}

/** The folder that a followed path was last read from. */
export interface FollowedFolder {
  identity: string;
  /** The nearest at or above it. */
  mountPoint?: string;
  /** Those below it that manifests were read from. */
  mountsBelow?: string[];
}

export interface Settings {
  identity: NodeIdentity;
  home: Home;
  /** The Docker context that last led to the engine. */
  dockerContext: string;
  /** A node that has this is on containerd. */
  cri: CriSettings;
  /** podwright has taken over from the kubelet's run that has this mark. */
  kubeletRunMark: string;
  /** The kubelet had made these static pods, by full name. `manifestUid` is podwright's own UID for the same manifest. */
  adoptedPods: Record<string, { uid: string; since: number; reported?: Reported; manifestUid?: string }>;
  /** The node has had devices of these extended resources. */
  deviceResources: string[];
  /** As the last agent had them, for `status` when none runs. */
  policy: Policy;
  problems: Diagnostic[];
  /** The node's labels as the last agent had them, for a `sync` or `status` with no agent. */
  labels: Record<string, string>;
  /** Followed files that were last changed before this time were read by a release that rendered nothing. */
  rendersSince: number;
  /** By followed path. */
  followedFolders: Record<string, FollowedFolder>;
  /** As it was last chosen, for a `sync` with no agent. With no `cni`, it is the engine's bridge. */
  network: { cni?: CniFolders };
  /** Ends the names of manifest pods: `-NODE` in a cluster, else nothing. */
  nameSuffix: string;
  pulledImages: PulledImage[];
  imageAccess: ImageAccessState;
  /** As they were last chosen, for a `sync` with no agent. */
  proxy: ProxySettings;
  dns: DnsSettings;
  services: ServicesState;
  certificates: CertificatesState;
  /** As they were last chosen, for a `sync` with no agent. */
  frontDoor: Partial<FrontDoorSettings>;
  /** It is false on a node that an earlier release made, which skipped routes, until its user turns the front door on. */
  mayServeRoutes: boolean;
  knownGateways: string[];
  /** The proxy has dropped these routers, for these reasons. */
  droppedRouters: Record<string, string>;
  /** The firewall may have rules for NetworkPolicies. */
  policyRules: boolean;
  /** By the claim's full name. */
  volumeBindings: Record<string, Binding>;
  /** These claims' own folders are never deleted. Each value names a PersistentVolume whose path overlapped one. */
  foldersOfVolumes: Record<string, string>;
}

/** What a node keeps across restarts. Each call is atomic. */
export interface Store {
  setting<Name extends keyof Settings>(name: Name): Settings[Name] | undefined;
  putSetting<Name extends keyof Settings>(name: Name, value: Settings[Name]): void;

  records(): PodRecord[];
  putRecord(record: PodRecord): void;
  /** Its events go too. */
  deleteRecord(podUid: string): void;

  manifests(): StoredManifest[];
  updateManifests(put: StoredManifest[], drop: StoredManifest["source"][], apps?: AppUpdate[]): void;

  apps(): App[];
  revision(app: string, number: number): RevisionContents | undefined;

  /** By `objectKey`. */
  workloadStates(): Map<string, WorkloadState>;
  /** All or none. */
  putWorkloadStates(states: [key: string, state: WorkloadState | undefined][]): void;

  /** What an API server last said of something that a pod needs. It is sealed: it may be a Secret or a token. */
  cachedObject(key: string): unknown;
  cachedObjectKeys(): string[];
  putCachedObject(key: string, value: unknown): void;
  dropCachedObject(key: string): void;

  /** Encrypts a value under the key that seals Secrets. */
  seal(value: unknown): string;
  /** Returns undefined if the key that sealed the text is gone. */
  unseal(sealed: string): unknown;

  /** `KEY.DIGEST`, under the key that seals Secrets, so no guess can be tried against it. Nothing while there is no key. */
  keyedDigest(text: string): string | undefined;

  /** Oldest first. */
  events(podUid?: string): PodEvent[];
  /** Adds to the count of an equal event. Only a pod's latest events are kept. */
  addEvent(event: PodEvent): void;

  close(): void;
}

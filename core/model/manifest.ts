import type * as core from "kubernetes-types/core/v1";
import type * as discovery from "kubernetes-types/discovery/v1";
import type { CertManagerObject } from "./cert-manager";
import type { ImagesByName } from "./exact-image";
import type { Namespace, NetworkPolicy } from "./network-policy";
import type { Metadata, ObjectName, Pod } from "./pod";
import type { Rendered } from "./rendering";
import type { RoutingObject } from "./route-objects";
import type { Share } from "./share";
import type { Workload } from "./workload";

export type ConfigMap = core.ConfigMap & { kind: "ConfigMap"; metadata: Metadata };
/** `stringData` is already folded into `data`, in base64. */
export type Secret = Omit<core.Secret, "stringData"> & { kind: "Secret"; metadata: Metadata };
export type Claim = core.PersistentVolumeClaim & { kind: "PersistentVolumeClaim"; metadata: Metadata };
/** It is in no namespace, so its `namespace` is empty. */
export type PersistentVolume = core.PersistentVolume & { kind: "PersistentVolume"; metadata: Metadata };
export type Service = core.Service & { kind: "Service"; metadata: Metadata };
export type Endpoints = core.Endpoints & { kind: "Endpoints"; metadata: Metadata };
export type EndpointSlice = discovery.EndpointSlice & { kind: "EndpointSlice"; metadata: Metadata };

/** The kinds that a node acts on. */
export type NodeObject =
  | Pod
  | ConfigMap
  | Secret
  | Claim
  | PersistentVolume
  | Service
  | Endpoints
  | EndpointSlice
  | Workload
  | Namespace
  | NetworkPolicy
  | RoutingObject
  | CertManagerObject;

/** An object's identity. Objects of different kinds may share a name. */
export interface ObjectRef extends ObjectName {
  kind: string;
}

/** One object as the user wrote it, with its place in its file. */
export interface Declaration extends ObjectRef {
  line: number;
  /** Absent when only the name is known, as for `sync --delete pod/NAME` or a Secret whose key is lost. */
  object?: NodeObject;
  /** Set when its pods need something that podwright cannot give. They are not started. */
  refusal?: Diagnostic;
  /** The object belongs to this app. It is absent until the object is stored, and in what formats 1 and 2 stored. */
  app?: string;
  /** The object is part of this Helm release. */
  release?: string;
  hook?: HelmHook;
  rendered?: Rendered;
  /** A NetworkPolicy's peers are on these lines. The keys come from `peerPath`. */
  peerLines?: Record<string, number>;
  /** In an export, these workloads of its namespace made the object: its controller, and then the one above that. */
  madeBy?: { kind: string; name: string }[];
  /** A hook gets a new number each time that it is to run. The number goes into its pods, and so into their UIDs. */
  run?: number;
  /** A rollback has chosen these images in place of what their names stand for now. */
  pinnedImages?: ImagesByName;
  /** This store format kept only a workload's pods. The template was rebuilt from them, and other fields are missing. */
  recoveredFrom?: 1 | 2;
}

export interface HelmHook {
  /** These are its events for installs and upgrades, such as `pre-install`. */
  events: string[];
  weight: number;
}

/** Something to tell the user about a place in a manifest. It never quotes a Secret's values. */
export interface Diagnostic {
  /** A file, a URL or `stdin`. */
  origin: string;
  line?: number;
  /** Such as `spec.containers[0].image`. */
  field?: string;
  message: string;
  /** Marks a problem of the node where nothing failed to load, but the user should look. */
  severity?: "warning";
  /** The object that is skipped here is one that its app may not work without. */
  obstacle?: Obstacle;
}

/** An Obstacle is one line of the list with which a dry run ends. */
export interface Obstacle {
  text: string;
  /** It is no obstacle if the node has this Secret. */
  unlessSecret?: ObjectName;
}

/** A YAML or JSON file that is plainly not a manifest. */
export type OtherFile = "compose" | "chart" | "kustomization" | "unrelated";

/** Choices is what a rendering leaves for the node to settle, since only the node knows what it has. */
export interface Choices {
  /** By `RenderedChart.release`: what the chart gives for an upgrade, where that differs from an install. */
  upgrades?: Record<string, Pick<Manifest, "declarations" | "errors">>;
  /** These objects of `Rendered.by` were skipped. What they gave earlier stays as it is. */
  kept?: string[];
}

export interface Manifest extends Choices {
  declarations: Declaration[];
  /** Harmless: fields with no meaning on one node, skipped kinds. */
  notes: Diagnostic[];
  /** A file with an error has no declarations: it counts whole or not at all. */
  errors: Diagnostic[];
  /** The notes that are about a whole object that is skipped. */
  skipped?: Diagnostic[];
  /** The names of the Helm hooks that are skipped. They have no object. */
  skippedHooks?: Declaration[];
  /** Set for a file that is no manifest. `errors` says so too, but a reader of a folder may skip the file instead. */
  other?: OtherFile;
}

/** How a pod reached this node: a followed file or URL, `podwright sync`, an API server, or podwright's own need. */
export type SourceKind = "file" | "http" | "sync" | "api" | "system";

export interface Source {
  kind: SourceKind;
  origin: string;
}

/** What a claim is bound to. Its data is never podwright's to delete. */
export type ClaimedVolume = ClaimedPath | Share;

/** A folder or file on this node that is bound to a claim. */
export interface ClaimedPath {
  source: "hostPath" | "local";
  path: string;
  /** Has the meaning of a hostPath volume's `type`. */
  type: string;
}

export interface Binding {
  /** The PersistentVolume's name. */
  volume: string;
  location: ClaimedVolume;
  /** The claim has moved on from these real paths, which volumes still name. They may hold its data. */
  earlierPaths?: string[];
  /** Another claim took the path while this one was away. This one gets it back when that has gone. */
  displaced?: true;
  /** The volume was gone while the claim was, or its name passed to another claim's path. That name leads nowhere now. */
  volumeGone?: true;
}

/** A Service with an address of its own. */
export interface LinkedService {
  name: string;
  ip: string;
  ports: Pick<core.ServicePort, "name" | "port" | "protocol">[];
}

/**
 * The objects that a pod may refer to. Undefined means that there is none: what a cluster has yet to say throws a
 * SetupError.
 */
export interface ObjectLookup {
  configMap(name: ObjectName): ConfigMap | undefined;
  secret(name: ObjectName): Secret | undefined;
  claim(name: ObjectName): Claim | undefined;
  /** Finds the volume of a claim in the pod's namespace. Undefined for a claim that has a folder of its own. */
  claimedVolume?(claim: string): ClaimedVolume | undefined;
  /** Lists the Services for which the pod's containers get variables. */
  linkedServices?(): LinkedService[];
  // Only a cluster has these.
  token?(projection: core.ServiceAccountTokenProjection): string;
  /** Gives the handler of the pod's RuntimeClass, if it has one. */
  runtimeHandler?(): string | undefined;
}

/** Returns the file and line of a declaration that is stored under `origin`. A rendered one has a file of its own. */
export function whereIs(origin: string, { line, rendered }: Declaration): { origin: string; line: number } {
  return { origin: rendered?.file ?? origin, line };
}

/** `web.yaml:7: spec.containers[0].image: is required`. */
export function formatDiagnostic({ origin, line, field, message }: Diagnostic): string {
  return [line === undefined ? origin : `${origin}:${line}`, field, message].filter(Boolean).join(": ");
}

/** Tells whether podwright has declared an object or a pod for itself. */
export function isSystem({ source }: { source: Pick<Source, "kind"> }): boolean {
  return source.kind === "system";
}

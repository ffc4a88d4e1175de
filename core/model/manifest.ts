import type * as core from "kubernetes-types/core/v1";
import type { Metadata, ObjectName, Pod } from "./pod";
import type { Workload } from "./workload";

export type ConfigMap = core.ConfigMap & { kind: "ConfigMap"; metadata: Metadata };
/** `stringData` is already folded into `data`, in base64. */
export type Secret = Omit<core.Secret, "stringData"> & { kind: "Secret"; metadata: Metadata };
export type Claim = core.PersistentVolumeClaim & { kind: "PersistentVolumeClaim"; metadata: Metadata };
export type Service = core.Service & { kind: "Service"; metadata: Metadata };

/** The kinds that a node acts on. */
export type NodeObject = Pod | ConfigMap | Secret | Claim | Service | Workload;

/** One object as the user wrote it, and what it stands for: a Deployment stands for a workload and its pods. */
export interface Declaration extends ObjectName {
  kind: string;
  line: number;
  objects: NodeObject[];
  /** Set when its pods need something that podwright cannot give. They are not started. */
  refusal?: Diagnostic;
}

/** Something to tell the user about a place in a manifest. It never quotes a Secret's values. */
export interface Diagnostic {
  /** A file, a URL or `stdin`. */
  origin: string;
  line?: number;
  /** Such as `spec.containers[0].image`. */
  field?: string;
  message: string;
}

export interface Manifest {
  declarations: Declaration[];
  /** Harmless: fields with no meaning on one node, skipped kinds. */
  notes: Diagnostic[];
  /** With any of these there are no declarations: a file counts whole or not at all. */
  errors: Diagnostic[];
}

/** How a pod reached this node: a followed file or URL, `podwright sync`, or an API server. */
export type SourceKind = "file" | "http" | "sync" | "api";

export interface Source {
  kind: SourceKind;
  origin: string;
}

/** A folder or file on this node that a cluster has bound to a claim. Its data is never podwright's to delete. */
export interface ClaimedVolume {
  source: "hostPath" | "local";
  path: string;
  /** As of a hostPath volume. */
  type: string;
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
  // Only a cluster has these.
  claimedVolume?(claim: string): ClaimedVolume;
  token?(projection: core.ServiceAccountTokenProjection): string;
  linkedServices?(): LinkedService[];
}

/** `web.yaml:7: spec.containers[0].image: is required`. */
export function formatDiagnostic({ origin, line, field, message }: Diagnostic): string {
  return [line === undefined ? origin : `${origin}:${line}`, field, message].filter(Boolean).join(": ");
}

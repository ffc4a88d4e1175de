import { Failure } from "../lib/errors";
import type { Notifier } from "../lib/notifier";
import type { KeyPair } from "../lib/pem";
import type { ObjectLookup } from "./manifest";
import type { ObjectName, Pod } from "./pod";
import type { WaitingReason } from "./pod-setup";
import type { ImageSummary } from "./runtime";
import type { NodeReport } from "./view";

/** ApiError means that the API server answered with an error status. */
export class ApiError extends Failure {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(status === 404 ? "not-found" : "failed", message);
  }
}

export function isApiError(error: unknown, ...statuses: number[]): error is ApiError {
  return error instanceof ApiError && statuses.includes(error.status);
}

export interface ApiCall {
  method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  /** The path looks like `/api/v1/nodes/edge`. */
  path: string;
  query?: Record<string, string>;
  body?: unknown;
  /** A PATCH is `strategic` unless this says otherwise. */
  patchType?: "strategic" | "merge" | "json";
  signal?: AbortSignal;
}

export interface ApiFollower<T> {
  /** The path names a collection, such as `/api/v1/pods`. */
  path: string;
  fieldSelector?: string;
  signal: AbortSignal;
  /** onList gets the complete list, at first and after each relist. */
  onList(items: T[]): void;
  onEvent(type: "ADDED" | "MODIFIED" | "DELETED", item: T): void;
  /** onError reports a failed list or watch, which is then retried with back-off. */
  onError(error: unknown): void;
}

export interface KubeClient {
  /** The API server's address, for messages. */
  readonly server: string;
  /**
   * request makes one attempt, with a deadline. It rejects with an ApiError, or with another Failure if no answer came.
   */
  request<T>(call: ApiCall): Promise<T>;
  /** Lists, then watches, resuming and relisting as needed. Resolves when the signal aborts. */
  follow<T>(follower: ApiFollower<T>): Promise<void>;
}

/** BoundPods is the last known set of pods that the API server has bound to this node, mirror pods included. */
export interface BoundPods {
  /** `seen` is false until the first list has come. Until then, a pod that is absent here may well exist. */
  readonly seen: boolean;
  readonly changes: Notifier<ObjectName>;
  get(name: ObjectName): Pod | undefined;
  all(): Pod[];
}

/** This annotation of a mirror pod holds the UID of the manifest pod that it mirrors. */
export const MIRROR_ANNOTATION = "kubernetes.io/config.mirror";
/** A mirror pod says here when its agent first saw the manifest. */
export const SEEN_ANNOTATION = "kubernetes.io/config.seen";

export function isMirror({ metadata }: Pod): boolean {
  return metadata.annotations?.[MIRROR_ANNOTATION] !== undefined;
}

/**
 * ClusterObjects caches the Secrets, ConfigMaps, volumes, tokens and Services that API pods use, so that they are
 * available while the API server is unreachable.
 */
export interface ClusterObjects {
  /** `changes` gives the UID of each pod whose objects have changed. */
  readonly changes: Notifier<string>;
  /** track keeps a pod's objects up to date from now on. Calling it again is harmless. */
  track(pod: Pod): void;
  untrack(podUid: string): void;
  /**
   * loaded resolves once a tracked pod's objects have first been fetched. If that is slow, it resolves with the reason.
   */
  loaded(pod: Pod): Promise<WaitingReason | undefined>;
  lookupFor(pod: Pod): ObjectLookup;
}

/** NodeStatusReport holds the facts that a Node's status is built from. */
export type NodeStatusReport = Pick<NodeReport, "capacity" | "allocatable" | "devices" | "conditions" | "engine"> & {
  /** The list is absent when the engine does not give it. */
  images?: ImageSummary[];
};

/** ClusterLink is what the rest of an agent needs from the cluster that it has joined. */
export interface ClusterLink {
  bound: BoundPods;
  objects: ClusterObjects;
  /** Names what a pod needs and podwright cannot give. */
  unsupported(pod: Pod): string | undefined;
  /** Returns the Node's labels, once they are known. */
  labels(): Record<string, string> | undefined;
  /** Returns the extended resources that an administrator has added to the Node's capacity. */
  extendedResources(): Record<string, string>;
  connection(): NonNullable<NodeReport["cluster"]>;
}

/** IssuedCertificate is the serving certificate that the node gets from its cluster. */
export interface IssuedCertificate {
  /** Returns nothing until the first one has been issued. */
  current(): KeyPair | undefined;
  changes: Notifier;
}

import { Failure } from "../lib/errors";
import type { Notifier } from "../lib/notifier";
import type { ObjectLookup } from "./manifest";
import type { ObjectName, Pod } from "./pod";
import type { WaitingReason } from "./pod-setup";
import type { ImageSummary } from "./runtime";
import type { NodeReport } from "./view";

/** The API server answered, and said no. */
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
  /** Such as `/api/v1/nodes/edge`. */
  path: string;
  query?: Record<string, string>;
  body?: unknown;
  /** Of a PATCH; `strategic` when absent. */
  patchType?: "strategic" | "merge" | "json";
  signal?: AbortSignal;
}

export interface ApiFollower<T> {
  /** Of a collection. */
  path: string;
  fieldSelector?: string;
  signal: AbortSignal;
  /** The whole truth, at first and after each relist. */
  onList(items: T[]): void;
  onEvent(type: "ADDED" | "MODIFIED" | "DELETED", item: T): void;
  /** Following goes on, with back-off. */
  onError(error: unknown): void;
}

export interface KubeClient {
  /** The API server's address, for messages. */
  readonly server: string;
  /** One try, under a deadline. Rejects with an ApiError, or with another Failure when no answer came. */
  request<T>(call: ApiCall): Promise<T>;
  /** Lists, then watches, resuming and relisting as needed. Resolves when the signal aborts. */
  follow<T>(follower: ApiFollower<T>): Promise<void>;
}

/** The pods that the API server has bound to this node, mirror pods included, as last heard. */
export interface BoundPods {
  /** False until the first list has come. Until then, a pod that is absent here may well exist. */
  readonly seen: boolean;
  readonly changes: Notifier<ObjectName>;
  get(name: ObjectName): Pod | undefined;
  all(): Pod[];
}

/** On a mirror pod: the UID of the manifest pod that it stands for. */
export const MIRROR_ANNOTATION = "kubernetes.io/config.mirror";

export function isMirror({ metadata }: Pod): boolean {
  return metadata.annotations?.[MIRROR_ANNOTATION] !== undefined;
}

/** The Secrets, ConfigMaps, volumes, tokens and Services that API pods use. They are kept for when the server is away. */
export interface ClusterObjects {
  /** The UID of a pod whose objects have changed. */
  readonly changes: Notifier<string>;
  /** Keeps a pod's objects up to date from now on. It may be repeated. */
  track(pod: Pod): void;
  untrack(podUid: string): void;
  /** Of a tracked pod. Resolves once the first answers are in, or soon with why they are not. */
  loaded(pod: Pod): Promise<WaitingReason | undefined>;
  lookupFor(pod: Pod): ObjectLookup;
}

/** What a Node's status is made from. */
export type NodeStatusReport = Pick<NodeReport, "capacity" | "allocatable" | "conditions" | "engine"> & {
  /** Absent when the engine does not say. */
  images?: ImageSummary[];
};

/** What the rest of an agent needs from the cluster that it has joined. */
export interface ClusterLink {
  bound: BoundPods;
  objects: ClusterObjects;
  /** Names what a pod needs and podwright cannot give. */
  unsupported(pod: Pod): string | undefined;
  /** The Node's labels, once they are known. */
  labels(): Record<string, string> | undefined;
  /** Those that an administrator has added to the Node's capacity. */
  extendedResources(): Record<string, string>;
  /** The API server, and why it cannot be used now. */
  connection(): { server: string; error?: string };
}

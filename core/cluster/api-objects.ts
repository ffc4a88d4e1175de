import type { ObjectMeta } from "kubernetes-types/meta/v1";
import { ApiError, isApiError, type KubeClient } from "../model/cluster";
import type { ObjectName, Pod } from "../model/pod";

/**
 * REPLACE_LIST is an item for a list in a strategic patch. It makes the other items replace the list, and not merge
 * into it.
 */
export const REPLACE_LIST = { $patch: "replace" };

/** nameFrom is the reverse of `fullName`. */
export function nameFrom(key: string): ObjectName {
  const [namespace = "", name = ""] = key.split("/");
  return { namespace, name };
}

export function podPath({ namespace, name }: ObjectName): string {
  return `/api/v1/namespaces/${namespace}/pods/${name}`;
}

/** The API server objects to the request itself, so that trying again at once would not help. */
export function isRejectedByApi(error: unknown): error is ApiError {
  return error instanceof ApiError && error.status >= 400 && error.status < 500 && !isApiError(error, 401, 408, 429);
}

/**
 * Compares two copies of an object by resourceVersion. The reply to a write often comes before earlier watch events.
 */
export function isNewer(copy: { metadata?: ObjectMeta }, other: { metadata?: ObjectMeta }): boolean {
  const [a, b] = [copy.metadata?.resourceVersion ?? "", other.metadata?.resourceVersion ?? ""];
  return copy.metadata?.uid === other.metadata?.uid && (a.length === b.length ? a > b : a.length > b.length);
}

/** Tells whether two values are equal apart from empty members, which the API server leaves out. */
export function sameOnTheWire(a: unknown, b: unknown): boolean {
  return Bun.deepEquals(withoutEmpties(a), withoutEmpties(b));
}

function withoutEmpties(value: unknown): unknown {
  if (typeof value !== "object" || value === null) return value || undefined;
  if (Array.isArray(value)) return value.length > 0 ? value.map(withoutEmpties) : undefined;
  return Object.fromEntries(Object.entries(value).map(([key, member]) => [key, withoutEmpties(member)]));
}

/** Deletes the pod with this UID at once. It also succeeds when the pod is gone, or another has its name. */
export async function removePod(client: KubeClient, { metadata }: Pod, signal: AbortSignal): Promise<void> {
  const body = { apiVersion: "v1", kind: "DeleteOptions", gracePeriodSeconds: 0, preconditions: { uid: metadata.uid } };
  try {
    await client.request({ method: "DELETE", path: podPath(metadata), body, signal });
  } catch (error) {
    if (!isApiError(error, 404, 409)) throw error;
  }
}

import { OWNER_LABEL } from "../../core/docker/containers/labels";
import { MINUTE } from "../../core/lib/clock";
import { Failure } from "../../core/lib/errors";

/** For the few calls that the tools need and the agent must never make, such as removing an image. */
export async function engineRequest(host: string, method: string, path: string, body?: Blob): Promise<Response> {
  const unix = host.startsWith("unix://") ? host.slice("unix://".length) : undefined;
  const origin = unix ? "http://localhost" : host.replace(/^tcp:/, "http:");
  const response = await fetch(origin + path, { method, body, unix, signal: AbortSignal.timeout(MINUTE) });
  if (response.ok || response.status === 404 || response.status === 409) return response;
  throw new Failure("failed", `the engine refused ${method} ${path}: ${await response.text()}`);
}

/** The IDs of the containers of every node whose name begins with the prefix. With none: of all containers. */
export async function listContainers(host: string, nodePrefix = ""): Promise<string[]> {
  const response = await engineRequest(host, "GET", "/containers/json?all=true");
  const containers = (await response.json()) as { Id: string; Labels: Record<string, string> | null }[];
  return containers.filter(({ Labels }) => (Labels?.[OWNER_LABEL] ?? "").startsWith(nodePrefix)).map(({ Id }) => Id);
}

export async function removeContainers(host: string, ids: string[]): Promise<void> {
  await Promise.all(ids.map((id) => engineRequest(host, "DELETE", `/containers/${id}?force=true&v=true`)));
}

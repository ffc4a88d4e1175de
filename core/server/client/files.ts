import type { ContainerFiles } from "../../model/container-files";
import type { ContainerRef } from "../../model/view";

interface AgentCalls {
  json<T>(route: string): Promise<T>;
  stream(route: string, signal: AbortSignal, upload?: AsyncIterable<Uint8Array>): Promise<AsyncIterable<Uint8Array>>;
}

/** A container's files, through the agent. */
export function filesClient(
  { json, stream }: AgentCalls,
  { namespace, name, container }: ContainerRef,
): ContainerFiles {
  const base = ["files", namespace, name, container].map(encodeURIComponent).join("/");
  const route = (call: keyof ContainerFiles, path: string): string =>
    `${base}/${call}?${new URLSearchParams({ path })}`;
  return {
    stat: (path) => json(route("stat", path)),
    owner: () => json(`${base}/owner`),
    read: (path, signal) => stream(route("read", path), signal),
    write: async (folder, archive, signal) =>
      void (await Array.fromAsync(await stream(route("write", folder), signal, archive))),
  };
}

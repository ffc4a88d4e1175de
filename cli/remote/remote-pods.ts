import { addAbortSignal } from "node:stream";
import { pipeline } from "node:stream/promises";
import type { ContainerFiles } from "../../core/model/container-files";
import type { ContainerRef } from "../../core/model/view";
import type { Connection } from "./connection";
import type { PodAccess } from "./roles";

/** remotePods reaches the server's pods for a command that stays on the client. `pod-calls.ts` is the other end. */
export async function remotePods(connection: Connection): Promise<PodAccess> {
  await connection.call("openNode", null);
  return {
    snapshot: () => connection.call("snapshot", null),
    pod: (name) => connection.call("pod", name),
    files: (target) => remoteFiles(connection, target),
    async connect(pod, port, signal) {
      const channel = connection.open("connect", { pod, port });
      const abandon = (): void => void channel.destroy();
      signal?.addEventListener("abort", abandon);
      await channel.reply.finally(() => signal?.removeEventListener("abort", abandon));
      return channel;
    },
  };
}

function remoteFiles(connection: Connection, target: ContainerRef): ContainerFiles {
  return {
    stat: (path) => connection.call("stat", { target, path }),
    owner: () => connection.call("owner", target),
    async read(path, signal) {
      const channel = addAbortSignal(signal, connection.open("read", { target, path }));
      await channel.reply;
      return channel;
    },
    async write(path, archive, signal) {
      const channel = addAbortSignal(signal, connection.open("write", { target, path }));
      // If either side fails, the channel is destroyed, and the reply has the error.
      pipeline(archive, channel).catch(() => {});
      await channel.reply.finally(() => channel.destroy());
    },
  };
}

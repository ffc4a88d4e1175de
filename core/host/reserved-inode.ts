import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { quietly } from "../lib/errors";
import { agentSocket, syncSocket } from "./state-folder";

interface Closable {
  close(): Promise<void>;
}

/** A socket needs an inode, and a pod can use up all the others. An empty file keeps one between starts. */
export async function withReservedInode(stateDir: string, listen: () => Promise<Closable>): Promise<Closable> {
  const path = join(stateDir, "socket.reserve");
  // The write fails while the socket has the last inode, which the socket gives back when it closes.
  const reserve = (): void => quietly(() => writeFileSync(path, ""));
  // The caller holds the work lock, so either socket is stale.
  for (const unused of [path, agentSocket(stateDir), syncSocket(stateDir)]) rmSync(unused, { force: true });
  const listener = await listen().finally(reserve);
  return {
    close() {
      // Closing removes the socket's file at once, so its inode is reserved without waiting for the connections.
      const closed = listener.close();
      reserve();
      return closed;
    },
  };
}

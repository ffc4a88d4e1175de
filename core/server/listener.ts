import type { Server } from "node:net";
import type { Duplex } from "node:stream";

export interface Listener {
  /** `close` stops listening, and ends every open stream. */
  close(): Promise<void>;
}

/** Tracks a server's sockets, because `closeAllConnections` misses upgraded ones. Call it before the server listens. */
export function listenerOf(server: Server): Listener {
  const sockets = new Set<Duplex>();
  server.on("connection", (socket) => {
    sockets.add(socket);
    socket.once("close", () => sockets.delete(socket));
  });
  return {
    async close() {
      const done = new Promise((resolve) => server.close(resolve));
      for (const socket of sockets) socket.destroy();
      await done;
    },
  };
}

import { Socket } from "node:net";
import type { Duplex } from "node:stream";

/**
 * Joins two connections, and resolves when both are closed. The end of one direction is passed on while the other
 * keeps flowing. When one side breaks, the other is reset, so that a cut reply does not look complete.
 */
export async function splice(a: Duplex, b: Duplex): Promise<void> {
  await Promise.all([carry(a, b), carry(b, a)]);
}

function carry(from: Duplex, to: Duplex): Promise<void> {
  return new Promise((resolve) => {
    const closed = (): void => {
      resolve();
      to.unpipe(from).resume();
      if (!from.readableEnded) reset(to);
      else if (to.writableFinished) to.destroy();
      // All that `from` sent has arrived, and is delivered before hanging up.
      else to.once("finish", () => to.destroy());
    };
    // A close follows every error.
    from.on("error", () => {});
    if (from.destroyed) closed();
    else from.once("close", closed).pipe(to);
  });
}

/** Closes a connection so that its peer sees an error, where the transport can say so. */
export function reset(connection: Duplex): void {
  if (connection.destroyed) return;
  if (connection instanceof Socket && connection.remotePort) connection.resetAndDestroy();
  else connection.destroy();
}

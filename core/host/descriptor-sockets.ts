import { closeSync } from "node:fs";
import { Socket } from "node:net";
import type { Socket as NativeSocket } from "bun";
import { type Exchange, type ExchangeEnd, runExchange } from "../lib/exchange";

/** Takes over a connected socket's descriptor. */
export function streamOnDescriptor(fd: number): Socket {
  return new Socket({ fd, readable: true, writable: true, allowHalfOpen: true }).setNoDelay(true);
}

/**
 * This is `exchangeOnStream` on Bun's own sockets, because setting up a stream costs more CPU than the rest of a probe.
 */
export async function exchangeOnDescriptor(
  fd: number,
  exchange: Exchange | undefined,
  signal: AbortSignal,
): Promise<ExchangeEnd> {
  if (!exchange) {
    closeSync(fd);
    return {};
  }
  let opened: Promise<NativeSocket> | undefined;
  let unsent = exchange.send;
  const send = (socket: NativeSocket): void => {
    if (unsent.length > 0) unsent = unsent.subarray(Math.max(0, socket.write(unsent)));
  };
  try {
    return await runExchange(exchange, signal, ({ data, end }) => {
      const ended = (_: NativeSocket, error?: Error): void => end(error);
      // Bun declares this form, and leaves it out of the overloads.
      opened = Bun.connect({
        fd,
        socket: { open: send, drain: send, data: (_, chunk) => data(chunk), close: ended, error: ended },
      } satisfies Bun.FdSocketOptions as unknown as Bun.TCPSocketConnectOptions);
      opened.catch(end);
    });
  } finally {
    (await opened)?.close();
  }
}

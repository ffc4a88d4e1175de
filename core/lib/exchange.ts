import type { Duplex } from "node:stream";

/** An Exchange is one request on a connection, and the reader of its reply. */
export interface Exchange {
  send: Buffer;
  /** Returns true when it has read enough. What it throws ends the exchange. */
  receive(chunk: Buffer): boolean;
}

/** `broken` is the error that ended the connection, if the peer did not close it cleanly. */
export interface ExchangeEnd {
  broken?: Error;
}

export interface ExchangeHandlers {
  data(chunk: Buffer): void;
  end(broken?: Error): void;
}

/** Runs an exchange on whatever `connect` wires up, until the reader has enough, the peer ends or the signal aborts. */
export function runExchange(
  { receive }: Exchange,
  signal: AbortSignal,
  connect: (handlers: ExchangeHandlers) => void,
): Promise<ExchangeEnd> {
  const { promise, resolve, reject } = Promise.withResolvers<ExchangeEnd>();
  const onAbort = (): void => reject(signal.reason);
  let reading = true;
  signal.addEventListener("abort", onAbort);
  if (signal.aborted) onAbort();
  connect({
    data(chunk) {
      if (!reading) return;
      try {
        reading = !receive(chunk);
        if (!reading) resolve({});
      } catch (error) {
        reading = false;
        reject(error);
      }
    },
    end: (broken) => resolve({ broken }),
  });
  return promise.finally(() => signal.removeEventListener("abort", onAbort));
}

/** Runs the exchange, if there is one, and then closes the stream. */
export async function exchangeOnStream(
  stream: Duplex,
  exchange: Exchange | undefined,
  signal: AbortSignal,
): Promise<ExchangeEnd> {
  try {
    if (!exchange) return {};
    return await runExchange(exchange, signal, ({ data, end }) => {
      stream.on("data", data).on("error", end).on("end", end);
      stream.on("close", () => end());
      stream.write(exchange.send);
    });
  } finally {
    stream.destroy();
  }
}

import {
  type ClientHttp2Session,
  type ClientHttp2Stream,
  connect,
  constants,
  type IncomingHttpHeaders,
} from "node:http2";
import { createConnection } from "node:net";
import { quietly } from "../../lib/errors";

/** These are the gRPC status codes that podwright tells apart. */
export const STATUS = {
  ok: 0,
  notFound: 5,
  alreadyExists: 6,
  failedPrecondition: 9,
  unimplemented: 12,
  unavailable: 14,
};

/** Each message follows a byte that says whether it is compressed, and four with its length. */
const PREFIX_BYTES = 5;

/** A `GrpcError` is the server's own answer. Any other error means that the connection failed. */
export class GrpcError extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

export interface GrpcCall {
  path: string;
  request: Uint8Array;
  headers: Record<string, string>;
  signal: AbortSignal;
  /** Replies are handed on as they come. containerd stalls when one of its streams is not read. */
  onReply(message: Uint8Array): void;
}

/** A `GrpcChannel` makes calls over one connection to a Unix socket, and connects again once that has closed. */
export class GrpcChannel {
  #session: ClientHttp2Session | undefined;
  #openCalls = 0;

  constructor(private readonly socketPath: string) {}

  /** Sends one message, and resolves when the server has ended the call with success. */
  call({ path, request, headers, signal, onReply }: GrpcCall): Promise<void> {
    if (signal.aborted) return Promise.reject(signal.reason);
    const { promise, resolve, reject } = Promise.withResolvers<void>();
    const session = this.#connected();
    const stream = session.request({
      ...headers,
      ":method": "POST",
      ":path": path,
      "content-type": "application/grpc",
      te: "trailers",
    });
    // An idle connection must not keep a command from ending.
    if (this.#openCalls++ === 0) session.ref();
    const cancel = (): void => {
      reject(signal.reason);
      stream.close(constants.NGHTTP2_CANCEL);
    };
    signal.addEventListener("abort", cancel);

    let outcome: GrpcError | undefined;
    // A call that fails at once has its status in the headers, and no trailers.
    const noteStatus = (fields: IncomingHttpHeaders): void => {
      outcome = statusIn(fields) ?? outcome;
    };
    stream.on("response", noteStatus).on("trailers", noteStatus);
    stream.on("error", (error) => outcome || reject(error.cause ?? error));
    stream.on("close", () => {
      if (outcome?.status === STATUS.ok) resolve();
      else reject(outcome ?? Object.assign(new Error("it closed the connection"), { code: "ECONNRESET" }));
    });
    readMessages(stream, onReply, reject);
    stream.end(framed(request));
    return promise.finally(() => {
      signal.removeEventListener("abort", cancel);
      if (--this.#openCalls === 0) this.#session?.unref();
    });
  }

  #connected(): ClientHttp2Session {
    if (this.#session && !this.#session.closed && !this.#session.destroyed) return this.#session;
    const session = connect("http://localhost", { createConnection: () => createConnection(this.socketPath) });
    // The session's streams get the error too.
    session.on("error", () => {});
    this.#session = session;
    return session;
  }
}

function statusIn(fields: IncomingHttpHeaders): GrpcError | undefined {
  if (fields["grpc-status"] === undefined) return undefined;
  const message = String(fields["grpc-message"] ?? "");
  return new GrpcError(Number(fields["grpc-status"]), quietly(() => decodeURIComponent(message)) ?? message);
}

function framed(message: Uint8Array): Buffer {
  const frame = Buffer.alloc(PREFIX_BYTES + message.length);
  frame.writeUInt32BE(message.length, 1);
  frame.set(message, PREFIX_BYTES);
  return frame;
}

function readMessages(
  stream: ClientHttp2Stream,
  onMessage: GrpcCall["onReply"],
  onError: (error: unknown) => void,
): void {
  let chunks: Buffer[] = [];
  let [held, needed] = [0, PREFIX_BYTES];
  stream.on("data", (chunk: Buffer) => {
    chunks.push(chunk);
    held += chunk.length;
    while (held >= needed) {
      const bytes = chunks.length === 1 ? (chunks[0] as Buffer) : Buffer.concat(chunks);
      needed = PREFIX_BYTES + bytes.readUInt32BE(1);
      chunks = [bytes];
      if (held < needed) return;
      try {
        onMessage(bytes.subarray(PREFIX_BYTES, needed));
      } catch (error) {
        onError(error);
      }
      chunks = held > needed ? [bytes.subarray(needed)] : [];
      [held, needed] = [held - needed, PREFIX_BYTES];
    }
  });
}

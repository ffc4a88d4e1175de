import { constants } from "node:os";
import { Duplex } from "node:stream";
import { PROGRAM_PATH } from "../../engine/sandbox/image";
import { type Sockaddr, socketError } from "../../host/sockaddr";
import { Failure } from "../../lib/errors";
import { printable, truncate } from "../../lib/text";
import type { EngineClient } from "../api/client";
import { encodeFrame, readFrames, STDOUT, type StreamFrame } from "../api/frames";
import { startExec } from "../exec/exec";

// The relay's side of this is described in `sandbox/relay.h`.
const [DATA, STATUS] = [1, 2];
const LARGEST_PAYLOAD = 64 * 1024;

/** Dials through the relay in the sandbox, which needs nothing but the Engine API. */
export async function dialByRelay(
  engine: EngineClient,
  sandboxId: string,
  address: Sockaddr,
  signal: AbortSignal,
): Promise<Duplex> {
  const command = [PROGRAM_PATH, "relay", address.bytes.toString("hex")];
  const { socket } = await startExec(engine, sandboxId, { command, stdin: true, tty: false }, signal);
  const hangUp = (): void => void socket.destroy();
  signal.addEventListener("abort", hangUp);
  try {
    signal.throwIfAborted();
    const frames = relayFrames(socket);
    const { value: status } = await frames.next();
    if (!status) throw new Failure("failed", "the sandbox's relay ended before it connected");
    if (status.payload[0]) throw socketError("connect", status.payload[0], address);
    return new RelayedConnection(socket, frames, address);
  } catch (error) {
    hangUp();
    throw signal.aborted ? signal.reason : error;
  } finally {
    signal.removeEventListener("abort", hangUp);
  }
}

async function* relayFrames(socket: Duplex): AsyncGenerator<StreamFrame, undefined> {
  for await (const frames of readFrames(relayOutput(socket))) yield* frames;
}

async function* relayOutput(socket: Duplex): AsyncGenerator<Buffer> {
  let started = false;
  for await (const frames of readFrames(socket)) {
    for (const { kind, payload } of frames) {
      // The engine reports a failure to start as if the relay had written it.
      if (kind !== STDOUT || (!started && payload[0] !== STATUS)) {
        const cause = printable(truncate(payload.toString().trim(), 300));
        throw new Failure("failed", `cannot start the sandbox's relay: ${cause}`);
      }
      started = true;
      yield payload;
    }
  }
}

class RelayedConnection extends Duplex {
  constructor(
    private readonly socket: Duplex,
    private readonly frames: AsyncGenerator<StreamFrame, undefined>,
    private readonly address: Sockaddr,
  ) {
    super({ allowHalfOpen: true });
  }

  override _read(): void {
    this.frames.next().then(
      ({ value: frame }) => {
        if (frame?.kind === DATA) return this.push(frame.payload);
        const errno = frame ? frame.payload[0] : constants.errno.ECONNRESET;
        if (errno) return this.destroy(socketError("read", errno, this.address));
        this.push(null);
        // Reading on is how the socket learns that the relay has gone, so that later writes fail.
        this.frames.next().catch(() => {});
      },
      (error) => this.destroy(error),
    );
  }

  override _write(chunk: Buffer, _: BufferEncoding, done: (error?: Error | null) => void): void {
    const frames: Buffer[] = [];
    for (let offset = 0; offset < chunk.length; offset += LARGEST_PAYLOAD) {
      frames.push(encodeFrame({ kind: DATA, payload: chunk.subarray(offset, offset + LARGEST_PAYLOAD) }));
    }
    this.socket.write(Buffer.concat(frames), (error) =>
      done(error && socketError("write", constants.errno.EPIPE, this.address)),
    );
  }

  override _final(done: () => void): void {
    this.socket.write(encodeFrame({ kind: STATUS, payload: Buffer.of(0) }), () => done());
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.socket.destroy();
    done(error);
  }
}

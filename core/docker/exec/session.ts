import { once } from "node:events";
import { type Duplex, PassThrough, Writable } from "node:stream";
import { finished } from "node:stream/promises";
import { Failure, messageOf } from "../../lib/errors";
import type { ProcessSession, StreamRequest, TerminalSize } from "../../model/runtime";
import { readFrames, STDOUT } from "../api/frames";

export interface RemoteProcess {
  /** `socket` is the connection that the engine has handed over. */
  socket: Duplex;
  resize(size: TerminalSize): Promise<void>;
  /**
   * `startFailure` gets the first output. If that is the engine's report of a failed start, it returns the text to show
   * instead.
   */
  startFailure?(output: Buffer, signal: AbortSignal): Promise<string | undefined>;
  /** `exitCode` is called once the output has ended. */
  exitCode(signal: AbortSignal): Promise<number>;
}

export function openSession(remote: RemoteProcess, { stdin, tty }: StreamRequest): ProcessSession {
  const { socket } = remote;
  const [stdout, stderr] = [new PassThrough(), new PassThrough()];
  const closing = new AbortController();
  const { signal } = closing;

  const deliver = async (output: PassThrough, bytes: Buffer): Promise<void> => {
    if (output.destroyed || output.write(bytes)) return;
    const done = new AbortController();
    const options = { signal: AbortSignal.any([signal, done.signal]) };
    await Promise.race([once(output, "drain", options), once(output, "close", options)]).finally(() => done.abort());
  };

  let isFirst = true;
  const pass = async (output: PassThrough, bytes: Buffer): Promise<void> => {
    const failure = isFirst ? await remote.startFailure?.(bytes, signal) : undefined;
    isFirst = false;
    if (failure === undefined) return deliver(output, bytes);
    return tty ? deliver(stdout, Buffer.from(`${failure}\r\n`)) : deliver(stderr, Buffer.from(`${failure}\n`));
  };

  const run = async (): Promise<number> => {
    try {
      if (tty) for await (const chunk of socket) await pass(stdout, chunk);
      else {
        for await (const frames of readFrames(socket)) {
          for (const { kind, payload } of frames) await pass(kind === STDOUT ? stdout : stderr, payload);
        }
      }
    } catch (error) {
      // The engine resets a connection on which it has unread input, so only the exit code tells if this one broke.
      if (error instanceof Failure || signal.aborted) throw error;
    } finally {
      socket.destroy();
      stdout.end();
      stderr.end();
    }
    const code = await remote.exitCode(signal);
    const unread = [stdout, stderr].filter((output) => output.readableLength > 0 && !output.destroyed);
    await Promise.allSettled(unread.map((output) => finished(output, { signal })));
    signal.throwIfAborted();
    return code;
  };

  const exitCode = run().catch((error) => {
    if (signal.aborted) throw signal.reason;
    throw error instanceof Failure ? error : new Failure("failed", `lost the process: ${messageOf(error)}`);
  });
  // A caller that closes the session need not wait for this.
  exitCode.catch(() => {});

  let resizing: Promise<void> | undefined;
  return {
    stdin: stdin ? inputOf(socket) : undefined,
    stdout,
    stderr,
    exitCode,
    resize(size) {
      if (!tty) return;
      // Input waits for the first size, or a command that is typed at once would find a terminal with none.
      if (!resizing) socket.cork();
      // Sizes are sent in order, so that the last one stays. A resize fails only once the process has ended.
      const send = (): Promise<void> => remote.resize(size).catch(() => {});
      resizing = resizing ? resizing.then(send) : send().then(() => socket.uncork());
    },
    close() {
      closing.abort(new Failure("failed", "the connection to the process was closed"));
      socket.destroy();
    },
  };
}

/** Wraps the socket as stdin. Input that comes after the process has ended is dropped with no error. */
function inputOf(socket: Duplex): Writable {
  return new Writable({
    write(chunk, _, done) {
      if (!socket.writable || socket.write(chunk)) return done();
      const resume = (): void => {
        socket.off("drain", resume).off("close", resume);
        done();
      };
      socket.on("drain", resume).on("close", resume);
    },
    final(done) {
      if (socket.writable) socket.end();
      done();
    },
  });
}

import { systemClock } from "../../core/lib/clock";
import { codeOf, Failure, messageOf } from "../../core/lib/errors";
import { abortWhenReaderLeaves } from "../logs/stdout";
import { outputs } from "../output";
import { type Connection, EndedBySignal } from "./connection";
import { decodeJson, readFrames } from "./frames";
import type { Channel } from "./link";
import { exitCodeFor, OUTPUT, PASSED_SIGNALS, type Screen, type Screens } from "./protocol";

/** runThere runs the command on the server with this process's streams and signals. `client-streams.ts` is the other end. */
export async function runThere<Notice>(
  connection: Connection,
  given: unknown,
  onNotice?: (notice: Notice) => void,
): Promise<number> {
  await outputs.flush();
  using cleanUp = new DisposableStack();
  const channel = connection.open("run", { screens: screens(), given });

  const resize = (): void => connection.tell("resize", screens());
  for (const stream of [process.stdout, process.stderr]) {
    stream.on("resize", resize);
    cleanUp.defer(() => stream.off("resize", resize));
  }
  // As for a local command, a second Ctrl-C ends this one at once, even if the server does not answer.
  const insisted = Promise.withResolvers<never>();
  for (const signal of PASSED_SIGNALS) {
    let count = 0;
    const pass = (): void => {
      connection.passSignal(signal);
      if (++count > 1) insisted.reject(new EndedBySignal(exitCodeFor(signal)));
    };
    process.on(signal, pass);
    cleanUp.defer(() => process.off(signal, pass));
  }
  const unread = new AbortController();
  unread.signal.addEventListener("abort", () => connection.tell("closeOutput", null));
  void abortWhenReaderLeaves(unread, systemClock);
  cleanUp.defer(() => process.stdin.isRaw && process.stdin.setRawMode(false));

  return await Promise.race([relay(channel, unread, onNotice), insisted.promise]);
}

function screens(): Screens {
  const of = ({ isTTY, columns, rows }: Screen): Screen => ({ isTTY, columns, rows });
  return { stdin: { isTTY: process.stdin.isTTY }, stdout: of(process.stdout), stderr: of(process.stderr) };
}

/** relay acts on the command's frames in their order, and returns its exit code. */
async function relay<Notice>(
  channel: Channel,
  unread: AbortController,
  onNotice?: (notice: Notice) => void,
): Promise<number> {
  let unwritten: Error | undefined;
  for await (const { type, payload } of readFrames(channel)) {
    if (type === OUTPUT.stdout) {
      const error = unread.signal.aborted ? undefined : await write(process.stdout, payload);
      if (error) unread.abort();
      if (error && codeOf(error) !== "EPIPE") unwritten = error;
    } else if (type === OUTPUT.stderr) await write(process.stderr, payload);
    // A command that wants no input must leave it for the next one in a script.
    else if (type === OUTPUT.readInput) process.stdin.on("error", () => channel.end()).pipe(channel);
    else if (type === OUTPUT.rawMode) process.stdin.setRawMode(decodeJson(payload));
    else if (type === OUTPUT.notice) {
      onNotice?.(decodeJson(payload));
      await outputs.flush();
    } else if (unwritten) throw new Failure("failed", `cannot write the output: ${messageOf(unwritten)}`);
    else return decodeJson(payload);
  }
  throw new Failure("failed", "the command on the server ended with no exit code");
}

function write(stream: NodeJS.WriteStream, bytes: Buffer): Promise<Error | null | undefined> {
  return new Promise((resolve) => stream.write(bytes, resolve));
}

import { once } from "node:events";
import { PassThrough } from "node:stream";
import { finished } from "node:stream/promises";
import { sleep } from "../../lib/clock";
import { Failure } from "../../lib/errors";
import type { ContainerDetails, ProcessSession, StreamRequest, TerminalSize } from "../../model/runtime";
import type { CriClient } from "../api/client";
import { type LogSource, readRecords } from "../logs/logs";
import { openStream } from "./stream";

const POLL_MS = 20;

export interface Attachable {
  id: string;
  details(): Promise<ContainerDetails>;
  log(): Promise<LogSource>;
}

/**
 * containerd attaches only to a running container. For one that has yet to start, the session waits, and takes what it has
 * missed from the log: all output, or on a terminal what came before the connection, since the log holds back a prompt.
 */
export async function attachSession(
  client: CriClient,
  container: Attachable,
  request: StreamRequest,
): Promise<ProcessSession> {
  const { state } = await container.details();
  if (state === "exited") throw new Failure("failed", "the container has ended");
  const connect = async (): Promise<ProcessSession> => {
    const asked = { containerId: container.id, ...request, stdout: true, stderr: !request.tty };
    const { url } = await client.call("Attach", asked, { what: "attaching to a container" });
    return (await openStream(url, request, client.clock)).process;
  };
  let live = state === "running" ? await connect() : undefined;

  const [stdin, stdout, stderr] = [new PassThrough(), new PassThrough(), new PassThrough()];
  const closing = new AbortController();
  const { signal } = closing;
  let size: TerminalSize | undefined;

  const leaves = async (state: ContainerDetails["state"]): Promise<ContainerDetails> => {
    for (;;) {
      const details = await container.details();
      if (details.state !== state) return details;
      await sleep(client.clock, POLL_MS, signal);
      signal.throwIfAborted();
    }
  };
  const replay = async (until: number): Promise<void> => {
    const newline = Buffer.from(request.tty ? "\r\n" : "\n");
    for await (const records of readRecords(await container.log(), { follow: until === Infinity, signal })) {
      for (const { time, stream, text, endsLine } of records) {
        const output = stream === "stderr" ? stderr : stdout;
        if (Date.parse(time) > until) return;
        if (!output.write(endsLine ? Buffer.concat([text, newline]) : text)) await once(output, "drain", { signal });
      }
    }
  };
  const run = async (): Promise<number> => {
    const isLate = !live;
    if (!live && (await leaves("created")).state === "running" && (request.tty || request.stdin))
      // The container may end at any moment.
      live = await connect().catch(async (error) =>
        (await container.details()).exit ? undefined : Promise.reject(error),
      );
    if (signal.aborted) live?.close();
    if (size) live?.resize(size);
    if (live?.stdin) stdin.pipe(live.stdin);
    const isFromLog = isLate && !(request.tty && live);
    if (isLate && !isFromLog) await replay(client.clock.now());
    for (const [from, to] of [
      [live?.stdout, stdout],
      [live?.stderr, stderr],
    ] as const)
      if (isFromLog) from?.resume();
      else from?.pipe(to, { end: false });
    await (isFromLog ? replay(Infinity) : live?.exitCode);
    signal.throwIfAborted();
    // containerd's stream does not give the code.
    return (await leaves("running")).exit?.code ?? 0;
  };
  const exitCode = run()
    .finally(() => {
      live?.close();
      for (const output of [stdout, stderr]) output.end();
    })
    .then((code) => Promise.all([stdout, stderr].map((output) => finished(output, { signal }))).then(() => code))
    .catch((error) => Promise.reject(signal.aborted ? signal.reason : error));
  exitCode.catch(() => {});

  return {
    stdin: request.stdin ? stdin : undefined,
    stdout,
    stderr,
    exitCode,
    resize(next) {
      size = next;
      live?.resize(next);
    },
    close() {
      closing.abort(new Failure("failed", "the connection to the process was closed"));
      live?.close();
    },
  };
}

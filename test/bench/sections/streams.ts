import { connect } from "node:net";
import { MINUTE } from "../../../core/lib/clock";
import { freePort } from "../../../scripts/lab/control-plane";
import { answers, timeCommand, until } from "../calls";
import type { Contender } from "../contenders/contender";
import { type Field, inTurn } from "../contenders/start";
import type { Lab } from "../lab";
import { type ContenderName, isJoined, isOnCri, isPodwright, type Options } from "../options";
import type { Results } from "../results";
import { benchPod, HTTP_PROBE, podName } from "../workload";
import { waitForReady } from "./pods";

const DOWNLOAD_BYTES = 100e6;
/** With what Docker adds to each line, it still fits in the files that rotation keeps by default. */
const LOG = { lines: 100_000, lineBytes: 100 };
const LOG_BYTES = LOG.lines * LOG.lineBytes;
const hasLogRows = (name: ContenderName): boolean => !isJoined(name) && !isOnCri(name);

/** A download through port-forward (kubectl's, for a joined node), and a whole log. Its pods go with the lab. */
export async function measureStreams(lab: Lab, field: Field, { rounds }: Options, results: Results): Promise<void> {
  const sources: [ContenderName, Promise<Source>][] = [];
  for (const [name, started] of field) {
    if (!isPodwright(name) && !isJoined(name)) continue;
    const source = started.then((contender) => startSource(lab, contender, hasLogRows(name)));
    sources.push([name, source]);
    await source.catch(() => {});
  }
  for (let round = 0; round < rounds; round++) {
    for (const [name, source] of inTurn(sources, round)) {
      await results.measure(name, ["portForward"], async (record) => {
        record("portForward", await downloadRate("127.0.0.1", (await source).port, DOWNLOAD_BYTES));
      });
      if (!hasLogRows(name)) continue;
      for (const row of inTurn(["logs", "dockerLogs"] as const, round)) {
        await results.measure(name, [row], async (record) => {
          const { ms, bytes } = await timeCommand((await source).commands?.[row] ?? []);
          if (bytes !== LOG_BYTES) throw new Error(`${row} gave ${bytes} of ${LOG_BYTES} bytes`);
          record(row, megabytesASecond(bytes, ms));
        });
      }
    }
  }
}

interface Source {
  port: number;
  commands?: { logs: string[]; dockerLogs: string[] };
}

async function startSource(lab: Lab, contender: Contender, withLog: boolean): Promise<Source> {
  const [pod, port] = [podName(), freePort()];
  const prelude = [
    `truncate -s ${DOWNLOAD_BYTES} /www/large`,
    ...(withLog ? [`yes ${"x".repeat(LOG.lineBytes - 1)} | head -n ${LOG.lines}`] : []),
  ];
  // Ready means that the server is up, and so that the prelude is done.
  const readinessProbe = { ...HTTP_PROBE, periodSeconds: 1 };
  await contender.stage([benchPod(pod, { readinessProbe }, prelude.join("; "))]).submit();
  await waitForReady(contender, pod);
  const forward = contender.portForward?.(pod, port) ?? [];
  await lab.daemon("port-forward", forward, () => answers({ host: "127.0.0.1", port }, "/"));

  const { podwright } = contender;
  if (!withLog || !podwright) return { port };
  const id = (await contender.status(pod))?.run?.replace("docker://", "") ?? "";
  const commands = { logs: podwright.cli("logs", pod), dockerLogs: podwright.docker("logs", id) };
  await until(
    "the engine to have the whole log",
    async () => (await timeCommand(commands.dockerLogs)).bytes >= LOG_BYTES,
  );
  return { port, commands };
}

/** In MB/s. The headers count as body, which they are too small to distort. */
export function downloadRate(host: string, port: number, size: number): Promise<number> {
  return new Promise((resolve, reject) => {
    const start = performance.now();
    let bytes = 0;
    const socket = connect(port, host, () => socket.write("GET /large HTTP/1.0\r\n\r\n"));
    socket.setTimeout(MINUTE, () => socket.destroy()).on("error", reject);
    socket.on("data", (chunk) => {
      bytes += chunk.length;
      if (bytes >= size) resolve(megabytesASecond(size, performance.now() - start));
    });
    socket.on("close", () => reject(new Error(`${host}:${port} gave ${bytes} of ${size} bytes`)));
  });
}

function megabytesASecond(bytes: number, ms: number): number {
  return bytes / ms / 1000;
}

import { SECOND } from "../lib/clock";
import { compareVersions, type LogRequest } from "../model/runtime";
import type { Engine } from "./engine";
import type { Inspection } from "./inspection";
import { endsLine, framedRecords, type LogRecord, restoreNewlines, terminalRecords } from "./log-records";

/** From this API version on, engines keep the newline of a long line. */
const KEEPS_NEWLINES = "1.44";
/** More lines than any log has, and few enough for the engine's integers. */
const LONGEST_TAIL = 2 ** 30;

interface Range {
  tail?: number;
  since?: string;
  follow?: boolean;
}

type OpenRecords = (range: Range) => Promise<AsyncIterable<LogRecord[]>>;

export async function readLogs(
  engine: Engine,
  { Id, Config, HostConfig }: Inspection,
  { follow, timestamps, sinceMs = 0, tailLines = LONGEST_TAIL, signal }: LogRequest,
): Promise<AsyncIterable<Uint8Array>> {
  const { apiVersion } = await engine.connection();
  const losesNewlines = HostConfig.LogConfig?.Type === "local" && compareVersions(apiVersion, KEEPS_NEWLINES) < 0;
  const open: OpenRecords = async (range) => {
    const chunks = await engine.stream({
      what: "opening a log",
      method: "GET",
      path: `/containers/${Id}/logs`,
      query: { stdout: true, stderr: true, timestamps: true, ...range },
      signal,
    });
    const records = Config.Tty ? terminalRecords(chunks) : framedRecords(chunks);
    return losesNewlines ? restoreNewlines(records) : records;
  };
  const tail = tailLines < LONGEST_TAIL ? await recordsInTail(open, tailLines) : undefined;
  const since = sinceMs > 0 ? (sinceMs / SECOND).toFixed(3) : undefined;
  return joinRecords(await open({ tail, since, follow }), timestamps ?? false);
}

/** The engine's `tail` counts records, so long lines need more. Undefined means the whole log. */
async function recordsInTail(open: OpenRecords, lines: number): Promise<number | undefined> {
  if (lines === 0) return 0;
  for (let tail = lines + 16; ; tail *= 4) {
    const unfinished = new Set<number>();
    let count = 0;
    for await (const records of await open({ tail })) {
      for (const record of records) {
        if (!endsLine(record)) unfinished.add(count);
        count++;
      }
    }
    // Walks back to the end of the line before those that are wanted. The last record ends a line in any case.
    let found = 1;
    for (let index = count - 2; index >= 0; index--) {
      if (!unfinished.has(index) && ++found > lines) return count - 1 - index;
    }
    if (count < tail) return undefined;
  }
}

export async function* joinRecords(batches: AsyncIterable<LogRecord[]>, timestamps: boolean): AsyncGenerator<Buffer> {
  let atLineStart = true;
  for await (const records of batches) {
    const parts: Buffer[] = [];
    for (const record of records) {
      if (record.text.length === 0) continue;
      if (timestamps && atLineStart) parts.push(record.time);
      parts.push(record.text);
      atLineStart = endsLine(record);
    }
    if (parts.length > 0) yield Buffer.concat(parts);
  }
}

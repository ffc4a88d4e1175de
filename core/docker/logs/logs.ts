import { SECOND, sleep } from "../../lib/clock";
import { compareVersions } from "../../model/engine";
import type { LogRequest } from "../../model/runtime";
import type { EngineClient } from "../api/client";
import { isEngineError } from "../api/errors";
import { factsOf } from "../api/info";
import type { Inspection } from "../containers/inspection";
import { isReadAsLocal, unreadableLog } from "./drivers";
import { type FollowedLog, followByRereading } from "./follower";
import { endsLine, framedRecords, type LogRecord, restoreNewlines, terminalRecords } from "./records";

/** Engines before this API version get the workarounds for the faults of Docker 20.10's `local` driver. */
const SOUND_LOGS_API_VERSION = "1.44";
const NOT_IMPLEMENTED = 501;
const REOPEN_PAUSE_MS = 100;
/** A tail this long stands for the whole log, and still fits the engine's integers. */
const LONGEST_TAIL = 2 ** 30;

interface Range {
  tail?: number;
  since?: string;
  follow?: boolean;
}

type Records = AsyncIterable<LogRecord[]>;

export async function readLogs(
  engine: EngineClient,
  { Id, Config, HostConfig }: Inspection,
  { follow, timestamps = false, sinceMs = 0, tailLines = LONGEST_TAIL, signal }: LogRequest,
): Promise<AsyncIterable<Uint8Array>> {
  const { apiVersion } = await engine.connection();
  const driver = HostConfig.LogConfig?.Type;
  if (driver === "none") throw unreadableLog(driver);
  const faulty = isReadAsLocal(driver) && compareVersions(apiVersion, SOUND_LOGS_API_VERSION) < 0;
  const open = async (range: Range, { joinLines = false } = {}): Promise<Records> => {
    const chunks = await openLog(engine, Id, range, signal).catch((error) => {
      throw isEngineError(error, NOT_IMPLEMENTED) ? unreadableLog(driver) : error;
    });
    return Config.Tty ? terminalRecords(chunks) : framedRecords(chunks, joinLines);
  };
  const fix = (records: Records): Records => (faulty ? restoreNewlines(records) : records);

  const since = sinceMs > 0 ? (sinceMs / SECOND).toFixed(3) : undefined;
  let tail = tailLines < LONGEST_TAIL ? tailLines : undefined;
  if (tail && !(await factsOf(engine)).podman) {
    tail = await recordsInTail(async (tail) => fix(await open({ tail })), tail);
  }
  if (!follow || !faulty)
    return joinRecords(fix(await open({ tail, since, follow }, { joinLines: !timestamps })), timestamps);
  const log: FollowedLog = {
    read: (tail) => open({ tail, since }),
    watch: (onGrowth, signal) => watchGrowth(engine, Id, onGrowth, signal),
  };
  return joinRecords(fix(await followByRereading(log, tail, engine.clock, signal)), timestamps);
}

function openLog(engine: EngineClient, id: string, range: Range, signal: AbortSignal): Promise<AsyncIterable<Buffer>> {
  // Timestamps are always asked for: without one, the empty last piece of a long line would not be sent.
  const query = { stdout: true, stderr: true, timestamps: true, ...range };
  return engine.stream({ what: "opening a log", method: "GET", path: `/containers/${id}/logs`, query, signal });
}

async function watchGrowth(engine: EngineClient, id: string, onGrowth: () => void, signal: AbortSignal): Promise<void> {
  for (;;) {
    // `tail: 1` gives one record at once, which signals any that were written while the stream was opened.
    for await (const _ of await openLog(engine, id, { follow: true, tail: 1 }, signal)) onGrowth();
    // The engine also ends the stream when it trips over a record that is half written.
    const path = `/containers/${id}/json`;
    const { State } = await engine.json<Inspection>({ what: "inspecting a container", method: "GET", path, signal });
    if (!State.Running) return;
    await sleep(engine.clock, REOPEN_PAUSE_MS, signal);
  }
}

/**
 * Returns how many records hold the last `lines` lines, or undefined for the whole log. Docker's `tail` counts records,
 * and a long line has several.
 */
async function recordsInTail(read: (tail: number) => Promise<Records>, lines: number): Promise<number | undefined> {
  for (let tail = lines + 16; ; tail *= 4) {
    const unfinished = new Set<number>();
    let count = 0;
    for await (const records of await read(tail)) {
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

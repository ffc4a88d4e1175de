import { Failure } from "../../lib/errors";
import { ENGINE_ERROR, readFrames, STDOUT } from "../api/frames";

/** The engine stores a line as one record, or if it is long as several pieces that have the same time. */
export interface LogRecord {
  stream: number;
  /** `time` includes the space after it. */
  time: Buffer;
  text: Buffer;
}

const PIECE_BYTES = 16 * 1024;
const NEWLINE = Buffer.from("\n");
const SPACE = 0x20;
const TIME = /^\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:\d\d) /;
const TIME_AFTER_LOST_NEWLINE = /(?<=^|\r)\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9}Z /;
/** A piece that `json-file` has mangled is up to three times as long, and the next one's time follows it. */
const LONGEST_RECORD = 4 * PIECE_BYTES;

export function endsLine({ text }: LogRecord): boolean {
  return text.at(-1) === NEWLINE[0];
}

/** Tells whether the record is a piece of a long line that continues in a later record. */
export function isPiece(record: LogRecord): boolean {
  return record.text.length >= PIECE_BYTES && !endsLine(record);
}

/** Parses a log that was asked for with timestamps. With `joinLines`, one record may hold many lines. */
export async function* framedRecords(chunks: AsyncIterable<Buffer>, joinLines: boolean): AsyncGenerator<LogRecord[]> {
  for await (const frames of readFrames(chunks, { joinLines })) {
    const failure = frames.find(({ kind }) => kind === ENGINE_ERROR);
    yield frames
      .filter((frame) => frame !== failure)
      .map(({ kind, payload }) => {
        const split = payload.indexOf(SPACE) + 1;
        return { stream: kind, time: payload.subarray(0, split), text: payload.subarray(split) };
      });
    if (failure) throw new Failure("failed", `the engine cannot read the log: ${failure.payload.toString().trim()}`);
  }
}

/** Parses the log of a container with a terminal. It has no frames, so only the timestamps show where records begin. */
export async function* terminalRecords(chunks: AsyncIterable<Buffer>): AsyncGenerator<LogRecord[]> {
  // Latin-1 keeps one character for each byte.
  let rest = "";
  let inLongLine = false;
  const take = (atEnd: boolean): LogRecord[] => {
    const records: LogRecord[] = [];
    while (rest !== "") {
      const time = TIME.exec(rest)?.[0] ?? "";
      const body = rest.slice(time.length);
      const line = body.slice(0, body.indexOf("\n") + 1 || undefined);
      const ends = [
        time ? line.indexOf(time, PIECE_BYTES) : -1,
        inLongLine ? line.search(TIME_AFTER_LOST_NEWLINE) : -1,
        line.endsWith("\n") || atEnd || line.length > LONGEST_RECORD ? line.length : -1,
      ].filter((end) => end >= 0 && time.length + end > 0);
      if (ends.length === 0) break;
      const text = line.slice(0, Math.min(...ends));
      records.push({ stream: STDOUT, time: Buffer.from(time), text: Buffer.from(text, "latin1") });
      inLongLine = text.length >= PIECE_BYTES && !text.endsWith("\n");
      rest = body.slice(text.length);
    }
    return records;
  };
  for await (const chunk of chunks) {
    rest += chunk.toString("latin1");
    yield take(false);
  }
  yield take(true);
}

/**
 * Puts back the newline that Docker 20.10's `local` driver drops after a long line's last piece. A long line that the
 * container never finished looks the same, and gains a newline too, but that is rarer.
 */
export async function* restoreNewlines(batches: AsyncIterable<LogRecord[]>): AsyncGenerator<LogRecord[]> {
  const open = new Map<number, "piece" | "short">();
  for await (const records of batches) {
    const restored: LogRecord[] = [];
    for (const record of records) {
      const { stream, text } = record;
      const before = open.get(stream);
      // The log began at a last piece. Only now is it certain that this was not the end of the output.
      if (before === "short") restored.push({ ...record, text: NEWLINE });
      open.delete(stream);
      const isShort = !isPiece(record) && !endsLine(record);
      if (isShort && before === "piece") {
        restored.push({ ...record, text: Buffer.concat([text, NEWLINE]) });
        continue;
      }
      if (!endsLine(record)) open.set(stream, isShort ? "short" : "piece");
      restored.push(record);
    }
    yield restored;
  }
}

// A log has one record on each line: `TIME stdout|stderr P|F TEXT`. A record with P is a part of a line that goes on.

import { fstatSync, readSync } from "node:fs";

const BLOCK_BYTES = 64 * 1024;
const [NEWLINE, SPACE, PARTIAL] = Buffer.from("\n P") as unknown as [number, number, number];

export interface LogRecord {
  /** The time is in RFC 3339, in containerd's time zone. */
  time: string;
  stream: string;
  endsLine: boolean;
  text: Buffer;
}

/** Returns undefined for a line that is no record, as a full disk may leave one. */
function parseRecord(line: Buffer): LogRecord | undefined {
  const afterTime = line.indexOf(SPACE);
  const afterStream = line.indexOf(SPACE, afterTime + 1);
  const afterTags = line.indexOf(SPACE, afterStream + 1);
  if (afterTime < 0 || afterStream < 0 || afterTags < 0) return undefined;
  return {
    time: line.toString("latin1", 0, afterTime),
    stream: line.toString("latin1", afterTime + 1, afterStream),
    endsLine: line[afterStream + 1] !== PARTIAL,
    text: line.subarray(afterTags + 1),
  };
}

/** A `RecordReader` reads a file that may still grow. */
export class RecordReader {
  #unfinished: Buffer = Buffer.alloc(0);

  constructor(
    readonly descriptor: number,
    private position = 0,
  ) {}

  /** Returns some of the next records, or undefined at the present end of the file. */
  next(): LogRecord[] | undefined {
    const block = Buffer.allocUnsafe(BLOCK_BYTES);
    const length = readSync(this.descriptor, block, 0, BLOCK_BYTES, this.position);
    if (length === 0) return undefined;
    this.position += length;
    const bytes = Buffer.concat([this.#unfinished, block.subarray(0, length)]);
    const records: LogRecord[] = [];
    let start = 0;
    for (let end = bytes.indexOf(NEWLINE); end >= 0; start = end + 1, end = bytes.indexOf(NEWLINE, start)) {
      const record = parseRecord(bytes.subarray(start, end));
      if (record) records.push(record);
    }
    this.#unfinished = bytes.subarray(start);
    return records;
  }
}

/** Yields a file's whole records from the last to the first, each with the offset at which it ends. */
export function* recordsBackward(descriptor: number): Generator<{ end: number; endsLine: boolean }> {
  /** These bytes begin at `offset`. Once a newline has been found, they end with the next record to yield. */
  let held: Buffer = Buffer.alloc(0);
  let offset = fstatSync(descriptor).size;
  let isAtRecord = false;
  for (;;) {
    const before: number =
      held.length > Number(isAtRecord) ? held.lastIndexOf(NEWLINE, held.length - 1 - Number(isAtRecord)) : -1;
    if (before < 0 && offset > 0) {
      const block = Buffer.alloc(Math.min(BLOCK_BYTES, offset));
      offset -= block.length;
      readSync(descriptor, block, 0, block.length, offset);
      held = Buffer.concat([block, held]);
      continue;
    }
    const record = isAtRecord ? parseRecord(held.subarray(before + 1, -1)) : undefined;
    if (record) yield { end: offset + held.length, endsLine: record.endsLine };
    if (before < 0) return;
    [held, isAtRecord] = [held.subarray(0, before + 1), true];
  }
}

/** Gives a record's time in UTC with nine digits, as Docker does, so that times can be compared as text. */
export function utcTime(time: string): string {
  const [, seconds = "", fraction = "", zone = "Z"] = /^(.{19})(?:\.(\d+))?(.*)$/.exec(time) ?? [];
  const utc = zone === "Z" ? seconds : new Date(Date.parse(seconds + zone) || 0).toISOString().slice(0, 19);
  return `${utc}.${fraction.padEnd(9, "0")}Z`;
}

import { closeSync, fstatSync, openSync } from "node:fs";
import { backoffMs } from "../../lib/backoff";
import { type Clock, sleep } from "../../lib/clock";
import { ifPresent } from "../../lib/errors";
import type { LogRequest } from "../../model/runtime";
import { rotatedFiles } from "./log-files";
import { type LogRecord, RecordReader, recordsBackward, utcTime } from "./records";

/** A log that is followed is looked at again after these times: soon while it grows, and less often while it is quiet. */
const [FIRST_POLL_MS, LONGEST_POLL_MS] = [10, 200];
const NEWLINE = Buffer.from("\n");

export interface LogSource {
  path: string;
  clock: Clock;
  /** Tells whether the container may still write. */
  isLive(): Promise<boolean>;
}

/** Yields a log's records in batches, through its rotated files and the present one. */
export async function* readRecords(source: LogSource, request: LogRequest): AsyncGenerator<LogRecord[]> {
  const { follow, tailLines, signal } = request;
  const files = new OpenFiles(source.path);
  try {
    const readers = fromTail(files.openNew(), tailLines);
    let [isLive, quietPolls] = [follow === true, 0];
    while (!signal.aborted) {
      const records = readers[0]?.next();
      if (records) {
        quietPolls = 0;
        yield records;
        // A long log must not hold up the rest of the agent.
        await new Promise(setImmediate);
      } else if (readers.length > 1) files.close(readers.shift()?.descriptor);
      else if (!isLive) return;
      else {
        if (quietPolls++ > 0)
          await sleep(source.clock, backoffMs(quietPolls - 1, FIRST_POLL_MS, LONGEST_POLL_MS), signal);
        // The state is asked for first, so that one more round reads all that an ended container has written.
        isLive = signal.aborted || (await source.isLive());
        readers.push(...files.openNew().map((descriptor) => new RecordReader(descriptor)));
      }
    }
  } finally {
    files.closeAll();
  }
}

/** Yields the text of a log as the container wrote it. */
export async function* readLog(source: LogSource, request: LogRequest): AsyncGenerator<Uint8Array> {
  const { sinceMs, timestamps } = request;
  let atLineStart = true;
  for await (const records of readRecords(source, request)) {
    const pieces: Buffer[] = [];
    for (const { time, text, endsLine } of records) {
      if (sinceMs && Date.parse(time) < Math.floor(sinceMs)) continue;
      if (timestamps && atLineStart) pieces.push(Buffer.from(`${utcTime(time)} `));
      pieces.push(text);
      if (endsLine) pieces.push(NEWLINE);
      atLineStart = endsLine;
    }
    if (pieces.length > 0) yield Buffer.concat(pieces);
  }
}

/** `OpenFiles` holds a log's files open, so that a rotation neither hides one nor shows it twice. */
class OpenFiles {
  readonly #open = new Set<number>();
  /** This is the inode of the newest file that has been opened. It stays open, so no other file can get its number. */
  #newest: number | undefined;

  constructor(private readonly path: string) {}

  /** Opens the files that came after those which are open already, oldest first. */
  openNew(): number[] {
    const found: { descriptor: number; inode: number }[] = [];
    // The present file is opened first. If it is rotated just then, it is met again under its new name.
    const take = (path: string): boolean => {
      const descriptor = ifPresent(() => openSync(path, "r"));
      if (descriptor === undefined) return true;
      const inode = fstatSync(descriptor).ino;
      if (inode === this.#newest || found.some((one) => one.inode === inode)) closeSync(descriptor);
      else found.unshift({ descriptor, inode });
      return inode !== this.#newest;
    };
    // The kubelet compresses all but the last file that it has rotated, and never reads them again.
    if (take(this.path))
      rotatedFiles(this.path)
        .filter((path) => !/\.(gz|tmp)$/.test(path))
        .reverse()
        .every(take);
    this.#newest = found.at(-1)?.inode ?? this.#newest;
    for (const { descriptor } of found) this.#open.add(descriptor);
    return found.map(({ descriptor }) => descriptor);
  }

  close(descriptor: number | undefined): void {
    if (descriptor !== undefined && this.#open.delete(descriptor)) closeSync(descriptor);
  }

  closeAll(): void {
    for (const descriptor of this.#open) this.close(descriptor);
  }
}

/** Returns readers that begin `lines` before the end. A last line that is not finished counts as one. */
function fromTail(descriptors: number[], lines: number | undefined): RecordReader[] {
  const from = (first: number, offset: number): RecordReader[] =>
    descriptors.slice(first).map((descriptor, index) => new RecordReader(descriptor, index === 0 ? offset : 0));
  if (lines === undefined) return from(0, 0);
  let passed = 0;
  for (const [index, descriptor] of [...descriptors.entries()].reverse()) {
    for (const { end, endsLine } of recordsBackward(descriptor)) {
      if (!endsLine && passed > 0) continue;
      if (passed++ === lines) return from(index, end);
    }
  }
  return from(0, 0);
}

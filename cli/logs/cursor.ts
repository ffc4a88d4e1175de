import { SECOND } from "../../core/lib/clock";
import { Failure } from "../../core/lib/errors";

const NEWLINE = 0x0a;
const SPACE = 0x20;
const LONGEST_STAMP_BYTES = 40;

// Stdout and stderr get their timestamps separately, so a line may carry a slightly earlier time than the one before
// it.
const DISORDER_MS = SECOND;

interface CursorPosition {
  /** The timestamp of the last line that was begun. */
  time: string;
  /** How many lines in a row had that time. */
  lines: number;
  /** How much of that line has been passed on, its stamp included. */
  bytes: number;
}

/** Remembers how far one log has been read, so that reading it again loses and repeats nothing. */
export class LogCursor {
  #position: CursorPosition | undefined;
  #newest = "";

  constructor(private readonly keepTimestamps: boolean) {}

  /** The `sinceTime` for the next read. Undefined until a line has been seen. */
  get resumeTime(): string | undefined {
    return this.#position && new Date(Date.parse(this.#position.time) - DISORDER_MS).toISOString();
  }

  /** Takes a log with timestamps, from `resumeTime` or earlier, and yields the part that is new. */
  async *advance(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
    const known = this.#knownBytesOfLines();
    let stamp = "";
    /**
     * `skip` counts the bytes of the present line that are still to be left out. It is undefined within the timestamp.
     */
    let skip: number | undefined;
    for await (const bytes of chunks) {
      const chunk = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
      const fresh: Uint8Array[] = [];
      const pass = (part: Uint8Array, shown: boolean): void => {
        const skipped = Math.min(skip ?? 0, part.length);
        skip = (skip ?? 0) - skipped;
        if (skipped === part.length || !this.#position) return;
        this.#position.bytes += part.length - skipped;
        if (shown) fresh.push(part.subarray(skipped));
      };
      for (let start = 0; start < chunk.length; ) {
        const end = chunk.indexOf(skip === undefined ? SPACE : NEWLINE, start) + 1 || chunk.length;
        if (skip === undefined) {
          stamp += chunk.toString("latin1", start, end);
          if (stamp.length > LONGEST_STAMP_BYTES) throw new Failure("failed", "a line of the log has no timestamp");
          if (stamp.endsWith(" ")) {
            skip = known(sortable(stamp));
            pass(Buffer.from(stamp, "latin1"), this.keepTimestamps);
            stamp = "";
          }
        } else {
          pass(chunk.subarray(start, end), true);
          if (chunk[end - 1] === NEWLINE) skip = undefined;
        }
        start = end;
      }
      if (fresh.length > 0) yield Buffer.concat(fresh);
    }
  }

  /**
   * Returns a function for one read. Given each line's time in turn, it says how many of that line's bytes were
   * printed.
   */
  #knownBytesOfLines(): (time: string) => number {
    let sought = this.#position && { ...this.#position };
    return (time) => {
      // A line later than all that were seen is new, even if rotation has removed the line at which reading stopped.
      if (sought && time <= this.#newest) {
        if (time !== sought.time || --sought.lines > 0) return Number.POSITIVE_INFINITY;
        const { bytes } = sought;
        sought = undefined;
        return bytes;
      }
      sought = undefined;
      this.#position = { time, lines: time === this.#position?.time ? this.#position.lines + 1 : 1, bytes: 0 };
      if (time > this.#newest) this.#newest = time;
      return 0;
    };
  }
}

/** Pads a UTC timestamp to nine decimals, so that timestamps compare as text. */
function sortable(stamp: string): string {
  const [seconds, fraction = ""] = stamp.slice(0, -"Z ".length).split(".");
  return `${seconds}.${fraction.padEnd(9, "0")}Z`;
}

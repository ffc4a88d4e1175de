import { SECOND } from "../../core/lib/clock";
import { Failure } from "../../core/lib/errors";

const NEWLINE = 0x0a;
const SPACE = 0x20;
const LONGEST_STAMP_BYTES = 40;

// Stdout and stderr are stamped apart, so a line may carry a slightly earlier time than the one before it.
const DISORDER_MS = SECOND;

interface CursorPosition {
  /** Of the line that was begun last. */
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
    /** Of the line being read: how many more bytes to leave out. Undefined while in its stamp. */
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

  /** For one read: given each line's time in turn, how much of that line was passed on before. */
  #knownBytesOfLines(): (time: string) => number {
    let sought = this.#position && { ...this.#position };
    return (time) => {
      // A time past all that were seen is new, even if rotation has taken the line that is sought.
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

/** With all nine digits, UTC times compare as text. */
function sortable(stamp: string): string {
  const [seconds, fraction = ""] = stamp.slice(0, -"Z ".length).split(".");
  return `${seconds}.${fraction.padEnd(9, "0")}Z`;
}

import { type Clock, sleep } from "../../lib/clock";
import { isFailure } from "../../lib/errors";
import { Notifier } from "../../lib/notifier";
import { isPiece, type LogRecord } from "./records";

/** The least time between two reads, so that a busy log is read in batches. */
const PAUSE_MS = 20;
const SMALLEST_WINDOW = 64;

export interface FollowedLog {
  /** `read` returns the log's last `tail` records, or all of them. */
  read(tail: number | undefined): Promise<AsyncIterable<LogRecord[]>>;
  /** Calls back after records are added, and resolves when the container has ended or the signal aborts. */
  watch(onGrowth: () => void, signal: AbortSignal): Promise<void>;
}

/**
 * `LogPosition` remembers the latest record that was seen. The pieces of a long line look alike, so they are counted.
 */
class LogPosition {
  readonly #runs = new Map<number, { record: LogRecord; count: number }>();
  latest: { record: LogRecord; count: number } | undefined;

  pass(record: LogRecord): void {
    const before = this.#runs.get(record.stream);
    this.latest = { record, count: before && looksAlike(before.record, record) ? before.count + 1 : 1 };
    this.#runs.set(record.stream, this.latest);
  }

  equals({ latest }: LogPosition): boolean {
    return !!latest && this.latest?.count === latest.count && looksAlike(this.latest.record, latest.record);
  }
}

function looksAlike(a: LogRecord, b: LogRecord): boolean {
  return a.stream === b.stream && a.text.length === b.text.length && a.time.equals(b.time);
}

/**
 * Follows a log by reading its end again whenever it grows. Docker 20.10's own following skips what it has not yet read
 * of a file that is rotated.
 */
export async function followByRereading(
  log: FollowedLog,
  tail: number | undefined,
  clock: Clock,
  signal: AbortSignal,
): Promise<AsyncIterable<LogRecord[]>> {
  let delivered = new LogPosition();
  let expected = 0;

  /**
   * Yields the records after `delivered`, or every record if `all` is set. It returns whether it found that position.
   */
  async function* deliver(
    batches: AsyncIterable<LogRecord[]>,
    all: boolean,
  ): AsyncGenerator<LogRecord[], { found: boolean; total: number }> {
    const position = new LogPosition();
    let [found, total, fresh] = [all, 0, 0];
    for await (const records of batches) {
      const unseen = records.filter((record) => {
        const isNew = found;
        position.pass(record);
        found ||= position.equals(delivered);
        return isNew;
      });
      total += records.length;
      fresh += unseen.length;
      yield unseen;
    }
    if (fresh > 0) delivered = position;
    expected = fresh;
    return { found, total };
  }

  async function* catchUp(): AsyncGenerator<LogRecord[]> {
    const { latest } = delivered;
    // Pieces can be counted only from their line's beginning.
    let window = latest && !isPiece(latest.record) ? 2 * expected + SMALLEST_WINDOW : undefined;
    while (latest && !signal.aborted) {
      const { found, total } = yield* deliver(await log.read(window), false);
      if (found) return;
      if (window === undefined || total < window) break;
      window *= 8;
    }
    // Either nothing was delivered yet, or the last delivered record has been rotated away.
    if (!signal.aborted) yield* deliver(await log.read(undefined), true);
  }

  async function* follow(backlog: AsyncIterable<LogRecord[]> | undefined): AsyncGenerator<LogRecord[]> {
    if (backlog) yield* deliver(backlog, true);
    expected = 0;
    const grown = new Notifier();
    const over = new AbortController();
    const watching = log.watch(() => grown.notify(), AbortSignal.any([signal, over.signal]));
    const end = (): void => over.abort();
    watching.then(end, end);
    try {
      for await (const _ of grown.ticks(over.signal)) {
        yield* catchUp();
        await sleep(clock, PAUSE_MS, over.signal);
      }
      await watching;
      yield* catchUp();
    } catch (error) {
      // A container that is removed takes its log with it.
      if (!signal.aborted && !isFailure(error, "not-found")) throw error;
    } finally {
      end();
    }
  }

  if (tail !== 0) return follow(await log.read(tail));
  await Array.fromAsync(deliver(await log.read(1), true));
  return follow(undefined);
}

import { MINUTE } from "../../lib/clock";
import type { EventNote } from "../../model/event";
import type { Pod } from "../../model/pod";

// The figures are client-go's, which clusters are sized for.
const BURST = 25;
const REFILL_MS = 5 * MINUTE;
const SIMILAR_LIMIT = 10;
const SIMILAR_WINDOW_MS = 10 * MINUTE;
const REMEMBERED = 4096;

/** A Subject is an Event's `involvedObject`. */
export interface Subject {
  kind: "Pod" | "Node";
  namespace?: string;
  name: string;
  uid: string;
  fieldPath?: string;
}

/** A Series is one Event on the API server, which stands for all repeats of a note. */
export interface Series extends Omit<EventNote, "container"> {
  name: string;
  subject: Subject;
  count: number;
  firstAt: number;
  lastAt: number;
  created: boolean;
}

/** EventCorrelator counts repeats, combines similar notes, and rate-limits each subject's writes. */
export class EventCorrelator {
  readonly #series = new Map<string, Series>();
  readonly #similar = new Map<string, { messages: Set<string>; lastAt: number }>();
  readonly #budgets = new Map<string, { tokens: number; at: number }>();
  #lastNanos = 0n;

  /** Returns the note's series, if it may be written now. A note that is rate-limited still counts in a later write. */
  observe(subject: Subject, { type, reason, message, container }: EventNote, now: number): Series | undefined {
    const { name, uid } = subject;
    const kind = `${uid} ${type} ${reason}`;
    const combined = this.#isOneOfMany(kind, message, now);
    const series = recall(this.#series, combined ? kind : `${kind} ${container} ${message}`, () => ({
      name: this.#newName(name, now),
      subject,
      ...{ type, reason, message, count: 0, firstAt: now, lastAt: now, created: false },
    }));
    series.count++;
    series.lastAt = now;
    if (combined) series.message = `(combined from similar events): ${message}`;
    return this.#spend(`${uid} ${type}`, now) ? series : undefined;
  }

  #isOneOfMany(kind: string, message: string, now: number): boolean {
    const similar = recall(this.#similar, kind, () => ({ messages: new Set<string>(), lastAt: now }));
    if (now - similar.lastAt > SIMILAR_WINDOW_MS) similar.messages.clear();
    similar.lastAt = now;
    if (similar.messages.add(message).size < SIMILAR_LIMIT) return false;
    dropOldest(similar.messages);
    return true;
  }

  #spend(key: string, now: number): boolean {
    const budget = recall(this.#budgets, key, () => ({ tokens: BURST, at: now }));
    budget.tokens = Math.min(BURST, budget.tokens + Math.max(0, now - budget.at) / REFILL_MS);
    budget.at = now;
    if (budget.tokens < 1) return false;
    budget.tokens--;
    return true;
  }

  /** Each name sorts after the last, because kubectl orders the events of one second by name. */
  #newName(subjectName: string, now: number): string {
    const nanos = BigInt(Math.floor(now)) * 1_000_000n;
    this.#lastNanos = nanos > this.#lastNanos ? nanos : this.#lastNanos + 1n;
    return `${subjectName.slice(0, 236).replace(/[-.]+$/, "")}.${this.#lastNanos.toString(16)}`;
  }
}

export function podSubject(pod: Pod, container: string | undefined): Subject {
  const { namespace, name, uid } = pod.metadata;
  const lists = ["containers", "initContainers", "ephemeralContainers"] as const;
  const list = lists.find((one) => pod.spec[one]?.some(({ name }) => name === container));
  return { kind: "Pod", namespace, name, uid, fieldPath: list && `spec.${list}{${container}}` };
}

/** Finds or makes an entry, and forgets the one that was used longest ago when there are too many. */
function recall<T>(entries: Map<string, T>, key: string, make: () => T): T {
  const entry = entries.get(key) ?? make();
  entries.delete(key);
  if (entries.set(key, entry).size > REMEMBERED) dropOldest(entries);
  return entry;
}

export function dropOldest<Key>(entries: Set<Key> | Map<Key, unknown>): void {
  const oldest = entries.keys().next();
  if (!oldest.done) entries.delete(oldest.value);
}

import type { Readable } from "node:stream";
import { backoffMs } from "../lib/backoff";
import { type Cancel, type Clock, SECOND, sleep, steadyNow } from "../lib/clock";
import { Failure } from "../lib/errors";
import { readLines } from "../lib/streams";
import { printable } from "../lib/text";
import { type ApiCall, ApiError, type ApiFollower, isApiError } from "../model/cluster";

export interface Watchable {
  request<T>(call: ApiCall): Promise<T>;
  /** Resolves when the answer begins. Destroying the stream hangs up. */
  stream(call: ApiCall): Promise<Readable>;
  /** Makes the next call use a new connection. */
  reconnect(): void;
}

interface List<T> {
  apiVersion?: string;
  kind?: string;
  metadata?: { resourceVersion?: string; continue?: string };
  items?: T[] | null;
}

interface WatchEvent {
  type?: string;
  object?: { metadata?: { resourceVersion?: string }; code?: number; message?: string };
}

const PAGE_SIZE = "500";
const FIRST_RETRY_MS = 200;
const LONGEST_RETRY_MS = 3 * SECOND;
/** Retries after a 429 are slower, because the server is overloaded and asking often would harm it. */
const FIRST_THROTTLED_RETRY_MS = 2 * SECOND;
const LONGEST_THROTTLED_RETRY_MS = 30 * SECOND;
/** The server is asked to end each watch after one to two times this long, so a watch that lasts longer is dead. */
const WATCH_SECONDS = 30;
const WATCH_GRACE_MS = 10 * SECOND;
/** A watch that lasted this long worked, however it ended. */
const STEADY_MS = SECOND;
const MAX_EVENT_LENGTH = 16 * 1024 * 1024;

/**
 * A watch that ends, breaks, goes silent or is throttled is resumed. Every reported error is followed by a list: the
 * server may have come back with another history, and `onList` tells the follower that the outage is over.
 */
export async function follow<T>(api: Watchable, follower: ApiFollower<T>, clock: Clock): Promise<void> {
  const { signal } = follower;
  let version: string | undefined;
  let failures = 0;
  while (!signal.aborted) {
    let watchedFrom = Number.POSITIVE_INFINITY;
    let throttled = false;
    try {
      version ??= await list(api, follower);
      for await (const event of watch(api, follower, version, clock, () => (watchedFrom = steadyNow(clock)))) {
        if (signal.aborted) return;
        version = deliver(event, follower) ?? version;
      }
    } catch (error) {
      throttled = isApiError(error, 429);
      if (!throttled || version === undefined) {
        version = undefined;
        if (!signal.aborted && !isApiError(error, 410)) follower.onError(error);
      }
    }
    failures = steadyNow(clock) - watchedFrom >= STEADY_MS ? 0 : failures + 1;
    const longestMs = throttled
      ? backoffMs(Math.max(1, failures), FIRST_THROTTLED_RETRY_MS, LONGEST_THROTTLED_RETRY_MS)
      : backoffMs(failures, FIRST_RETRY_MS, LONGEST_RETRY_MS);
    const pauseMs = longestMs * (0.5 + Math.random() / 2);
    if (pauseMs > 0) await sleep(clock, pauseMs, signal);
  }
}

/** Returns the version to watch from. */
async function list<T>(api: Watchable, follower: ApiFollower<T>): Promise<string> {
  const { path, fieldSelector, signal } = follower;
  const items: T[] = [];
  for (let next: string | undefined; ; ) {
    const query = { limit: PAGE_SIZE, ...(fieldSelector && { fieldSelector }), ...(next && { continue: next }) };
    const page = await api.request<List<T> | undefined>({ method: "GET", path, query, signal });
    // Taking anything else for an empty list would remove every pod.
    if (!page?.metadata?.resourceVersion || !(page.items === null || Array.isArray(page.items))) {
      throw new Failure("failed", `the API server's answer for ${path} is not a list`);
    }
    // Watched objects have apiVersion and kind, and listed ones do not.
    const type = { apiVersion: page.apiVersion, kind: page.kind?.replace(/List$/, "") };
    for (const item of page.items ?? []) items.push({ ...type, ...item });
    next = page.metadata.continue;
    if (next) continue;
    signal.throwIfAborted();
    follower.onList(items);
    return page.metadata.resourceVersion;
  }
}

async function* watch<T>(
  api: Watchable,
  { path, fieldSelector, signal }: ApiFollower<T>,
  resourceVersion: string,
  clock: Clock,
  onOpen: () => void,
): AsyncGenerator<WatchEvent> {
  const seconds = Math.floor(WATCH_SECONDS * (1 + Math.random()));
  const query = { watch: "true", allowWatchBookmarks: "true", resourceVersion, timeoutSeconds: String(seconds) };
  const body = await api.stream({
    method: "GET",
    path,
    query: { ...query, ...(fieldSelector && { fieldSelector }) },
    signal,
  });
  onOpen();
  const hangUp = (): void => void body.destroy();
  const cancel: Cancel = clock.after(seconds * SECOND + WATCH_GRACE_MS, () => {
    api.reconnect();
    hangUp();
  });
  signal.addEventListener("abort", hangUp);
  try {
    if (!signal.aborted) for await (const line of eventLines(body)) yield parseEvent(line);
  } finally {
    cancel();
    signal.removeEventListener("abort", hangUp);
    hangUp();
  }
}

/** Yields the lines of a watch. A broken connection ends them without an error. */
async function* eventLines(body: Readable): AsyncGenerator<string> {
  const tooLong = (): Failure => new Failure("failed", "a watch event is larger than 16 MiB");
  try {
    yield* readLines(body, { maxLength: MAX_EVENT_LENGTH, tooLong });
  } catch (error) {
    if (error instanceof Failure) throw error;
  }
}

function parseEvent(line: string): WatchEvent {
  try {
    return JSON.parse(line) ?? {};
  } catch {
    // The parser's own message would quote the line, which may hold a Secret.
    throw new Failure("failed", "the API server sent a watch event that is not JSON");
  }
}

/** Returns the version to resume from. */
function deliver<T>({ type, object }: WatchEvent, follower: ApiFollower<T>): string | undefined {
  if (type === "ERROR")
    throw new ApiError(object?.code ?? 500, printable(String(object?.message ?? "the watch failed")));
  if (!object?.metadata) throw new Failure("failed", "the API server sent a watch event with no object");
  if (type === "ADDED" || type === "MODIFIED" || type === "DELETED") follower.onEvent(type, object as T);
  return object.metadata.resourceVersion;
}

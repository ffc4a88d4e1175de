import { existsSync, type FSWatcher, lstatSync, statSync, watch } from "node:fs";
import { basename, dirname } from "node:path";
import { isOpenForWriting } from "../host/open-for-writing";
import { type Cancel, type Clock, SECOND, sleep } from "../lib/clock";
import { codeOf, messageOf } from "../lib/errors";
import type { Loops } from "../lib/loops";
import { Notifier } from "../lib/notifier";
import type { Source } from "../model/manifest";
import type { Catalog } from "./catalog";
import type { ManifestCache } from "./manifest-cache";
import { describeFileError, manifestsAt, readManifestBytes } from "./manifest-files";
import type { Contents } from "./precedence";

/** fs.watch misses a symlink's target, and goes silent when its folder is made anew. */
const RESCAN_MS = 2 * SECOND;
const EVENT_DELAY_MS = 5;
// A save is often several steps, and a checkout several files. Changes that could stop a pod wait for quiet.
const EDIT_QUIET_MS = 250;
const REMOVAL_QUIET_MS = 750;
const LONGEST_WAIT_MS = 5 * SECOND;
// Closing a file raises no event.
const WRITER_POLL_MS = 100;
const WRITER_PATIENCE_MS = 30 * SECOND;

const GONE = "gone";
const UNREADABLE = "unreadable: ";

interface FileState {
  /** Changes whenever the content may have. */
  version: string;
  seenAt: number;
  applied: boolean;
}

export function isUnder(path: string, origin: string): boolean {
  return origin === path || dirname(origin) === path;
}

const fileSource = (origin: string): Source => ({ kind: "file", origin });

/** Follows files and folders, given as absolute paths, and keeps the catalog up to date with them. */
export class FileSource {
  readonly #files = new Map<string, FileState>();
  readonly #watchers = new Map<string, { watcher: FSWatcher; folder: string }>();
  #timer: { at: number; cancel: Cancel } | undefined;
  #settlesAt: number | undefined;
  readonly #scanDue = new Notifier();
  readonly #stop = new AbortController();

  constructor(
    private readonly paths: string[],
    private readonly deps: { clock: Clock; loops: Loops; catalog: Catalog; manifests: ManifestCache },
  ) {}

  start(): void {
    if (this.paths.length === 0) return;
    const { signal } = this.#stop;
    this.#scan(true);
    this.deps.loops.keep("reads the followed files", signal, async () => {
      for await (const _ of this.#scanDue.ticks(signal)) this.#scan();
    });
  }

  stop(): void {
    this.#stop.abort();
    this.#timer?.cancel();
    for (const { watcher } of this.#watchers.values()) watcher.close();
  }

  /** Every path was read, and every manifest in it loaded. */
  get complete(): boolean {
    const clean = (origin: string): boolean => this.deps.manifests.errorsOf(origin).length === 0;
    const loaded = [...this.#files].every(([origin, { applied }]) => applied && clean(origin));
    return this.paths.length > 0 && this.paths.every(clean) && loaded;
  }

  /** Resolves once the catalog has what the files hold now. */
  async catchUp(): Promise<void> {
    if (this.paths.length === 0) return;
    const { clock } = this.deps;
    this.#scan();
    while (this.#settlesAt !== undefined && !this.#stop.signal.aborted)
      await sleep(clock, this.#settlesAt - clock.now() + 1);
  }

  #scanAt(at: number): void {
    if (this.#stop.signal.aborted || (this.#timer && this.#timer.at <= at)) return;
    this.#timer?.cancel();
    const { clock } = this.deps;
    const cancel = clock.after(at - clock.now(), () => {
      this.#timer = undefined;
      this.#scanDue.notify();
    });
    this.#timer = { at, cancel };
  }

  #scan(atOnce = false): void {
    const now = this.deps.clock.now();
    for (const [origin, version] of this.paths.flatMap((path) => this.#look(path))) {
      if (this.#files.get(origin)?.version !== version)
        this.#files.set(origin, { version, seenAt: now, applied: false });
    }
    const pending = [...this.#files].filter(([, { applied }]) => !applied);
    const settlesAt = atOnce ? now : this.#whenSettled(pending);
    this.#settlesAt = settlesAt > now ? settlesAt : undefined;
    if (settlesAt <= now && pending.length > 0) this.#apply(pending, now);
    this.#scanAt(Math.min(now + RESCAN_MS, this.#settlesAt ?? Number.POSITIVE_INFINITY));
  }

  /** The version of each file under a path, known ones that are gone included. */
  #look(path: string): [origin: string, version: string][] {
    const { catalog, manifests } = this.deps;
    const stored = catalog.contents.filter(({ source }) => source.kind === "file").map(({ source }) => source.origin);
    const known = [...new Set([...this.#files.keys(), ...stored])].filter((origin) => isUnder(path, origin));
    let present: string[] = [];
    try {
      present = manifestsAt(path);
      this.#watch(path, present[0] === path ? dirname(path) : path);
      if (present[0] !== path) manifests.forget(path);
    } catch (error) {
      const missing = codeOf(error) === "ENOENT" && known.includes(path) && existsSync(dirname(path));
      // A link that leads nowhere may lead to a disk that is away.
      const removedFile = missing && !lstatSync(path, { throwIfNoEntry: false });
      if (!removedFile) {
        // A folder that is away says nothing about its files.
        for (const origin of known)
          if (!this.#files.get(origin)?.applied || origin === path) this.#files.delete(origin);
        const consequence = known.length > 0 ? "Its pods are left as they are" : "It is followed once it can be read";
        manifests.fail(path, `${describeFileError(error)}. ${consequence}.`);
        return [];
      }
    }
    return [
      ...new Map([
        ...known.map((origin) => [origin, GONE] as const),
        ...present.map((origin) => [origin, versionOf(origin)] as const),
      ]),
    ];
  }

  #watch(path: string, folder: string): void {
    const identity = `${folder}:${statSync(folder).ino}`;
    const last = this.#watchers.get(path);
    if (last?.folder === identity || this.#stop.signal.aborted) return;
    last?.watcher.close();
    this.#watchers.delete(path);
    try {
      const watcher = watch(folder, (_event, name) => {
        if (folder === path || name === basename(path)) this.#scanAt(this.deps.clock.now() + EVENT_DELAY_MS);
      });
      watcher.on("error", () => this.#watchers.delete(path));
      this.#watchers.set(path, { watcher, folder: identity });
    } catch {
      // Out of inotify watches, say. The timer still finds every change.
    }
  }

  /** New files stop nothing, so on their own they count at once. */
  #whenSettled(pending: [string, FileState][]): number {
    const risky = pending.filter(([origin]) => this.deps.catalog.contentsOf(fileSource(origin)));
    if (risky.length === 0) return 0;
    const quietMs = risky.some(([, { version }]) => version === GONE) ? REMOVAL_QUIET_MS : EDIT_QUIET_MS;
    const lastChange = Math.max(...pending.map(([, { seenAt }]) => seenAt));
    const firstChange = Math.min(...risky.map(([, { seenAt }]) => seenAt));
    return Math.min(lastChange + quietMs, firstChange + LONGEST_WAIT_MS);
  }

  #apply(pending: [string, FileState][], now: number): void {
    const { catalog, manifests } = this.deps;
    const justChanged = ({ seenAt }: FileState): boolean => now - seenAt < WRITER_PATIENCE_MS;
    const ready = pending.filter(
      ([origin, state]) => !(isReadable(state) && justChanged(state) && isOpenForWriting(origin)),
    );
    if (ready.length < pending.length) this.#scanAt(now + WRITER_POLL_MS);
    const gone = ready.filter(([, { version }]) => version === GONE).map(([origin]) => origin);
    const put = ready.flatMap(([origin, state]) =>
      state.version === GONE ? [] : (this.#load(origin, state, gone) ?? []),
    );
    try {
      catalog.update(put, gone.map(fileSource));
    } catch (error) {
      for (const [origin] of ready) manifests.fail(origin, `cannot store the change: ${messageOf(error)}`);
      return;
    }
    for (const [, state] of ready) state.applied = true;
    for (const origin of gone) {
      this.#files.delete(origin);
      manifests.forget(origin);
    }
  }

  #load(origin: string, state: FileState, gone: string[]): Contents | undefined {
    const { catalog, manifests } = this.deps;
    const source = fileSource(origin);
    try {
      if (!isReadable(state)) throw new Error(state.version.slice(UNREADABLE.length));
      const declarations = manifests.read(origin, readManifestBytes(origin));
      if (declarations) return { source, declarations };
    } catch (error) {
      manifests.fail(origin, `cannot be read: ${describeFileError(error)}`);
    }
    // A broken file that was renamed takes its last good pods along.
    const formerName = gone.find((other) => manifests.haveSameContent(origin, other));
    const lastGood = formerName === undefined ? undefined : catalog.contentsOf(fileSource(formerName));
    return lastGood && { source, declarations: lastGood.declarations };
  }
}

function isReadable({ version }: FileState): boolean {
  return version !== GONE && !version.startsWith(UNREADABLE);
}

function versionOf(path: string): string {
  try {
    const stats = statSync(path);
    // Reading a pipe or a device could block for ever.
    if (!stats.isFile()) return `${UNREADABLE}it is not a regular file`;
    return `${stats.ino}:${stats.size}:${stats.mtimeMs}:${stats.ctimeMs}`;
  } catch (error) {
    return UNREADABLE + describeFileError(error);
  }
}

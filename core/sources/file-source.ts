import { existsSync, lstatSync, statSync } from "node:fs";
import { basename, dirname } from "node:path";
import { isOpenForWriting } from "../host/open-for-writing";
import { type Cancel, SECOND, sleep, steadyNow } from "../lib/clock";
import type { Loops } from "../lib/loops";
import { Notifier } from "../lib/notifier";
import type { Declaration, Diagnostic, Source } from "../model/manifest";
import type { FollowedContents, FollowedTarget } from "./catalog";
import { type Contents, finderOf } from "./entry";
import { FolderNotices } from "./folder-notices";
import { FolderWatchers } from "./folder-watchers";
import { FollowedFolders } from "./followed-folders";
import { whyUnread } from "./linked-folders";
import type { ManifestCache } from "./manifest-cache";
import { describeFileError, isNamed, isUnder, manifestsAt, readManifestBytes } from "./manifest-files";
import { Renderings, type RenderingsDeps } from "./renderings";

/** fs.watch misses a symlink's target, and goes silent when its folder is made anew. */
const RESCAN_MS = 2 * SECOND;
const EVENT_DELAY_MS = 5;
// A save is often several steps, and a checkout several files. Changes that could stop a pod wait for quiet.
const EDIT_QUIET_MS = 250;
const REMOVAL_QUIET_MS = 750;
const LONGEST_WAIT_MS = 5 * SECOND;
/** How long before a removal a file may have come or broken, and be part of the same change. */
const SAME_CHANGE_MS = 5 * SECOND;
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
  /** When it began to differ from what the catalog has. Absent while it does not. */
  differsSince?: number;
  /** The catalog keeps something that is gone from it. That has a warning, unless it only waits for a rendering. */
  hold?: { warning?: string };
  /** The last read failed although the file is there. That may pass with no change to it, as on a share. */
  readFailed?: boolean;
}

export interface FileSourceDeps extends RenderingsDeps {
  loops: Loops;
  target: FollowedTarget;
  manifests: ManifestCache;
}

const fileSource = (origin: string): Source => ({ kind: "file", origin });

/** Follows files and folders, given as absolute paths, and keeps the catalog up to date with them. */
export class FileSource {
  readonly #files = new Map<string, FileState>();
  readonly #watchers = new Map<string, FolderWatchers>();
  /** These paths have had a manifest since the agent started. */
  readonly #hadFiles = new Set<string>();
  readonly #notices: FolderNotices[];
  #timer: { at: number; cancel: Cancel } | undefined;
  readonly #folders: FollowedFolders;
  readonly #renderings: Renderings;
  /** When the first and the last of the changes were seen that are waiting for quiet. */
  #burst: { first: number; last: number } | undefined;
  #settlesAt: number | undefined;
  readonly #scanDue = new Notifier();
  readonly #stop = new AbortController();

  constructor(
    private readonly paths: string[],
    private readonly recursive: boolean,
    private readonly deps: FileSourceDeps,
  ) {
    this.#notices = paths.map((path) => new FolderNotices({ path, recursive }, deps));
    this.#folders = new FollowedFolders(paths, deps.store);
    this.#renderings = new Renderings(deps);
    this.#renderings.results.listen((origin) => {
      const state = this.#files.get(origin);
      if (state) state.applied = false;
      this.#scanAt(steadyNow(deps.clock));
    });
  }

  start(): void {
    if (this.paths.length === 0) return;
    const { signal } = this.#stop;
    this.#scan(true);
    for (const note of this.passedOver()) this.deps.manifests.note(note);
    this.deps.loops.keep("reads the followed files", signal, async () => {
      for await (const _ of this.#scanDue.ticks(signal)) this.#scan();
    });
  }

  stop(): void {
    this.#stop.abort();
    this.#timer?.cancel();
    this.#renderings.stop();
    for (const watchers of this.#watchers.values()) watchers.watchOnly([]);
  }

  /** Lists the sub-folders that have manifests and are not read, and the files that only count as part of another. */
  passedOver(): Diagnostic[] {
    return [...this.#notices.flatMap((notices) => notices.passedOver()), ...this.#renderings.skipped()];
  }

  /** Every path was read, and every manifest in it loaded. A folder that was empty all along may be a bare mount point. */
  get complete(): boolean {
    const clean = (origin: string): boolean => this.deps.manifests.errorsOf(origin).length === 0;
    const loaded = [...this.#files].every(([origin, { applied }]) => applied && clean(origin));
    return this.paths.length > 0 && this.paths.every((path) => clean(path) && this.#hadFiles.has(path)) && loaded;
  }

  /** Resolves once the catalog has what the files hold now. A tool may be slow, so it waits only for those of `origins`. */
  async catchUp(origins: string[]): Promise<void> {
    if (this.paths.length === 0) return;
    const { clock } = this.deps;
    const { signal } = this.#stop;
    for (;;) {
      this.#scan();
      while (this.#settlesAt !== undefined && !signal.aborted)
        await sleep(clock, this.#settlesAt - steadyNow(clock) + 1);
      if (signal.aborted || !origins.some((origin) => this.#renderings.isAwaited(origin))) break;
      await this.#renderings.ended(origins);
    }
    if (origins.some((origin) => this.#renderings.has(origin))) this.#scan();
  }

  #scanAt(at: number): void {
    if (this.#stop.signal.aborted || (this.#timer && this.#timer.at <= at)) return;
    this.#timer?.cancel();
    const { clock } = this.deps;
    const cancel = clock.after(at - steadyNow(clock), () => {
      this.#timer = undefined;
      this.#scanDue.notify();
    });
    this.#timer = { at, cancel };
  }

  #scan(atOnce = false): void {
    const now = steadyNow(this.deps.clock);
    for (const [origin, version] of this.#lookAtAll()) {
      const last = this.#files.get(origin);
      if (last?.version === version) continue;
      this.#files.set(origin, {
        ...last,
        version,
        seenAt: now,
        applied: false,
        differsSince: last?.differsSince ?? now,
      });
      this.#burst = { first: this.#burst?.first ?? now, last: now };
    }
    const pending = [...this.#files].filter(([, { applied }]) => !applied);
    const settlesAt = atOnce ? now : this.#whenSettled(pending);
    this.#settlesAt = settlesAt > now ? settlesAt : undefined;
    if (settlesAt <= now) {
      this.#burst = undefined;
      for (const [origin] of pending) this.#renderings.begin(origin);
      // Files that never come to rest do not shorten a removal's own wait.
      const due = pending.filter(
        ([origin, state]) => !this.#renderings.isAwaited(origin) && (atOnce || removalDueAt(state) <= now),
      );
      if (due.length > 0) this.#apply(due, now);
      for (const [, state] of pending) if (removalDueAt(state) > now) this.#scanAt(removalDueAt(state));
    }
    this.deps.manifests.setWarnings([
      ...[...this.#files].flatMap(([origin, { hold }]) =>
        hold?.warning ? { origin, message: hold.warning, reason: "RemovalHeld" } : [],
      ),
      ...this.#notices.flatMap((notices) => notices.warnings(now)),
    ]);
    this.#scanAt(Math.min(now + RESCAN_MS, this.#settlesAt ?? Number.POSITIVE_INFINITY));
  }

  /** lookAtAll returns the version of each file. One that is behind a link counts as unreadable, and not as gone. */
  #lookAtAll(): Map<string, string> {
    const looks = this.paths.map((path) => this.#look(path));
    const present = looks.flatMap((look) => look.present);
    const versions = this.#renderings.review(
      new Map(present.map((origin) => [origin, { version: versionOf(origin), isNamed: isNamed(origin, this.paths) }])),
    );
    const folders = this.paths.map((path) => ({ path, recursive: this.recursive }));
    for (const origin of looks.flatMap((look) => look.known)) {
      if (versions.has(origin)) continue;
      const why = whyUnread(origin, folders, present);
      versions.set(origin, why ? UNREADABLE + why : GONE);
    }
    return versions;
  }

  /** Lists the files that are under a path now, and those that were. */
  #look(path: string): { present: string[]; known: string[] } {
    const { catalog, manifests } = this.deps;
    const followed = { path, recursive: this.recursive };
    const stored = catalog.contents.filter(({ source }) => source.kind === "file").map(({ source }) => source.origin);
    const known = [...new Set([...this.#files.keys(), ...stored])].filter((origin) => isUnder(followed, origin));
    let present: string[];
    try {
      const wasFile = known.includes(path);
      const removed = wasFile && isRemoved(path);
      present = removed ? [] : manifestsAt(followed);
      const folder = removed || present[0] === path ? dirname(path) : path;
      const wasRead = stored.some((origin) => isUnder(followed, origin));
      const subFolders = [...new Set(present.map(dirname))].filter((one) => one !== folder);
      this.#folders.confirm(path, { folder, subFolders, hasManifests: present.length > 0, wasRead });
      this.#watch(path, [folder, ...subFolders], folder === path ? undefined : basename(path));
      if (present.length > 0) this.#hadFiles.add(path);
      if (folder === path) manifests.forget(path);
    } catch (error) {
      // A folder that is away says nothing about its files. They are all read anew when it is back.
      for (const origin of known) {
        this.#files.delete(origin);
        if (origin !== path) manifests.forget(origin);
      }
      const consequence = known.length > 0 ? "Its pods are left as they are" : "It is followed once it can be read";
      manifests.fail(path, `${describeFileError(error)}. ${consequence}.`);
      return { present: [], known: [] };
    }
    return { present, known };
  }

  #watch(path: string, folders: string[], fileName?: string): void {
    if (this.#stop.signal.aborted) return;
    const scanSoon = (): void => this.#scanAt(steadyNow(this.deps.clock) + EVENT_DELAY_MS);
    this.#watchers.getOrInsertComputed(path, () => new FolderWatchers(scanSoon)).watchOnly(folders, fileName);
  }

  /** New files stop nothing, so on their own they count at once. A new chart may still lack half of its files. */
  #whenSettled(pending: [string, FileState][]): number {
    const burst = this.#burst;
    if (!burst || !pending.some(([origin]) => this.#contentsOf(origin) || this.#renderings.has(origin))) return 0;
    const quietMs = pending.some(([, { version }]) => version === GONE) ? REMOVAL_QUIET_MS : EDIT_QUIET_MS;
    return Math.min(burst.last + quietMs, burst.first + LONGEST_WAIT_MS);
  }

  #apply(due: [string, FileState][], now: number): void {
    const { catalog, manifests } = this.deps;
    const justChanged = ({ seenAt }: FileState): boolean => now - seenAt < WRITER_PATIENCE_MS;
    const isBeingWritten = (origin: string): boolean => this.#renderings.inputsOf(origin).some(isOpenForWriting);
    const ready = new Map(
      due.filter(([origin, state]) => !(isReadable(state) && justChanged(state) && isBeingWritten(origin))),
    );
    if (ready.size < due.length) this.#scanAt(now + WRITER_POLL_MS);
    // A file that is gone declares nothing. One that cannot be read is left out, and keeps what it had.
    const read = [...ready].flatMap(([origin, state]) => this.#load(origin, state) ?? []);
    const put = this.#withHolds(read, ready);
    const gone = put.filter(({ source }) => {
      const state = ready.get(source.origin);
      return state?.version === GONE && !state.hold;
    });
    const before = put.flatMap(({ source }) => catalog.contentsOf(source) ?? []);
    try {
      this.deps.target.update(
        put.filter((contents) => !gone.includes(contents)),
        gone.map(({ source }) => source),
      );
    } catch (error) {
      for (const { source } of put) manifests.failToStore(source.origin, error);
      return;
    }
    for (const { source } of put) manifests.markStored(source.origin);
    for (const [origin, state] of ready) {
      state.applied = !state.hold && !state.readFailed;
      if (state.applied && manifests.errorsOf(origin).length === 0) state.differsSince = undefined;
    }
    for (const notices of this.#notices) notices.noteRemovals(before, now);
    for (const { source } of gone) this.#files.delete(source.origin);
  }

  /** Puts back what a file has lost, while another of the same change cannot be read: it may have moved there. */
  #withHolds(read: FollowedContents[], ready: Map<string, FileState>): FollowedContents[] {
    for (const state of ready.values()) state.hold = undefined;
    const unread = [...this.#files].filter(
      ([origin, { applied }]) =>
        this.deps.manifests.errorsOf(origin).length > 0 ||
        (!ready.has(origin) && (!this.#contentsOf(origin) || (this.#renderings.has(origin) && !applied))),
    );
    if (unread.length === 0) return read;
    const others = [...this.#files.keys()].flatMap((origin) =>
      ready.has(origin) ? [] : (this.#contentsOf(origin) ?? []),
    );
    const successorOf = finderOf([...read, ...others].flatMap(({ declarations }) => declarations));
    return read.map((contents) => {
      const { source, declarations } = contents;
      const state = ready.get(source.origin);
      const since = (state?.differsSince ?? 0) - SAME_CHANGE_MS;
      const suspects = unread.filter(([, { seenAt }]) => seenAt >= since).map(([origin]) => origin);
      const lost = this.#contentsOf(source.origin)?.declarations.filter((one) => !successorOf(one)) ?? [];
      if (!state || suspects.length === 0 || lost.length === 0) return contents;
      const broken = suspects.filter((origin) => !this.#renderings.isAwaited(origin));
      const isStillThere = state.version === GONE && existsSync(source.origin);
      state.hold = { warning: broken.length > 0 && !isStillThere ? describeHold(lost, broken) : undefined };
      return { ...contents, declarations: [...declarations, ...lost] };
    });
  }

  #load(origin: string, state: FileState): FollowedContents | undefined {
    const { manifests } = this.deps;
    const source = fileSource(origin);
    state.readFailed = false;
    if (state.version === GONE) {
      manifests.forgetReading(origin);
      return { source, declarations: [] };
    }
    try {
      if (!isReadable(state)) throw new Error(state.version.slice(UNREADABLE.length));
      const context = { before: this.#contentsOf(origin)?.declarations, inFolder: !this.paths.includes(origin) };
      const rendered = this.#renderings.manifestOf(origin);
      const declarations = rendered
        ? manifests.take(origin, rendered, context)
        : manifests.read(origin, readManifestBytes(origin), context);
      return declarations && { source, declarations, upgrades: rendered?.upgrades, kept: rendered?.kept };
    } catch (error) {
      state.readFailed = isReadable(state);
      manifests.fail(origin, `cannot be read: ${describeFileError(error)}`);
      return undefined;
    }
  }

  #contentsOf(origin: string): Contents | undefined {
    return this.deps.catalog.contentsOf(fileSource(origin));
  }
}

function removalDueAt({ version, seenAt }: FileState): number {
  return version === GONE ? seenAt + REMOVAL_QUIET_MS : 0;
}

/** A link that leads nowhere is not: it may lead to a disk that is away. */
function isRemoved(file: string): boolean {
  return existsSync(dirname(file)) && !lstatSync(file, { throwIfNoEntry: false });
}

function describeHold(lost: Declaration[], unread: string[]): string {
  const [first] = lost.map(({ kind, name }) => `${kind} ${name}`);
  const subject = lost.length > 1 ? `${first} and ${lost.length - 1} more are` : `${first} is`;
  const files = unread.length > 1 ? `${unread[0]} and ${unread.length - 1} more` : unread[0];
  return `${subject} gone from here but kept, in case of a move to ${files}, which cannot be read. Fix or remove that.`;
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

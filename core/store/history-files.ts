import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Clock } from "../lib/clock";
import { quietly } from "../lib/errors";
import type { ContainerID } from "../model/container-id";
import {
  HISTORY_MS,
  type History,
  type HistoryStore,
  type KeptLog,
  type PastPod,
  type RevisionNote,
} from "../model/history";
import { SecretCipher } from "./secret-cipher";

export const MOST_BYTES = 32 * 2 ** 20;
const MOST_PODS = 200;
/** A workload keeps this many pods that crashed and as many others, so that it cannot push out the rest. */
export const PODS_PER_GROUP = 10;

const DRAFT = "draft";

/** A KeptFile is a pod's file or a log's, as the limits see it. */
interface KeptFile {
  at: number;
  bytes: number;
  /** Only a pod's file has a group, and the names of the logs that go with it. */
  group?: string;
  logs?: string[];
}

const digest = (text: string): string => Bun.hash.xxHash64(text).toString(36);
const podFile = ({ uid, createdAt }: PastPod): string => `pod-${digest(`${uid} ${createdAt}`)}`;
const logFile = ({ id }: ContainerID): string => `log-${digest(id)}`;
const notesFile = (app: string): string => `app-${digest(app)}`;

export function historyFolder(stateDir: string): string {
  return join(stateDir, "history");
}

/**
 * HistoryFiles keeps the history in the folder `history`. It is not in the database, whose reserved space must be left
 * for records on a full disk. Logs are encrypted, because a program may print a Secret's value. Only the holder of the
 * state folder's lock writes.
 */
export class HistoryFiles implements HistoryStore {
  readonly #folder: string;
  readonly #cipher: SecretCipher;
  #index: Map<string, KeptFile> | undefined;

  constructor(
    stateDir: string,
    private readonly clock: Pick<Clock, "now">,
  ) {
    this.#folder = historyFolder(stateDir);
    this.#cipher = new SecretCipher(join(stateDir, "secrets.key"));
  }

  read(): History {
    const pods = this.#names("pod-")
      .flatMap((name) => this.#readPod(name) ?? [])
      .filter(({ goneAt }) => !this.#isTooOld(goneAt))
      .sort((a, b) => a.goneAt - b.goneAt || a.createdAt - b.createdAt);
    return { pods, notes: this.#names("app-").flatMap((name) => this.#readNotes(name)) };
  }

  log(run: ContainerID): KeptLog | undefined {
    const kept = this.#parse<{ at: number; sealed: string }>(logFile(run));
    if (!kept || this.#isTooOld(kept.at)) return undefined;
    return quietly(() => this.#cipher.unseal(kept.sealed) as KeptLog | undefined);
  }

  hasLog(run: ContainerID): boolean {
    return existsSync(join(this.#folder, logFile(run)));
  }

  putLog(run: ContainerID, log: KeptLog): void {
    const at = this.clock.now();
    const sealed = quietly(() => this.#cipher.seal(log));
    if (sealed) this.#keep(logFile(run), { at, sealed }, { at });
  }

  putPod(pod: PastPod): void {
    this.#keep(podFile(pod), pod, factsOf(pod));
  }

  notesOf(app: string): RevisionNote[] {
    return this.#readNotes(notesFile(app));
  }

  putNotes(app: string, notes: RevisionNote[]): void {
    this.#write(notesFile(app), JSON.stringify(notes));
  }

  prune(apps: Iterable<string>): void {
    const wanted = new Set([...apps].map(notesFile));
    for (const name of this.#names("app-")) if (!wanted.has(name)) this.#remove(name);
    this.#enforceLimits();
  }

  #keep(name: string, content: object, facts: Omit<KeptFile, "bytes">): void {
    const text = JSON.stringify(content);
    if (this.#write(name, text)) this.#files().set(name, { ...facts, bytes: Buffer.byteLength(text) });
    this.#enforceLimits();
  }

  /** Goes from the newest file to the oldest, and removes each that is beyond a limit. */
  #enforceLimits(): void {
    const files = this.#files();
    const ofPods = new Set([...files.values()].flatMap(({ logs = [] }) => logs));
    const groups = new Map<string, number>();
    let [bytes, pods] = [0, 0];
    for (const [name, { at, group, logs = [] }] of [...files].reverse().sort(([, a], [, b]) => b.at - a.at)) {
      if (ofPods.has(name)) continue;
      const inGroup = group === undefined ? 0 : (groups.get(group) ?? 0) + 1;
      if (group !== undefined) groups.set(group, inGroup);
      if (inGroup <= PODS_PER_GROUP) {
        for (const part of [name, ...logs]) bytes += files.get(part)?.bytes ?? 0;
        if (group !== undefined) pods++;
      }
      if (inGroup > PODS_PER_GROUP || bytes > MOST_BYTES || pods > MOST_PODS || this.#isTooOld(at))
        for (const part of [name, ...logs]) this.#remove(part);
    }
  }

  /** Returns the index of pods and logs. It is read from the folder once. */
  #files(): Map<string, KeptFile> {
    this.#index ??= new Map(
      [...this.#names("log-"), ...this.#names("pod-")].map((name) => {
        const { size = 0, mtimeMs = 0 } = quietly(() => statSync(join(this.#folder, name))) ?? {};
        const pod = name.startsWith("pod-") ? this.#readPod(name) : undefined;
        return [name, { bytes: size, at: mtimeMs, ...(pod && factsOf(pod)) }];
      }),
    );
    return this.#index;
  }

  #isTooOld(at: number): boolean {
    return this.clock.now() - at > HISTORY_MS;
  }

  #names(prefix: string): string[] {
    return (quietly(() => readdirSync(this.#folder)) ?? []).filter((name) => name.startsWith(prefix));
  }

  #parse<T>(name: string): T | undefined {
    return quietly(() => JSON.parse(readFileSync(join(this.#folder, name), "utf8")));
  }

  #readPod(name: string): PastPod | undefined {
    const pod = this.#parse<PastPod>(name);
    return Array.isArray(pod?.runs) && Array.isArray(pod.events) ? pod : undefined;
  }

  #readNotes(name: string): RevisionNote[] {
    const notes = this.#parse<RevisionNote[]>(name);
    return Array.isArray(notes) ? notes : [];
  }

  /** Writes a file whole or not at all, and returns whether it did. */
  #write(name: string, text: string): boolean {
    const [draft, path] = [join(this.#folder, DRAFT), join(this.#folder, name)];
    try {
      mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
      writeFileSync(draft, text, { mode: 0o600 });
      // A rename over an existing file would flush to the disk at once, and hold up the engine.
      rmSync(path, { force: true });
      renameSync(draft, path);
      return true;
    } catch {
      this.#remove(DRAFT);
      return false;
    }
  }

  #remove(name: string): void {
    quietly(() => rmSync(join(this.#folder, name)));
    this.#index?.delete(name);
  }
}

function factsOf({ namespace, name, workload = name, goneAt, runs }: PastPod): Omit<KeptFile, "bytes"> {
  const crashed = runs.some(({ crash }) => crash);
  return { at: goneAt, group: `${namespace} ${workload} ${crashed}`, logs: runs.map(({ id }) => logFile(id)) };
}

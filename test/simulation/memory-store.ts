import type { App, AppUpdate, RevisionContents } from "../../core/model/app";
import type { PodEvent } from "../../core/model/event";
import type { Source } from "../../core/model/manifest";
import type { PodRecord } from "../../core/model/record";
import type { Settings, Store, StoredManifest } from "../../core/model/store";
import type { WorkloadState } from "../../core/model/workload";
import { sourceKey } from "../../core/sources/entry";

const EVENTS_PER_POD = 50;

const parseAll = <T>(rows: Iterable<string>): T[] => [...rows].map((row) => JSON.parse(row));

/** Keeps JSON text, as the database does, so that what JSON cannot carry is lost here too. */
export class MemoryStore implements Store {
  readonly #settings = new Map<string, string>();
  readonly #records = new Map<string, string>();
  readonly #manifests = new Map<string, string>();
  readonly #apps = new Map<string, string>();
  readonly #revisions = new Map<string, string>();
  readonly #workloads = new Map<string, string>();
  readonly #cachedObjects = new Map<string, string>();
  readonly #events = new Map<string, string[]>();

  setting<Name extends keyof Settings>(name: Name): Settings[Name] | undefined {
    return JSON.parse(this.#settings.get(name) ?? "null") ?? undefined;
  }

  putSetting<Name extends keyof Settings>(name: Name, value: Settings[Name]): void {
    this.#settings.set(name, JSON.stringify(value));
  }

  records(): PodRecord[] {
    return parseAll(this.#records.values());
  }

  putRecord(record: PodRecord): void {
    this.#records.set(record.pod.metadata.uid, JSON.stringify(record));
  }

  deleteRecord(podUid: string): void {
    this.#records.delete(podUid);
    this.#events.delete(podUid);
  }

  manifests(): StoredManifest[] {
    return parseAll(this.#manifests.values());
  }

  updateManifests(put: StoredManifest[], drop: Source[], apps: AppUpdate[] = []): void {
    const write = (rows: Map<string, string>, key: string, value: unknown) =>
      value ? rows.set(key, JSON.stringify(value)) : rows.delete(key);
    for (const { name, app, revisions } of apps) {
      write(this.#apps, name, app);
      for (const [number, contents] of revisions) write(this.#revisions, `${name} ${number}`, contents);
    }
    for (const source of drop) this.#manifests.delete(sourceKey(source));
    for (const manifest of put) this.#manifests.set(sourceKey(manifest.source), JSON.stringify(manifest));
  }

  apps(): App[] {
    return parseAll(this.#apps.values());
  }

  revision(app: string, number: number): RevisionContents | undefined {
    return JSON.parse(this.#revisions.get(`${app} ${number}`) ?? "null") ?? undefined;
  }

  workloadStates(): Map<string, WorkloadState> {
    return new Map([...this.#workloads].map(([key, json]) => [key, JSON.parse(json)]));
  }

  putWorkloadStates(states: [string, WorkloadState | undefined][]): void {
    for (const [key, state] of states) {
      if (state) this.#workloads.set(key, JSON.stringify(state));
      else this.#workloads.delete(key);
    }
  }

  cachedObject(key: string): unknown {
    const json = this.#cachedObjects.get(key);
    return json === undefined ? undefined : JSON.parse(json);
  }

  keyedDigest(text: string): string {
    return `memory.${Bun.hash(text)}`;
  }

  cachedObjectKeys(): string[] {
    return [...this.#cachedObjects.keys()];
  }

  putCachedObject(key: string, value: unknown): void {
    this.#cachedObjects.set(key, JSON.stringify(value));
  }

  dropCachedObject(key: string): void {
    this.#cachedObjects.delete(key);
  }

  events(podUid?: string): PodEvent[] {
    return parseAll(podUid === undefined ? [...this.#events.values()].flat() : (this.#events.get(podUid) ?? []));
  }

  addEvent(event: PodEvent): void {
    const kept = this.#events.get(event.podUid)?.slice(1 - EVENTS_PER_POD) ?? [];
    this.#events.set(event.podUid, [...kept, JSON.stringify(event)]);
  }

  close(): void {}
}

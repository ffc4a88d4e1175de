import { Notifier } from "../lib/notifier";
import { templateClaimsOf } from "../manifests/workload-pods";
import type { App, AppUpdate, RevisionContents } from "../model/app";
import {
  type Choices,
  type Claim,
  type ConfigMap,
  type Diagnostic,
  formatDiagnostic,
  isSystem,
  type NodeObject,
  type ObjectLookup,
  type Secret,
  type Service,
  type Source,
} from "../model/manifest";
import { fullName, type ObjectName } from "../model/pod";
import type { DesiredPod } from "../model/record";
import type { Store, StoredManifest } from "../model/store";
import { isWorkload } from "../model/workload";
import { type Contents, definitionsOf, type Entry, objectKey, sourceKey } from "./entry";
import type { Previous } from "./pod-names";
import { handOver, type Resolution, resolve } from "./precedence";
import { isRetainable, keyOfObject, RETAINED_SOURCE, type RetainedObject, retainedIn, retainedRow } from "./retained";
import { type SystemPart, systemEntries } from "./system-parts";

type OfKind<Kind> = Extract<NodeObject, { kind: Kind }>;

type StoredContents = StoredManifest & Contents;

export type FollowedContents = Contents & Choices;

/** FollowedTarget takes what followed sources declare, and puts into the catalog what may be applied of it. */
export interface FollowedTarget {
  readonly changes: Notifier;
  update(put: FollowedContents[], drop?: Source[]): void;
  problems(): Diagnostic[];
}

/** DeclaredObjects is what a system part may look at. */
export type DeclaredObjects = Pick<Catalog, "entries" | "all" | "secret" | "configMap">;

const NONE: NodeObject[] = [];

/**
 * What the node should run: the last good contents of every file, URL and sync, merged. It is stored, so a source that
 * is broken or away after a restart changes nothing.
 */
export class Catalog implements ObjectLookup {
  /** The objects that appeared, changed, moved or went. */
  readonly changes = new Notifier<NodeObject[]>();
  #stored: Map<string, StoredContents>;
  #retained: RetainedObject[];
  #usedByOldPods: (entries: Map<string, Entry>) => Set<string> = () => new Set();
  #resolution: Resolution;
  #apps: Map<string, App> | undefined;
  #byKind: Map<string, NodeObject[]> | undefined;
  #claims: Map<string, { claim: Claim; entry: Entry }> | undefined;

  constructor(
    private readonly store: Pick<Store, "manifests" | "updateManifests" | "apps" | "revision">,
    /** Whether this agent keeps a source up to date. */
    readonly follows: (source: Source) => boolean,
    readonly systemParts: SystemPart<DeclaredObjects>[] = [],
    /** The definitions that were in force, if not those that the store says. */
    inForce?: Map<string, Entry>,
  ) {
    const rows = store.manifests();
    const manifests = rows.filter((row): row is StoredContents => row.source.kind !== RETAINED_SOURCE.kind);
    this.#retained = retainedIn(rows);
    this.#stored = new Map(manifests.map((manifest) => [sourceKey(manifest.source), manifest]));
    const before = inForce ?? storedInForce(manifests);
    this.#resolution = resolve(manifests, before);
    this.#addSystemEntries(before, inForce);
  }

  get contents(): Contents[] {
    return [...this.#stored.values()];
  }

  /** These include the system parts' objects, which are in no `contents`. */
  get entries(): Map<string, Entry> {
    return this.#resolution.entries;
  }

  /** These objects are in no manifest any more, and old pods still use them. No other query here returns them. */
  get retained(): RetainedObject[] {
    return this.#retained;
  }

  /** `usedByOldPods` returns the keys of the objects to retain, given the entries that are about to be in force. */
  retainWhile(usedByOldPods: (entries: Map<string, Entry>) => Set<string>): void {
    this.#usedByOldPods = usedByOldPods;
  }

  /** releaseUnused forgets the retained objects whose last pod has gone. */
  releaseUnused(): void {
    this.#write([], [], this.#toRetain(this.#retained, this.entries));
  }

  /** The apps that have a history or a release, by name. An app that is only followed may have neither. */
  get apps(): Map<string, App> {
    this.#apps ??= new Map(this.store.apps().map((app) => [app.name, app]));
    return this.#apps;
  }

  revision(app: string, number: number): RevisionContents | undefined {
    return this.store.revision(app, number);
  }

  contentsOf(source: Source): Contents | undefined {
    return this.#stored.get(sourceKey(source));
  }

  /** Sets and drops followed sources in one step, so that a pod that moves between two is never unwanted. */
  update(put: Contents[], drop: Source[] = [], apps: AppUpdate[] = []): void {
    const replaced = new Set([...put.map(({ source }) => source), ...drop].map(sourceKey));
    const others = this.contents.filter(({ source }) => !replaced.has(sourceKey(source)));
    this.replace(handOver([...others, ...put], this.follows), apps);
  }

  /** An object for whose key `isDeleted` is true is not retained, whatever uses it. */
  replace(contents: Contents[], apps: AppUpdate[] = [], isDeleted: (key: string) => boolean = () => false): void {
    const before = this.entries;
    const resolution = resolve(contents, before);
    const owned = Map.groupBy(resolution.entries.values(), ({ source }) => sourceKey(source));
    const stored = new Map(
      contents.map((one) => [sourceKey(one.source), toStore(one, owned.get(sourceKey(one.source)))]),
    );
    const put = [...stored].filter(([key, manifest]) => !Bun.deepEquals(manifest, this.#stored.get(key)));
    const drop = [...this.#stored].filter(([key]) => !stored.has(key));
    const known = [...this.#retained, ...retainableIn(before)].filter((object) => !isDeleted(keyOfObject(object)));
    const retained = this.#toRetain(known, resolution.entries);
    const released = this.#retained.filter((object) => !retained.includes(object));
    if (put.length + drop.length + released.length + apps.length === 0) return;
    this.#write(
      put.map(([, manifest]) => manifest),
      drop.map(([, { source }]) => source),
      retained,
      apps,
    );
    this.#stored = stored;
    this.#apps = undefined;
    this.#resolution = resolution;
    this.#addSystemEntries(before);
    this.changes.notify([...changedObjects(before, this.entries), ...released]);
  }

  /** Call reviewSystemParts when something has changed, apart from the objects, that a part looks at. */
  reviewSystemParts(): void {
    const before = this.entries;
    const entries = new Map([...before].filter(([, entry]) => !isSystem(entry)));
    this.#resolution = { ...this.#resolution, entries };
    this.#addSystemEntries(before);
    const changed = changedObjects(before, this.entries);
    if (changed.length > 0) this.changes.notify(changed);
  }

  #addSystemEntries(before: Previous, replaced?: Map<string, Entry>): void {
    this.#byKind = this.#claims = undefined;
    for (const entry of systemEntries(this.systemParts, this, before, replaced)) {
      this.entries.set(entry.key, entry);
      this.#byKind = this.#claims = undefined;
    }
  }

  #toRetain(known: RetainedObject[], entries: Map<string, Entry>): RetainedObject[] {
    const declared = new Set(retainableIn(entries).map(keyOfObject));
    const removed = [...new Map(known.map((one) => [keyOfObject(one), one]))].filter(([key]) => !declared.has(key));
    const used = removed.length > 0 ? this.#usedByOldPods(entries) : undefined;
    return removed.flatMap(([key, object]) => (used?.has(key) ? object : []));
  }

  #write(
    put: StoredManifest[],
    drop: StoredManifest["source"][],
    retained: RetainedObject[],
    apps: AppUpdate[] = [],
  ): void {
    if (!Bun.deepEquals(retained, this.#retained)) {
      if (retained.length > 0) put.push(retainedRow(retained));
      else drop.push(RETAINED_SOURCE);
    }
    if (put.length + drop.length + apps.length > 0) this.store.updateManifests(put, drop, apps);
    this.#retained = retained;
  }

  /** Returns the catalog as it would be with these contents. That one stores nothing. */
  preview(contents: Contents[]): Catalog {
    const manifests = () => contents.map((one) => ({ ...one, owns: [] }));
    return new Catalog(
      { manifests, updateManifests() {}, apps: () => [], revision: () => undefined },
      this.follows,
      this.systemParts,
      this.entries,
    );
  }

  /** The pods that the manifests ask for, and one for each CronJob. The controllers decide which of them run now. */
  pods(): DesiredPod[] {
    return [...this.entries.values()].flatMap(desiredPodsOf);
  }

  /** By full name: the claims that are written out, and the others that StatefulSets' templates stand for. */
  get claims(): Map<string, { claim: Claim; entry: Entry }> {
    this.#claims ??= new Map(
      [...this.entries.values()]
        .sort((a, b) => Number(isWorkload(b.object)) - Number(isWorkload(a.object)))
        .flatMap((entry) =>
          claimsIn(entry.object).map((claim) => [fullName(claim.metadata), { claim, entry }] as const),
        ),
    );
    return this.#claims;
  }

  services(): Service[] {
    return this.all("Service");
  }

  all<Kind extends NodeObject["kind"]>(kind: Kind): OfKind<Kind>[] {
    this.#byKind ??= Map.groupBy(
      this.entries.values().map(({ object }) => object),
      (object) => object.kind,
    ).set(
      "PersistentVolumeClaim",
      [...this.claims.values()].map(({ claim }) => claim),
    );
    return (this.#byKind.get(kind) ?? NONE) as OfKind<Kind>[];
  }

  configMap(name: ObjectName): ConfigMap | undefined {
    return this.#find("ConfigMap", name);
  }

  secret(name: ObjectName): Secret | undefined {
    return this.#find("Secret", name);
  }

  claim(name: ObjectName): Claim | undefined {
    return this.claims.get(fullName(name))?.claim;
  }

  get podNameClashes(): Diagnostic[] {
    return this.#resolution.podNameClashes;
  }

  /** Lists objects that are defined twice, and pods that need what podwright cannot give. */
  problems(): Diagnostic[] {
    const refusals = this.contents.flatMap(({ declarations }) => declarations.flatMap(({ refusal }) => refusal ?? []));
    return [...this.#resolution.clashes, ...this.podNameClashes, ...refusals];
  }

  #find<Kind extends NodeObject["kind"]>(kind: Kind, name: ObjectName): OfKind<Kind> | undefined {
    return this.entries.get(objectKey(kind, name))?.object as OfKind<Kind> | undefined;
  }
}

/** The claim that an object is, or the claims that it stands for. */
export function claimsIn(object: NodeObject): Claim[] {
  if (object.kind === "PersistentVolumeClaim") return [object];
  return isWorkload(object) ? templateClaimsOf(object) : [];
}

function retainableIn(entries: Map<string, Entry>): RetainedObject[] {
  const declared = [...entries.values()].filter((entry) => !isSystem(entry));
  return declared.flatMap(({ object }) => (isRetainable(object) ? object : claimsIn(object)));
}

export function desiredPodsOf({ object, pods, template, source, declaration: { refusal } }: Entry): DesiredPod[] {
  const unsupported = refusal && formatDiagnostic(refusal);
  return (object.kind === "CronJob" && template ? [template] : pods).map((pod) => ({ pod, source, unsupported }));
}

function toStore({ source, declarations }: Contents, owned: Entry[] = []): StoredContents {
  const renamed = owned.flatMap(({ key, podPrefix, declaration }) =>
    podPrefix && podPrefix !== declaration.name ? [[key, podPrefix]] : [],
  );
  const podPrefixes = renamed.length > 0 ? Object.fromEntries(renamed) : undefined;
  return { source, declarations, owns: owned.map(({ key }) => key).sort(), podPrefixes };
}

function storedInForce(manifests: StoredContents[]): Previous {
  return new Map(
    manifests.flatMap((manifest) => {
      const owns = new Set(manifest.owns);
      return definitionsOf(manifest)
        .filter(({ key }) => owns.has(key))
        .map((definition) => [definition.key, { ...definition, podPrefix: manifest.podPrefixes?.[definition.key] }]);
    }),
  );
}

function changedObjects(before: Map<string, Entry>, after: Map<string, Entry>): NodeObject[] {
  const essence = (entry: Entry | undefined) =>
    entry && [entry.object, entry.source, entry.declaration.refusal, entry.declaration.run, entry.pods.length];
  return [...new Map([...before, ...after])]
    .filter(([key]) => !Bun.deepEquals(essence(before.get(key)), essence(after.get(key))))
    .flatMap(([, { object }]) => [object, ...(isWorkload(object) ? templateClaimsOf(object) : [])]);
}

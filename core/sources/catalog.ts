import { Notifier } from "../lib/notifier";
import { podsIn } from "../manifests/workload-pods";
import {
  type Claim,
  type ConfigMap,
  type Diagnostic,
  formatDiagnostic,
  type NodeObject,
  type ObjectLookup,
  type Secret,
  type Service,
  type Source,
} from "../model/manifest";
import type { ObjectName } from "../model/pod";
import type { DesiredPod } from "../model/record";
import type { Store, StoredManifest } from "../model/store";
import {
  type Contents,
  type Entry,
  entriesOf,
  handOver,
  keyOf,
  objectKey,
  type Resolution,
  resolve,
  sourceKey,
} from "./precedence";

type OfKind<Kind> = Extract<NodeObject, { kind: Kind }>;

const NONE: NodeObject[] = [];

/**
 * What the node should run: the last good contents of every file, URL and sync, merged. It is stored, so a source that
 * is broken or away after a restart changes nothing.
 */
export class Catalog implements ObjectLookup {
  /** The objects that appeared, changed, moved or went. */
  readonly changes = new Notifier<NodeObject[]>();
  #stored: Map<string, StoredManifest>;
  #resolution: Resolution;
  #byKind: Map<string, NodeObject[]> | undefined;

  constructor(
    private readonly store: Pick<Store, "manifests" | "updateManifests">,
    /** Whether this agent keeps a source up to date. */
    readonly follows: (source: Source) => boolean,
    /** The definitions that were in force, if not those that the store says. */
    inForce?: Map<string, Entry>,
  ) {
    const manifests = store.manifests();
    this.#stored = new Map(manifests.map((manifest) => [sourceKey(manifest.source), manifest]));
    this.#resolution = resolve(manifests, inForce ?? ownedEntries(manifests));
  }

  get contents(): Contents[] {
    return [...this.#stored.values()];
  }

  get entries(): Map<string, Entry> {
    return this.#resolution.entries;
  }

  contentsOf(source: Source): Contents | undefined {
    return this.#stored.get(sourceKey(source));
  }

  /** Sets and drops followed sources in one step, so that a pod that moves between two is never unwanted. */
  update(put: Contents[], drop: Source[] = []): void {
    const replaced = new Set([...put.map(({ source }) => source), ...drop].map(sourceKey));
    const others = this.contents.filter(({ source }) => !replaced.has(sourceKey(source)));
    this.replace(handOver([...others, ...put], this.follows));
  }

  replace(contents: Contents[]): void {
    const before = this.entries;
    const resolution = resolve(contents, before);
    const owners = Map.groupBy(resolution.entries.values(), ({ source }) => sourceKey(source));
    const stored = new Map(
      contents.map(({ source, declarations }) => {
        const owns = (owners.get(sourceKey(source)) ?? []).map(({ object }) => keyOf(object)).sort();
        return [sourceKey(source), { source, declarations, owns }];
      }),
    );
    const put = [...stored].filter(([key, manifest]) => !Bun.deepEquals(manifest, this.#stored.get(key)));
    const drop = [...this.#stored].filter(([key]) => !stored.has(key));
    if (put.length + drop.length === 0) return;
    this.store.updateManifests(
      put.map(([, manifest]) => manifest),
      drop.map(([, { source }]) => source),
    );
    this.#stored = stored;
    this.#resolution = resolution;
    this.#byKind = undefined;
    this.changes.notify(changedObjects(before, resolution.entries));
  }

  /** As they were written, with one for each CronJob. Which of them run now is for the controllers to say. */
  pods(): DesiredPod[] {
    return [...this.entries.values()].flatMap((entry) => desiredPod(entry) ?? []);
  }

  services(): Service[] {
    return this.all("Service");
  }

  all<Kind extends NodeObject["kind"]>(kind: Kind): OfKind<Kind>[] {
    this.#byKind ??= Map.groupBy(
      this.entries.values().map(({ object }) => object),
      (object) => object.kind,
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
    return this.#find("PersistentVolumeClaim", name);
  }

  /** Objects defined twice, and pods that need what podwright cannot give. */
  problems(): Diagnostic[] {
    const refusals = this.contents.flatMap(({ declarations }) => declarations.flatMap(({ refusal }) => refusal ?? []));
    return [...this.#resolution.clashes, ...refusals];
  }

  #find<Kind extends NodeObject["kind"]>(kind: Kind, name: ObjectName): OfKind<Kind> | undefined {
    return this.entries.get(objectKey(kind, name))?.object as OfKind<Kind> | undefined;
  }
}

export function desiredPod({ object, source, declaration: { refusal } }: Entry): DesiredPod | undefined {
  const [pod] = podsIn(object);
  return pod && { pod, source, unsupported: refusal && formatDiagnostic(refusal) };
}

function ownedEntries(manifests: StoredManifest[]): Map<string, Entry> {
  const owned = manifests.flatMap((manifest) => {
    const owns = new Set(manifest.owns);
    return entriesOf(manifest).filter(({ object }) => owns.has(keyOf(object)));
  });
  return new Map(owned.map((entry) => [keyOf(entry.object), entry]));
}

function changedObjects(before: Map<string, Entry>, after: Map<string, Entry>): NodeObject[] {
  const essence = (entry: Entry | undefined) => entry && [entry.object, entry.source, entry.declaration.refusal];
  return [...new Map([...before, ...after])]
    .filter(([key]) => !Bun.deepEquals(essence(before.get(key)), essence(after.get(key))))
    .map(([, { object }]) => object);
}

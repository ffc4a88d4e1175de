import type { AppFacts } from "../apps/plan";
import type { Revision } from "../model/app";
import type { AppEntry, ConfigUser, ConfigView, Inventory, ObjectEntry } from "../model/inventory";
import { type ConfigMap, isSystem, type NodeObject, type ObjectRef, type Secret } from "../model/manifest";
import { type Pod, WORKLOAD_ANNOTATION } from "../model/pod";
import { hasStopped, type PodRecord } from "../model/record";
import { traitsOf } from "../model/source-traits";
import { workloadLabel } from "../model/workload";
import { referencesOf } from "../podspec/references";
import type { Catalog } from "../sources/catalog";
import { type Entry, objectKey } from "../sources/entry";
import type { PodRecords } from "../store/pod-records";
import type { WorkloadManager } from "../workloads/manager";

interface InventoryParts {
  catalog: Catalog;
  workloads: Pick<WorkloadManager, "declared" | "recordsOf">;
  records: Pick<PodRecords, "all">;
}

type Facts = Pick<AppFacts, "hasData" | "imagesOf">;

/** presentInventory lists a node's apps and objects, with an agent or without. It never asks the engine. */
export function presentInventory(node: InventoryParts, facts: Facts): Inventory {
  const { catalog, records } = node;
  const entries = [...catalog.entries.values()].filter((entry) => !isSystem(entry));
  const byApp = Map.groupBy(entries, ({ declaration }) => declaration.app);
  const names = new Set([...catalog.apps.keys(), ...byApp.keys()].filter((name) => name !== undefined));
  const users = usersByObject(entries, records.all());
  const declared = entries.flatMap((entry) => (isConfig(entry.object) ? configView(entry.object, users, entry) : []));
  const retained = catalog.retained
    .filter(isConfig)
    .map((object) => withAppOfUsers(configView(object, users), entries));
  return {
    apps: [...names].sort().flatMap((name) => appEntry(catalog, name, byApp.get(name) ?? [], facts) ?? []),
    objects: entries.map((entry) => objectEntry(node, entry)).sort(compareObjects),
    configs: [...declared, ...retained].sort(compareObjects),
  };
}

/** Returns nothing for a followed release whose files are gone: its record has nothing that a user could use. */
function appEntry(catalog: Catalog, name: string, entries: Entry[], facts: Facts): AppEntry | undefined {
  const { project, releases, revisions = [], keptClaims = [] } = catalog.apps.get(name) ?? {};
  if (entries.length + revisions.length + keptClaims.length === 0) return undefined;
  const claims = keptClaims.map((claim) => {
    const [namespace = "", claimName = ""] = claim.split("/");
    return { namespace, name: claimName };
  });
  // A revision's images are stored only when the next one is made, so those of the last come from its pods.
  const running = entries.map((entry) => [entry.key, { ...entry.declaration.pinnedImages, ...facts.imagesOf(entry) }]);
  const withRunning = (last: Revision): Revision => ({ ...last, images: Object.fromEntries(running) });
  return {
    name,
    project: project?.piped ? undefined : project?.folder,
    revisions: [...revisions.slice(0, -1), ...revisions.slice(-1).map(withRunning)],
    releases,
    keptClaims: claims.filter((claim) => !catalog.claim(claim) && facts.hasData(claim)),
  };
}

function objectEntry({ catalog, workloads }: InventoryParts, { key, source, declaration }: Entry): ObjectEntry {
  const { kind, namespace, name, app, line, release, hook, run, pinnedImages } = declaration;
  const file = declaration.rendered?.file;
  const declared = workloads.declared(key);
  const podUids = declared ? workloads.recordsOf(declared).map(({ pod }) => pod.metadata.uid) : [];
  const followed = catalog.follows(source);
  return { kind, namespace, name, app, source, file, line, followed, release, hook, run, pinnedImages, podUids };
}

function isConfig(object: NodeObject): object is ConfigMap | Secret {
  return object.kind === "ConfigMap" || object.kind === "Secret";
}

/** Each field is named here, so that neither a value nor an annotation can come along. A retained object has no `entry`. */
function configView(object: ConfigMap | Secret, users: Map<string, ConfigUser[]>, entry?: Entry): ConfigView {
  const { kind, metadata, immutable } = object;
  const usedBy = users.get(objectKey(kind, metadata)) ?? [];
  return {
    kind,
    namespace: metadata.namespace,
    name: metadata.name,
    state: !entry ? "Retained" : usedBy.length > 0 ? "InUse" : "Unused",
    app: entry?.declaration.app,
    source: entry?.source,
    file: entry?.declaration.rendered?.file,
    line: entry?.declaration.line,
    type: object.kind === "Secret" ? object.type || "Opaque" : undefined,
    immutable,
    keys: Object.keys({ ...object.data, ...(object.kind === "ConfigMap" && object.binaryData) }).sort(),
    usedBy,
  };
}

/** A retained object is stored with no app, so it is shown with that of the workload whose old pods use it. */
function withAppOfUsers(config: ConfigView, entries: Entry[]): ConfigView {
  const owners = new Set(config.usedBy.map(({ name, partOf }) => partOf ?? name));
  const owner = entries.find(
    ({ object }) => object.metadata.namespace === config.namespace && owners.has(workloadLabel(object)),
  );
  return { ...config, app: owner?.declaration.app };
}

/** Lists, by `objectKey`, the manifests that name an object, and the pods that name it and have not ended. */
function usersByObject(entries: Entry[], records: PodRecord[]): Map<string, ConfigUser[]> {
  const users = new Map<string, Map<string, ConfigUser>>();
  const add = (pod: Pod, user: Omit<ConfigUser, "uses">): void => {
    for (const { kind, name, use } of referencesOf(pod)) {
      const key = objectKey(kind, { namespace: pod.metadata.namespace, name });
      const known = users.get(key) ?? new Map<string, ConfigUser>();
      const uses = new Set(known.get(user.name)?.uses).add(use);
      users.set(key, known.set(user.name, { ...user, uses: [...uses] }));
    }
  };
  for (const { object, template } of entries) if (template) add(template, { name: workloadLabel(object) });
  for (const { pod } of records.filter((record) => traitsOf(record).objects === "catalog" && !hasStopped(record)))
    add(pod, { name: `pod/${pod.metadata.name}`, partOf: pod.metadata.annotations?.[WORKLOAD_ANNOTATION] });
  const byName = (a: ConfigUser, b: ConfigUser): number => a.name.localeCompare(b.name, "en", { numeric: true });
  return new Map([...users].map(([key, known]) => [key, [...known.values()].sort(byName)]));
}

function compareObjects(a: ObjectRef, b: ObjectRef): number {
  const order = ({ namespace, kind, name }: ObjectRef): string => `${namespace} ${kind} ${name}`;
  return order(a) < order(b) ? -1 : 1;
}

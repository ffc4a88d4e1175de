import { messageOf } from "../lib/errors";
import type { Logger } from "../lib/logger";
import type { ObjectLookup } from "../model/manifest";
import type { ObjectName, Pod } from "../model/pod";
import { hasStopped } from "../model/record";
import { traitsOf } from "../model/source-traits";
import { referencesOf } from "../podspec/references";
import type { Catalog } from "../sources/catalog";
import { type Entry, objectKey } from "../sources/entry";
import { keyOfObject, type RetainedObject } from "../sources/retained";
import type { PodRecords } from "../store/pod-records";
import { declaredOf } from "./declared";
import type { WorkloadManager } from "./manager";
import { ownerKeyOf, ownerKeysOf } from "./members";

interface RetentionDeps {
  catalog: Catalog;
  records: Pick<PodRecords, "all" | "get" | "changes">;
  workloads: Pick<WorkloadManager, "pods" | "changes">;
  logger: Pick<Logger, "warn">;
}

/**
 * retainForOldPods makes the catalog keep a removed ConfigMap, Secret or claim while a pod of an earlier version uses it.
 *
 * For example, one edit replaces `settings-aaaa` by `settings-bbbb`, in the catalog and in the template of `web`. The old
 * `web-0` can still restart on `settings-aaaa`, which goes when the rollout has replaced the last such pod.
 */
export function retainForOldPods({ catalog, records, workloads, logger }: RetentionDeps): void {
  catalog.retainWhile((entries) => {
    const present = records.all().filter((record) => traitsOf(record).objects === "catalog" && !hasStopped(record));
    // A controller may want a pod of the old version that has no record yet, as after an eviction.
    const coming = workloads.pods().filter(({ pod }) => !records.get(pod.metadata.uid));
    return new Set([...present, ...coming].flatMap(({ pod }) => outdatedReferences(pod, entries)));
  });
  let isDue = false;
  const releaseSoon = (): void => {
    if (isDue || catalog.retained.length === 0) return;
    isDue = true;
    queueMicrotask(() => {
      isDue = false;
      try {
        catalog.releaseUnused();
      } catch (error) {
        logger.warn(`cannot forget the objects that only old pods used: ${messageOf(error)}`, {
          reason: "StoreFailed",
        });
      }
    });
  };
  records.changes.listen(({ after }) => (after && !hasStopped(after)) || releaseSoon());
  workloads.changes.listen(releaseSoon);
  catalog.changes.listen(releaseSoon);
  releaseSoon();
}

/** withRetained adds to `declared` the retained objects that this pod may use. A pod of the current version gets none. */
export function withRetained(
  declared: ObjectLookup,
  catalog: Pick<Catalog, "retained" | "entries">,
  pod: Pod,
): ObjectLookup {
  if (catalog.retained.length === 0) return declared;
  const find = <Kind extends RetainedObject["kind"]>(kind: Kind, name: ObjectName) => {
    const key = objectKey(kind, name);
    const object = catalog.retained.find((one) => keyOfObject(one) === key);
    const mayUse = object && outdatedReferences(pod, catalog.entries).includes(key);
    return mayUse ? (object as Extract<RetainedObject, { kind: Kind }>) : undefined;
  };
  return {
    configMap: (name) => declared.configMap(name) ?? find("ConfigMap", name),
    secret: (name) => declared.secret(name) ?? find("Secret", name),
    claim: (name) => declared.claim(name) ?? find("PersistentVolumeClaim", name),
    claimedVolume: (name) => declared.claimedVolume?.(name),
  };
}

/** outdatedReferences returns the keys of the objects that a pod uses, and that its workload's or its own manifest does not. */
function outdatedReferences(pod: Pod, entries: Map<string, Entry>): string[] {
  const byOwner = declaredReferences(entries);
  return referenceKeysOf(pod).filter((key) => !ownerKeysOf(pod).some((owner) => byOwner.get(owner)?.has(key)));
}

// The catalog makes a new map of entries at each change.
const knownReferences = new WeakMap<Map<string, Entry>, Map<string, Set<string>>>();

function declaredReferences(entries: Map<string, Entry>): Map<string, Set<string>> {
  const byOwner =
    knownReferences.get(entries) ??
    new Map(
      [...entries.values()]
        .flatMap((entry) => declaredOf(entry) ?? [])
        .map((one) => [ownerKeyOf(one), new Set([one.template, ...one.pods].flatMap(referenceKeysOf))]),
    );
  knownReferences.set(entries, byOwner);
  return byOwner;
}

function referenceKeysOf(pod: Pod): string[] {
  return referencesOf(pod).map(({ kind, name }) => objectKey(kind, { namespace: pod.metadata.namespace, name }));
}

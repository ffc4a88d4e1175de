import type { ObjectChange, SyncPlan } from "../apps/plan";
import { isSystem } from "../model/manifest";
import type { SyncChange } from "../model/sync";
import { isWorkload } from "../model/workload";
import type { Catalog } from "../sources/catalog";
import type { Entry } from "../sources/entry";
import { type PodChangeDeps, podChanges } from "./pod-changes";
import { addToScope, type RestartDeps } from "./restart";

function systemWorkloads({ entries }: Catalog): Entry[] {
  return [...entries.values()].filter((entry) => isSystem(entry) && isWorkload(entry.object));
}

/**
 * systemChanges lists what a sync must wait for beside its own objects: the system workloads that it changes or that
 * serve its objects, and the system pods that nothing wants any more.
 */
export function systemChanges(node: PodChangeDeps, { after, changes }: SyncPlan): SyncChange[] {
  const applied = changes.flatMap((change) => change.after?.object ?? []);
  const needed = new Set(
    after.systemParts.filter((part) => applied.some((object) => part.serves(object, after))).map(({ name }) => name),
  );
  const wanted = systemWorkloads(after).flatMap((entry): SyncChange | [] => {
    const { kind, namespace, name } = entry.declaration;
    const revision = entry.template?.metadata.uid;
    const before = node.catalog.entries.get(entry.key);
    const action = !before ? "create" : before.template?.metadata.uid === revision ? "unchanged" : "update";
    // A new executable or flag changes a part before any sync does, and this sync goes on with that rollout.
    const status = node.workloads.view(entry.key);
    const isRolling = status?.condition !== "Stalled" && status?.pods.some(({ upToDate }) => !upToDate);
    return action !== "unchanged" || isRolling || needed.has(entry.source.origin)
      ? { kind, namespace, name, action, revision }
      : [];
  });
  const withdrawn = systemWorkloads(node.catalog)
    .filter(({ key }) => !after.entries.has(key))
    .map((before): ObjectChange => ({ action: "delete", declaration: before.declaration, before }));
  const abandoned = node.records
    .all()
    .filter((record) => isSystem(record) && !node.desired.get(record.pod.metadata))
    .map(({ pod: { metadata } }): SyncChange => {
      return { kind: "Pod", namespace: metadata.namespace, name: metadata.name, action: "delete" };
    });
  return [...wanted, ...(withdrawn.length > 0 ? withdrawn.flatMap(podChanges(node, after)) : []), ...abandoned];
}

/** A sync with no agent looks after all system pods, whatever it names. */
export function addSystemToScope(deps: RestartDeps & Pick<PodChangeDeps, "catalog" | "records">): void {
  for (const { key } of systemWorkloads(deps.catalog)) addToScope(deps, key);
  for (const { pod } of deps.records.all().filter(isSystem)) deps.pods.addToScope(pod.metadata);
}

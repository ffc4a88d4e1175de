import { isSystem } from "../model/manifest";
import type { SyncChange } from "../model/sync";
import type { PodManager } from "../pods/manager";
import type { PodRecords } from "../store/pod-records";

/**
 * podsObserved resolves when the records of a sync's pods and of the system pods have been checked against the engine,
 * or that has failed. Until then a record may say that a pod is ready whose containers went while no agent ran.
 */
export async function podsObserved(
  { records, pods }: { records: PodRecords; pods: Pick<PodManager, "idle"> },
  changes: SyncChange[],
): Promise<void> {
  const named = changes.flatMap((change) => (change.kind === "Pod" ? records.named(change) : []));
  const uids = [...named, ...records.all().filter(isSystem)].map(({ pod }) => pod.metadata.uid);
  const isDone = (): boolean => uids.every((uid) => !records.get(uid) || records.isObserved(uid));
  if (isDone()) return;
  const { promise, resolve } = Promise.withResolvers<void>();
  const cancel = records.firstObservations.listen(() => isDone() && resolve());
  await Promise.race([promise, pods.idle()]).finally(cancel);
}

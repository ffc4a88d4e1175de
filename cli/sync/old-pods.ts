import { isReady } from "../../core/model/pod";
import type { SyncChange } from "../../core/model/sync";
import type { Lingering, PodView, Snapshot } from "../../core/model/view";
import { goalStateOf } from "./goal";

/** lingeringPod finds the pod of a deletion, if that runs on for a Service. */
export function lingeringPod({ pods }: Snapshot, { namespace, name }: SyncChange): PodView | undefined {
  return pods.find(
    ({ pod: { metadata }, lingering }) => lingering && metadata.namespace === namespace && metadata.name === name,
  );
}

/** successorsHaveFailed tells whether an old pod waits in vain. `failed` are the changes that the command has given up on. */
export function successorsHaveFailed(
  { awaits, successorUids }: Lingering,
  snapshot: Snapshot,
  failed: SyncChange[],
): boolean {
  const views = snapshot.pods
    .flatMap((view) => [view, view.successor ?? []].flat())
    .filter(({ pod }) => successorUids.includes(pod.metadata.uid));
  // A successor that is Ready is about to be available, and that may make room for the others.
  if (views.some(({ pod }) => isReady(pod.status))) return false;
  const hasFailed = ({ kind, namespace, name }: Lingering["awaits"][number]): boolean =>
    [...failed, ...snapshot.workloads.filter(({ condition }) => condition === "Stalled")].some(
      (one) => one.kind === kind && one.namespace === namespace && one.name === name,
    );
  const allFailed = views.length > 0 && views.every((view) => goalStateOf(view, "ready", snapshot) === "failed");
  return allFailed || awaits.every(hasFailed);
}

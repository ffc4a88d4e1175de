import type { ClaimLookup } from "../admission/one-writer";
import type { Declaration } from "../model/manifest";
import type { Pod } from "../model/pod";
import type { PodRecord } from "../model/record";
import type { SyncChange } from "../model/sync";
import { isWorkload, type ReplicatedWorkload } from "../model/workload";
import { type Entry, objectKey } from "../sources/precedence";
import { sameContent } from "./generation";
import type { WorkloadManager } from "./manager";
import { isServing } from "./pod-health";
import { describeStrategy } from "./strategy";

const podsOf = (declaration: Declaration | undefined): Pod[] =>
  declaration?.objects.filter((object) => object.kind === "Pod") ?? [];

function replicatedIn(declaration: Declaration | undefined): ReplicatedWorkload | undefined {
  const workload = declaration?.objects.find(isWorkload);
  return workload?.kind === "Job" || workload?.kind === "CronJob" ? undefined : workload;
}

/** Adds to a sync's plan which way each edit will go. */
export function withStrategies(
  changes: SyncChange[],
  before: Map<string, Entry>,
  given: Declaration[],
  workloads: Pick<WorkloadManager, "declared" | "recordsOf">,
  claimsAfter: ClaimLookup,
): SyncChange[] {
  const strategies = new Map<string, string>();
  for (const declaration of given) {
    const workload = replicatedIn(declaration);
    if (!workload) continue;
    const key = objectKey(workload.kind, workload.metadata);
    const earlier = before.get(key)?.declaration;
    const pods = podsOf(declaration);
    const [was, is] = [podsOf(earlier)[0], pods[0]];
    const releases = heldBack(workload) < heldBack(replicatedIn(earlier));
    if (!was || !is || (!releases && was.metadata.uid === is.metadata.uid)) continue;
    const declared = workloads.declared(key);
    const goesBack = declared && isServedBy(pods, workloads.recordsOf(declared));
    strategies.set(
      key,
      goesBack
        ? "its ready pods have this version already, and stay"
        : describeStrategy(workload, pods.length, [is, was], claimsAfter),
    );
  }
  return changes.map((change) => {
    const key = objectKey(change.kind, change);
    return strategies.has(key) ? { ...change, strategy: strategies.get(key) } : change;
  });
}

/** Whether some of these pods are ready, and no other version is under their names. */
function isServedBy(pods: Pod[], records: PodRecord[]): boolean {
  const byName = new Map(pods.map((pod) => [pod.metadata.name, pod]));
  const matches = records.filter(isServing).flatMap(({ pod }) => {
    const wanted = byName.get(pod.metadata.name);
    return wanted ? sameContent(pod, wanted) : [];
  });
  return matches.length > 0 && matches.every(Boolean);
}

/** The keys of the pods that stay as they are, whatever their template says. */
export function heldBackPods(given: Declaration[]): Set<string> {
  const pods = given.flatMap((declaration) => podsOf(declaration).slice(0, heldBack(replicatedIn(declaration))));
  return new Set(pods.map(({ metadata }) => objectKey("Pod", metadata)));
}

/** How many of its first pods an edit leaves alone. */
function heldBack(workload: ReplicatedWorkload | undefined): number {
  const { paused, strategy, partition = 0 } = workload?.spec ?? {};
  return paused || strategy === "OnDelete" ? Number.POSITIVE_INFINITY : partition;
}

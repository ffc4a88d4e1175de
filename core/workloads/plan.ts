import type { Declaration } from "../model/manifest";
import type { Pod } from "../model/pod";
import type { SyncChange } from "../model/sync";
import { isWorkload, type ReplicatedWorkload } from "../model/workload";
import { type Entry, objectKey } from "../sources/precedence";
import { describeStrategy } from "./strategy";

const podsOf = (declaration: Declaration | undefined): Pod[] =>
  declaration?.objects.filter((object) => object.kind === "Pod") ?? [];

/** Adds to a sync's plan which way each edit will go, and takes back the replacement of pods that stay as they are. */
export function withStrategies(changes: SyncChange[], before: Map<string, Entry>, given: Declaration[]): SyncChange[] {
  const strategies = new Map<string, string>();
  const staying = new Set<string>();
  for (const declaration of given) {
    const workload = declaration.objects.find(isWorkload);
    if (!workload || workload.kind === "Job" || workload.kind === "CronJob") continue;
    const key = objectKey(workload.kind, workload.metadata);
    const pods = podsOf(declaration);
    const [was, is] = [podsOf(before.get(key)?.declaration)[0], pods[0]];
    if (!was || !is || was.metadata.uid === is.metadata.uid) continue;
    strategies.set(key, describeStrategy(workload, pods.length, [is, was]));
    for (const { metadata } of pods.slice(0, heldBack(workload))) staying.add(objectKey("Pod", metadata));
  }
  return changes.map((change) => {
    const key = objectKey(change.kind, change);
    if (change.action === "replace" && staying.has(key)) return { ...change, action: "unchanged", reason: undefined };
    return strategies.has(key) ? { ...change, strategy: strategies.get(key) } : change;
  });
}

/** How many of its first pods an edit leaves alone. */
function heldBack({ spec }: ReplicatedWorkload): number {
  return spec.paused || spec.strategy === "OnDelete" ? Number.POSITIVE_INFINITY : (spec.partition ?? 0);
}

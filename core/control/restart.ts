import type { ClaimLookup } from "../admission/one-writer";
import { Failure } from "../lib/errors";
import { fullName, type ObjectName } from "../model/pod";
import type { RestartRequest, SyncChange, SyncResult } from "../model/sync";
import { strategyOf } from "../model/workload";
import type { PodManager } from "../pods/manager";
import type { DesiredPods } from "../sources/desired-pods";
import { objectKey } from "../sources/entry";
import type { Declared } from "../workloads/declared";
import type { WorkloadManager } from "../workloads/manager";
import { describeStrategy } from "../workloads/strategy";

export interface RestartDeps {
  catalog: ClaimLookup;
  desired: DesiredPods;
  workloads: WorkloadManager;
  pods: PodManager;
}

interface Target {
  declared: Declared;
  podName?: string;
}

/** Returns once the request is stored. A workload's pod is restarted through its workload, which the result names. */
export function restart(deps: RestartDeps, { targets, resume }: RestartRequest): SyncResult {
  const unique = new Map(targets.map((target) => [objectKey(target.kind, target), target]));
  const found = [...unique.values()].map((target) => find(deps, target));
  if (!resume) deps.workloads.restart(found.map(({ declared, podName }) => ({ key: declared.key, podName })));
  const owners = [...new Set(found.map(({ declared }) => declared))];
  for (const { key } of owners) addToScope(deps, key);
  return { changes: owners.map((declared) => changeOf(deps, declared)), notes: [] };
}

/** Returns the keys of the workloads and Pods that a request restarts, in whole or in part. */
export function restartedKeys(deps: RestartDeps, { targets }: RestartRequest): string[] {
  return [...new Set(targets.map((target) => find(deps, target).declared.key))];
}

/** Adds a workload or a Pod that a command has named to the scope, and tries its pods' failed steps again. */
export function addToScope({ desired, workloads, pods }: RestartDeps, key: string): void {
  const names = new Map(workloads.addToScope(key).map((name) => [fullName(name), name]));
  for (const name of names.values()) pods.addToScope(desired.runningName(name));
}

function find({ desired, workloads }: RestartDeps, target: ObjectName & { kind: string }): Target {
  const subject = `${target.kind.toLowerCase()} "${target.name}"`;
  const name = target.kind === "Pod" ? (desired.writtenName(target) ?? target) : undefined;
  const declared = name ? workloads.ownerOf(name) : workloads.declared(objectKey(target.kind, target));
  if (declared) return { declared, podName: declared.workload && name?.name };
  if (name && desired.get(target)) {
    throw new Failure("failed", `${subject} comes from the API server. Delete it with kubectl.`);
  }
  throw new Failure("not-found", `${subject} has no manifest in namespace "${target.namespace}".`);
}

function changeOf({ catalog, desired, workloads }: RestartDeps, declared: Declared): SyncChange {
  const { key, kind, namespace, name, workload, pods } = declared;
  if (!workload) {
    const uid = workloads.pod(declared)?.pod.metadata.uid;
    return { kind, ...desired.runningName(declared), action: "replace", uid };
  }
  const change: SyncChange = { kind, namespace, name, action: "update", revision: workloads.view(key)?.revision };
  if (workload.kind === "Job") return change;
  if (workload.kind === "CronJob") {
    return { ...change, run: workloads.view(key)?.schedule?.runs.findLast((run) => run.manual)?.name };
  }
  const atOnce = strategyOf(workload).type === "OnDelete";
  return {
    ...change,
    strategy: atOnce ? undefined : describeStrategy(workload, pods.length, pods.slice(0, 1), catalog),
  };
}

import { printable } from "../../core/lib/text";
import { allContainerStatuses, isFinished, type Pod } from "../../core/model/pod";
import type { SyncChange } from "../../core/model/sync";
import type { PodView } from "../../core/model/view";
import { print, say } from "../output";
import { fitTo } from "../status/fit";
import { toJson } from "../status/serialize";
import { timeAndAge } from "../status/wording";
import type { ChangeResult } from "./assess";
import type { WaitFlags } from "./flags";

const DONE = {
  create: "created",
  replace: "replaced",
  update: "updated",
  unchanged: "unchanged",
  delete: "deleted",
  absent: "not found",
};
/** These take time with a pod, and may not come off. */
const UNDER_WAY: Partial<typeof DONE> = { replace: "replacing", delete: "deleting" };

/** With -o json, stdout is for the PodList alone. */
export function resultLine({ output }: Pick<WaitFlags, "output">, text: string): void {
  if (output) say(fitTo(process.stderr, text));
  else print(fitTo(process.stdout, text));
}

export function printPodList(items: Pod[]): void {
  print(toJson({ apiVersion: "v1", kind: "PodList", metadata: {}, items }));
}

/** `pod/web`, with its namespace if that is not the command's. */
export function subjectOf(
  { kind, name, namespace }: Pick<SyncChange, "kind" | "name" | "namespace">,
  usual: string,
): string {
  return `${kind.toLowerCase()}/${name}${namespace === usual || namespace === "" ? "" : ` (namespace ${namespace})`}`;
}

export function describeChange(change: SyncChange, namespace: string, dryRun: boolean): string {
  const { action, reason, pending, strategy } = change;
  const subject = subjectOf(change, namespace);
  if (pending) return `${subject} is still to be ${DONE[pending]}, for an earlier change`;
  const acts = action !== "unchanged" && action !== "absent";
  const verb =
    dryRun && acts ? `would be ${DONE[action]}` : (change.kind === "Pod" && UNDER_WAY[action]) || DONE[action];
  const hook = change.hook ? ` (${change.hook} hook)` : "";
  const why = reason && (dryRun || action !== "create") ? `: ${reason}` : "";
  return printable(`${subject} ${verb}${why}${hook}${strategy ? ` (${strategy})` : ""}`);
}

/** A line for each pod, and then one for their workload. */
export function describeSuccess(result: ChangeResult, namespace: string, begunAt: number): string[] {
  const { change, goal, view, workload, members = [] } = result;
  const subject = subjectOf(change, namespace);
  const stateOf = (one: PodView | undefined): string => {
    if (!isFinished(one?.pod.status)) return goal;
    return one?.pod.status.phase === "Succeeded" ? "completed" : "failed";
  };
  if (!workload) return [`${subject} ${change.action === "delete" ? "deleted" : stateOf(view)}`];
  return [
    ...members.map(({ name, view }) => `${subjectOf({ ...change, kind: "Pod", name }, namespace)} ${stateOf(view)}`),
    `${subject} ${workloadState(result, begunAt)}`,
  ];
}

function workloadState(result: ChangeResult, begunAt: number): string {
  const { change, goal, workload, status } = result;
  if (!status) {
    if (change.run) return "completed";
    const next = workload?.schedule?.nextRunAt;
    if (workload?.condition === "Suspended") return "suspended";
    return next === undefined ? "has no time to run at" : `scheduled: next at ${timeAndAge(next, Date.now())}`;
  }
  switch (status.condition) {
    case "Complete":
      return endedEarlierAt(result, begunAt) === undefined ? "completed" : "not run again";
    case "Running":
      return "is still running";
    case "Suspended":
    case "Paused":
      return status.condition.toLowerCase();
    default:
      return goal;
  }
}

/** When a Job or a Pod ended, if the command has found it so and has run nothing. */
export function endedEarlierAt({ change, view, status }: ChangeResult, begunAt: number): number | undefined {
  const isOver = change.action === "unchanged" && !change.pending && isFinished(view?.pod.status);
  const ends = allContainerStatuses(isOver ? view?.pod.status : undefined).flatMap(
    ({ state }) => Date.parse(state?.terminated?.finishedAt ?? "") || [],
  );
  const at = ends.length > 0 ? Math.max(...ends) : status?.job?.finishedAt;
  return at !== undefined && at < begunAt ? at : undefined;
}

import { Failure, isFailure } from "../../core/lib/errors";
import { printable } from "../../core/lib/text";
import type { History, PastPod } from "../../core/model/history";
import type { LogOptions } from "../../core/model/log-options";
import { containerStatusNamed, WORKLOAD_ANNOTATION } from "../../core/model/pod";
import type { ContainerRef, Snapshot } from "../../core/model/view";
import { pastPodsNamed, readableRuns } from "../past-names";
import { list, podsNamed } from "../pod-names";
import { ago } from "../status/wording";
import { type LogTarget, refOf, type Selection, type SelectTargets } from "./targets";
import { optionsForTry } from "./tries";

/** A LogRead is one log to print. */
export interface LogRead {
  target: ContainerRef;
  /** This throws if the log does not exist, which does not keep the others from being printed. */
  options(): LogOptions;
  /** This tells the user that the log is that of a pod that has gone. */
  note?: string;
}

export interface LogWish {
  selection: Selection;
  select: SelectTargets;
  options: LogOptions;
  try?: number;
  run?: string;
}

/** chooseReads finds the logs that a command means. It turns to the history only where the present pods have none. */
export async function chooseReads(wish: LogWish, snapshot: Snapshot, read: () => Promise<History>): Promise<LogRead[]> {
  const { selection, options } = wish;
  const { namespace, pods: typed } = selection;
  if (wish.run !== undefined) return [readOfRun(wish, wish.run, snapshot, (await read()).pods)];
  let targets: LogTarget[];
  try {
    targets = wish.select(snapshot);
  } catch (error) {
    const isAbsent = isFailure(error, "not-found") || isFailure(error, "no-engine");
    if (typeof typed !== "string" || wish.try !== undefined || !isAbsent) throw error;
    // A wrong container's name in a pod that exists is no reason to look at earlier pods.
    const exists = podsNamed(snapshot, namespace, typed).length > 0;
    const past = exists ? [] : pastPodsNamed((await read()).pods, namespace, typed);
    const reads = readsOfPast(past, selection, options);
    if (reads.length === 0) throw error;
    return reads;
  }
  const past = options.previous && targets.some(isFirstRun) ? (await read()).pods : [];
  return targets.map((target) => {
    const workload = target.view.pod.metadata.annotations?.[WORKLOAD_ANNOTATION];
    const isOfWorkload = typeof typed === "string" && typed.split("/").at(-1) !== target.name;
    const earlier = pastPodsNamed(past, namespace, isOfWorkload && workload ? workload : `pod/${target.name}`).filter(
      ({ runs }) => runs.some(({ container }) => container === target.container),
    );
    const [ofPast] = isFirstRun(target) ? readsOfPast(earlier, target, options) : [];
    return ofPast ?? { target: refOf(target), options: () => optionsForTry(target, options, wish.try) };
  });
}

function isFirstRun({ view, container }: LogTarget): boolean {
  return !view.tryNumber && !containerStatusNamed(view.pod, container)?.lastState?.terminated?.containerID;
}

/**
 * Chooses among pods that have gone. `--previous` asks why something crashed, so it takes the last run that crashed,
 * if one did. Otherwise the last run of the last pod is taken.
 */
function readsOfPast(
  pods: PastPod[],
  { container, allContainers }: { container?: string; allContainers?: boolean },
  options: LogOptions,
): LogRead[] {
  const last = pods.findLast(({ runs }) => runs.length > 0);
  if (!last) return [];
  const known = [...new Set(last.runs.map((run) => run.container))];
  return (allContainers ? known : [container ?? last.defaultContainer]).map((name) => {
    const runs = pods
      .flatMap((pod) => pod.runs.flatMap((run) => (run.container === name ? { ...run, pod } : [])))
      .sort((a, b) => a.endedAt - b.endedAt);
    const run = (options.previous && runs.findLast(({ crash, hasLog }) => crash && hasLog)) || runs.at(-1);
    if (!run) {
      const problem = `pod "${last.name}" has gone, and had no run of container "${name}"`;
      throw new Failure("not-found", `${problem}. Choose one with -c: ${list(known)}`);
    }
    const { pod, id, crash = "ended", endedAt, hasLog } = run;
    const unkept = `no log of container "${name}" was kept when pod "${pod.name}" went: the engine did not give it, or the disk was full`;
    return {
      target: { namespace: pod.namespace, name: pod.name, container: name },
      options() {
        if (!hasLog) throw new Failure("failed", unkept);
        return { ...options, previous: false, instance: id };
      },
      note: printable(`From a pod that has gone: ${pod.name}/${name} ${crash} ${ago(endedAt, Date.now())}`),
    };
  });
}

function readOfRun({ selection, options }: LogWish, typedID: string, snapshot: Snapshot, past: PastPod[]): LogRead {
  const { namespace, pods: typed, container } = selection;
  const name = String(typed);
  const names = new Set(pastPodsNamed(past, namespace, name).map((pod) => pod.name));
  for (const { pod } of podsNamed(snapshot, namespace, name)) names.add(pod.metadata.name);
  const [run, ...others] = readableRuns(snapshot, past).filter(
    (one) =>
      one.namespace === namespace &&
      names.has(one.name) &&
      (container ?? one.container) === one.container &&
      one.id.id.startsWith(typedID),
  );
  const wayOut = "`podwright status NAME` and `status --apps NAME` show the runs whose logs are kept.";
  if (!run || !typedID)
    throw new Failure("not-found", `"${name}" in namespace "${namespace}" has no log of run "${typedID}". ${wayOut}`);
  if (others.some(({ id }) => id.id !== run.id.id))
    throw new Failure("usage", `several runs begin with "${typedID}". Give more of the ID.`);
  return { target: refOf(run), options: () => ({ ...options, instance: run.id }) };
}

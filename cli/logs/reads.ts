import { Failure, isFailure } from "../../core/lib/errors";
import { printable } from "../../core/lib/text";
import type { History, PastPod } from "../../core/model/history";
import type { LogOptions } from "../../core/model/log-options";
import { containerStatusNamed } from "../../core/model/pod";
import type { ContainerRef, Snapshot } from "../../core/model/view";
import { pastPodsNamed, readableRuns } from "../past-names";
import { list, podsNamed } from "../pod-names";
import { ago } from "../status/wording";
import { type EndedRun, endedRunsOf, latestCrash, pastRuns, podsBehind } from "./ended-runs";
import { type LogTarget, refOf, type Selection, type SelectTargets } from "./targets";
import { optionsForTry } from "./tries";

/** A LogRead is one log to print. */
export interface LogRead {
  target: ContainerRef;
  /** This throws if the log does not exist, which does not keep the others from being printed. */
  options(): LogOptions;
  /** This tells the user which run was chosen for them. */
  note?: string;
}

export interface LogWish {
  selection: Selection;
  select: SelectTargets;
  options: LogOptions;
  try?: number;
  run?: string;
}

/** chooseReads finds the logs that a command means. It reads the history only where that may have the log. */
export async function chooseReads(wish: LogWish, snapshot: Snapshot, read: () => Promise<History>): Promise<LogRead[]> {
  const { selection, options } = wish;
  const { namespace, pods: typed } = selection;
  if (wish.run !== undefined) return [readOfRun(wish, wish.run, snapshot, (await read()).pods)];
  const ofWorkload = options.previous ? await previousOfWorkload(wish, snapshot, read) : [];
  if (ofWorkload.length > 0) return ofWorkload;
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
    const earlier = pastPodsNamed(past, namespace, `pod/${target.name}`).filter(({ runs }) =>
      runs.some(({ container }) => container === target.container),
    );
    const [ofPast] = isFirstRun(target) ? readsOfPast(earlier, target, options) : [];
    return ofPast ?? { target: refOf(target), options: () => optionsForTry(target, options, wish.try) };
  });
}

/** With the name of a workload or Service, `--previous` means the latest crash in any of its pods, present or gone. */
async function previousOfWorkload(
  { selection, options }: LogWish,
  snapshot: Snapshot,
  read: () => Promise<History>,
): Promise<LogRead[]> {
  const { namespace, pods: typed, container, allContainers } = selection;
  const pods = typeof typed === "string" ? await podsBehind(snapshot, namespace, typed, read) : undefined;
  if (!pods) return [];
  const runs = [...pastRuns(pods.past), ...pods.present.flatMap(endedRunsOf)].filter(
    (run) => (container ?? run.container) === run.container,
  );
  const groups = allContainers ? [...Map.groupBy(runs, (run) => run.container).values()] : [runs];
  return groups.flatMap((group) => latestCrash(group) ?? []).map((run) => readOfEnded(run, options));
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
    const runs = pastRuns(pods).filter((run) => run.container === name);
    const run = options.previous ? latestCrash(runs) : runs.at(-1);
    if (run) return readOfEnded(run, options);
    const problem = `pod "${last.name}" has gone, and had no run of container "${name}"`;
    throw new Failure("not-found", `${problem}. Choose one with -c: ${list(known)}`);
  });
}

function readOfEnded(run: EndedRun, options: LogOptions): LogRead {
  const { name, container, id, crash = "ended", endedAt, hasLog, isGone } = run;
  const unkept = `no log of container "${container}" was kept when pod "${name}" went: the engine did not give it, or the disk was full`;
  const ending = `${name}/${container} ${crash} ${ago(endedAt, Date.now())}`;
  return {
    target: refOf(run),
    options() {
      if (!hasLog) throw new Failure("failed", unkept);
      return { ...options, previous: false, instance: id };
    },
    note: printable(isGone ? `From a pod that has gone: ${ending}` : ending),
  };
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

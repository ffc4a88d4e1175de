import { SECOND } from "../../core/lib/clock";
import { parseContainerID } from "../../core/model/container-id";
import type { History, PastPod, PastRun } from "../../core/model/history";
import { allContainerStatuses, type ContainerState, type ObjectName, WORKLOAD_ANNOTATION } from "../../core/model/pod";
import type { PodView, Snapshot } from "../../core/model/view";
import { pastPodsNamed } from "../past-names";
import { findService, parseName, podsNamed, podsOfService } from "../pod-names";

/** An EndedRun is a run of a container that is over. Its pod may have gone too. */
export interface EndedRun extends PastRun, ObjectName {
  isGone: boolean;
}

/** podsBehind returns the present and past pods of a workload or Service. It returns nothing for a pod's own name. */
export async function podsBehind(
  snapshot: Snapshot,
  namespace: string,
  typed: string,
  read: () => Promise<History>,
): Promise<{ present: PodView[]; past: PastPod[] } | undefined> {
  const { kind, name } = parseName(typed);
  const service = findService(snapshot, namespace, typed);
  const present = service ? podsOfService(snapshot, service) : podsNamed(snapshot, namespace, typed);
  if (kind === "Pod" || (!kind && present.some(({ pod }) => pod.metadata.name === name))) return undefined;
  // The labels of past pods are not kept, so a Service's past pods are those of the workloads that it selects now.
  const names = service
    ? present.map(({ pod: { metadata } }) => metadata.annotations?.[WORKLOAD_ANNOTATION] ?? `pod/${metadata.name}`)
    : [typed];
  const { pods } = await read();
  const past = [...new Set(names)].flatMap((one) => pastPodsNamed(pods, namespace, one));
  return !kind && present.length === 0 && past.some((pod) => pod.name === name) ? undefined : { present, past };
}

/** pastRuns lists the runs of pods that have gone, oldest first. */
export function pastRuns(pods: PastPod[]): EndedRun[] {
  return pods
    .flatMap(({ namespace, name, runs }) => runs.map((run) => ({ ...run, namespace, name, isGone: true })))
    .sort((a, b) => a.endedAt - b.endedAt);
}

/** endedRunsOf lists the runs of a present pod that `--previous` may mean. */
export function endedRunsOf({ pod: { metadata, status }, earlierTries = [] }: PodView): EndedRun[] {
  const { namespace, name, deletionTimestamp } = metadata;
  const runOf = (container: string, ended: ContainerState["terminated"], isLooping = false): EndedRun[] => {
    const id = parseContainerID(ended?.containerID ?? "");
    if (!ended || !id) return [];
    const crash = ended.exitCode !== 0 || isLooping ? `exited with code ${ended.exitCode}` : undefined;
    const endedAt = Date.parse(ended.finishedAt ?? "") || 0;
    return [{ namespace, name, container, id, endedAt, crash, hasLog: true, isGone: false }];
  };
  const statuses = allContainerStatuses(status);
  const restarted = statuses.flatMap((one) =>
    runOf(one.name, one.lastState?.terminated, one.state?.waiting?.reason === "CrashLoopBackOff"),
  );
  // A Job's previous run is in the try before its present one. A pod that is being deleted was told to stop.
  const lastTry = earlierTries.at(-1)?.status ?? (deletionTimestamp ? undefined : status);
  const failed = allContainerStatuses(lastTry).flatMap((one) => runOf(one.name, one.state?.terminated));
  return [...restarted, ...failed.filter(({ crash }) => crash)];
}

/** latestCrash returns the last run that crashed and has a log, or else the last run. */
export function latestCrash(runs: EndedRun[]): EndedRun | undefined {
  // A status has only whole seconds. Within one second the given order counts.
  const sorted = runs.toSorted((a, b) => Math.floor(a.endedAt / SECOND) - Math.floor(b.endedAt / SECOND));
  return sorted.findLast(({ crash, hasLog }) => crash && hasLog) ?? sorted.at(-1);
}

import { EVICTED } from "../../core/model/eviction";
import { type ContainerStatus, isFinished, isReady, type Pod, roleOf } from "../../core/model/pod";

/** The columns that `kubectl get pods` derives from a pod. */
export interface PodSummary {
  ready: number;
  total: number;
  status: string;
  restarts: number;
  lastRestartAt?: number;
}

export function statusWord(pod: Pod): string {
  return summarize(pod).status;
}

export function summarize(pod: Pod): PodSummary {
  const { status } = pod;
  const inits = status?.initContainerStatuses ?? [];
  const apps = status?.containerStatuses ?? [];
  const sidecarNames = (pod.spec.initContainers ?? [])
    .filter((container) => roleOf(pod, container) === "sidecar")
    .map(({ name }) => name);
  const isSidecar = ({ name }: ContainerStatus): boolean => sidecarNames.includes(name);

  const step = inits.findIndex((init) => init.state?.terminated?.exitCode !== 0 && !(isSidecar(init) && init.started));
  const blocker = inits[step];
  const reached = blocker ? inits.slice(0, step + 1) : inits;
  const initialized = !blocker || status?.conditions?.some((c) => c.type === "Initialized" && c.status === "True");

  let word = status?.reason || status?.phase || "Pending";
  if (blocker) word = `Init:${initWord(blocker) ?? `${step}/${pod.spec.initContainers?.length}`}`;
  if (initialized) word = appWord(pod, apps) ?? word;
  // kubectl says Error or Completed, by the exit that the eviction caused.
  if (status?.reason === EVICTED) word = EVICTED;
  if (pod.metadata.deletionTimestamp && !isFinished(status)) word = "Terminating";

  // Once the app runs, the retries of ordinary init containers no longer count.
  const counted = initialized ? [...reached.filter(isSidecar), ...apps] : reached;
  const restartTimes = counted.map(({ lastState }) => Date.parse(lastState?.terminated?.finishedAt ?? "") || 0);
  const readySidecars = reached.filter((init) => isSidecar(init) && init.started && init.ready);
  return {
    ready: readySidecars.length + (initialized ? apps.filter(isServing).length : 0),
    total: pod.spec.containers.length + sidecarNames.length,
    status: word,
    restarts: counted.reduce((sum, { restartCount }) => sum + restartCount, 0),
    lastRestartAt: Math.max(0, ...restartTimes) || undefined,
  };
}

function isServing({ ready, state }: ContainerStatus): boolean {
  return ready && state?.running !== undefined;
}

/** Why a container does not run. */
function stateWord({ state }: ContainerStatus): string | undefined {
  const ended = state?.terminated;
  if (!ended) return state?.waiting?.reason || undefined;
  return ended.reason || (ended.signal ? `Signal:${ended.signal}` : `ExitCode:${ended.exitCode}`);
}

function initWord(init: ContainerStatus): string | undefined {
  const word = stateWord(init);
  return word === "PodInitializing" ? undefined : word;
}

/** Takes the pod's status word from the first container that does not run, unless that has only completed. */
function appWord(pod: Pod, apps: ContainerStatus[]): string | undefined {
  const word = apps.map(stateWord).find(Boolean);
  if (word !== "Completed") return word;
  const running = apps.some(isServing);
  if (running && isReady(pod.status)) return "Running";
  const failed = apps.find(({ state }) => state?.terminated && state.terminated.exitCode !== 0);
  if (failed) return stateWord(failed);
  return running ? "NotReady" : word;
}

/** Returns the noun that messages use for a pod's `successor`. */
export function successorNoun({ status }: Pod): "edit" | "replacement" {
  return status?.reason === EVICTED ? "replacement" : "edit";
}

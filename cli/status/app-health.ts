import type { Release } from "../../core/model/app";
import type { AppEntry, ObjectEntry } from "../../core/model/inventory";
import { fullName, isReady } from "../../core/model/pod";
import type { RouteView } from "../../core/model/route";
import type { PodView, ServiceView, WorkloadView } from "../../core/model/view";
import type { Style } from "../output";
import { isUnderWay } from "./resource-tables";
import { summarize } from "./summary";
import type { Cell } from "./table";
import { commandFor, objectLabel } from "./wording";
import { problemOf } from "./workload-table";

/** An app's health is the first of these that any of its problems has. */
const HEALTH_STYLES = {
  Deleted: "dim",
  Held: "red",
  Degraded: "red",
  Progressing: "yellow",
  Unfinished: "yellow",
  Paused: "yellow",
  Healthy: "green",
} as const satisfies Record<string, Style>;

export type AppHealth = keyof typeof HEALTH_STYLES;

export interface AppProblem {
  /** The problem leaves the app this healthy at best. */
  health: AppHealth;
  message: string;
}

/** A Member is an object of an app, with what a snapshot has of it. */
export interface Member {
  object: ObjectEntry;
  pods: PodView[];
  workload?: WorkloadView;
  service?: ServiceView;
  routes: RouteView[];
}

export function healthOf([worst]: AppProblem[]): AppHealth {
  return worst?.health ?? "Healthy";
}

export function healthCell(health: AppHealth): Cell {
  return { text: health, style: HEALTH_STYLES[health] };
}

/** appProblems lists what is wrong or under way in an app, worst first. A hook counts only while its release waits for it. */
export function appProblems(app: AppEntry, members: Member[], agentRunning: boolean): AppProblem[] {
  if (members.length === 0) return [{ health: "Deleted", message: deletedMessage(app) }];
  const own = members.filter(({ object }) => !object.hook);
  const mayLackPods = own.some(isScaledAwayOrUpdating);
  const order = Object.keys(HEALTH_STYLES);
  return [
    ...Object.entries(app.releases ?? {}).flatMap(([namespace, release]) => {
      const isOnly = Object.keys(app.releases ?? {}).length === 1;
      const ofRelease = members.filter(({ object }) => isOnly || object.namespace === namespace);
      return releaseProblem(app, release, ofRelease) ?? [];
    }),
    ...own.flatMap((member) => memberProblem(member, agentRunning) ?? []),
    ...own.flatMap((member) => routeProblems(member, mayLackPods)),
    ...own.flatMap(({ object, service }) =>
      (service?.problems ?? []).map(
        (problem): AppProblem => ({ health: "Healthy", message: `${objectLabel(object)}: ${problem}` }),
      ),
    ),
  ].sort((a, b) => order.indexOf(a.health) - order.indexOf(b.health));
}

function isScaledAwayOrUpdating(member: Member): boolean {
  const { object, workload } = member;
  if (!workload) return object.kind === "Pod" && podProblem(member)?.health === "Progressing";
  return !workload.job && !workload.schedule && (workload.replicas === 0 || workload.condition === "Progressing");
}

/** If the app `mayLackPods`, a route that has no ready pod is as it should be. */
function routeProblems({ object, routes }: Member, mayLackPods: boolean): AppProblem[] {
  return routes.flatMap(({ url, state, problems, certificate }) => {
    const told = (health: AppHealth, problem: string): AppProblem => ({
      health,
      message: `${objectLabel(object)}: ${url}: ${problem}`,
    });
    const unexpected = state === "NoReadyPods" && mayLackPods ? [] : problems;
    return [
      ...unexpected.map((problem) => told(state === "NotServed" ? "Healthy" : "Degraded", problem)),
      ...(certificate?.problem ? [told("Healthy", certificate.problem)] : []),
    ];
  });
}

function deletedMessage({ name, keptClaims }: AppEntry): string {
  if (keptClaims.length === 0) return "it was deleted, and only its history stays.";
  const stays = `only its history and the data of ${keptClaims.map((claim) => `claim ${fullName(claim)}`).join(", ")} stay`;
  return `it was deleted, and ${stays}. To remove those: podwright sync --delete --volumes --app ${name}`;
}

function releaseProblem({ revisions }: AppEntry, release: Release, members: Member[]): AppProblem | undefined {
  const { step, event, runs } = release;
  if (step === undefined) return undefined;
  // The last hook to start has the highest `run`. In the first step only a `pre-` hook can be of this sync.
  const hook = members.find(
    ({ object }) => object.run === runs && (step > 0 || object.hook?.events.includes(`pre-${event}`)),
  );
  // A rollback abandons the steps that remain, and leaves `step` as it is.
  const last = revisions.at(-1);
  if (last?.restores !== undefined && !(hook && startOf(hook) > last.at)) return undefined;

  const isSynced = members.some(({ object }) => object.source.kind === "sync");
  const outcome = hook && outcomeOf(hook);
  if (hook && outcome === "failed") {
    const wayOut = `Fix it and ${isSynced ? "sync again" : "edit the file"}. See: ${commandFor("logs", hook.object)}`;
    return {
      health: "Held",
      message: `the ${event} is held by its failed hook ${objectLabel(hook.object)}. ${wayOut}`,
    };
  }
  if (hook && outcome === "running") {
    const message = `the ${event} waits for its hook ${objectLabel(hook.object)}. See: ${commandFor("status", hook.object)}`;
    return { health: "Progressing", message };
  }
  const wayOut = isSynced
    ? "If no sync is still waiting, run the same sync again to take them"
    : "The agent takes them once the workloads are ready";
  return { health: "Unfinished", message: `the ${event} has steps left. ${wayOut}.` };
}

function startOf(member: Member): number {
  const created = currentPod(member)?.pod.metadata.creationTimestamp;
  return member.workload?.job?.startedAt ?? (created ? Date.parse(created) : Number.POSITIVE_INFINITY);
}

function outcomeOf(member: Member): "failed" | "succeeded" | "running" {
  const state = member.workload?.condition ?? currentPod(member)?.pod.status.phase;
  if (state === "Failed") return "failed";
  return state === "Complete" || state === "Suspended" || state === "Succeeded" ? "succeeded" : "running";
}

/** Returns the newest version of a Pod, which is a waiting edit if there is one. */
function currentPod({ pods }: Member): PodView | undefined {
  return pods.find(({ successor }) => successor)?.successor ?? pods.at(-1);
}

/** statusOf returns the status word of a workload or Pod. Other objects have none. */
export function statusOf(member: Member): string | undefined {
  const view = member.object.kind === "Pod" ? currentPod(member) : undefined;
  return view ? summarize(view.pod).status : member.workload?.condition;
}

function memberProblem(member: Member, agentRunning: boolean): AppProblem | undefined {
  const { object, workload } = member;
  const found = workload ? workloadProblem(workload, agentRunning) : object.kind === "Pod" && podProblem(member);
  if (!found) return undefined;
  const message = `${objectLabel(object)} ${found.message.replace(/\.?$/, ".")} See: ${commandFor("status", object)}`;
  return { ...found, message };
}

function workloadProblem(workload: WorkloadView, agentRunning: boolean): AppProblem | undefined {
  const { condition, job } = workload;
  const trouble = problemOf(workload, agentRunning);
  if (condition === "Progressing") return { health: "Progressing", message: trouble ?? "is rolling out" };
  if (trouble) return { health: "Degraded", message: trouble };
  if (condition === "Paused") return { health: "Paused", message: "is paused" };
  return job && condition === "Running" ? { health: "Progressing", message: "has not ended yet" } : undefined;
}

function podProblem(member: Member): AppProblem | undefined {
  const { pod } = currentPod(member) ?? {};
  if (!pod) return { health: "Progressing", message: "has not been made yet" };
  if (isReady(pod.status) || pod.status.phase === "Succeeded") return undefined;
  const { status } = summarize(pod);
  return {
    health: isUnderWay(status) ? "Progressing" : "Degraded",
    message: status === "Running" ? "runs, and is not ready" : `is not ready: ${status}`,
  };
}

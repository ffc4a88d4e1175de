import { SECOND, systemClock, withDeadline } from "../../core/lib/clock";
import { plural, printable } from "../../core/lib/text";
import { isSystem } from "../../core/model/manifest";
import { allContainerStatuses, type ContainerStatus, isReady } from "../../core/model/pod";
import type { NodeView, PodView } from "../../core/model/view";
import type { RolloutFailure, WorkloadStatus } from "../../core/model/workload";
import { complain, say } from "../output";
import { diagnose } from "../status/diagnosis";
import { fitTo } from "../status/fit";
import { seccompHints } from "../status/seccomp-hint";
import { statusWord } from "../status/summary";
import { commandFor, logLine } from "../status/wording";
import type { ChangeResult } from "./assess";
import { subjectOf } from "./report";
import { rollbackCommand } from "./way-back";
import type { Member } from "./workload-goal";

const LOG_LINES = 10;
const LOG_BYTES = 64 * 1024;
const LOG_TIMEOUT_MS = 5 * SECOND;

/** Says why a pod did not get there, with the last lines of the containers in trouble. */
export async function explainPod(
  node: NodeView,
  view: PodView | undefined,
  headline: string,
  replacing: boolean,
): Promise<void> {
  complain("error", view ? `${headline} (${statusWord(view.pod)})` : headline);
  if (!view) return;
  const diagnosis = diagnose(view, Date.now(), await node.events(view.pod.metadata.uid));
  for (const line of diagnosis) detail(line);
  if (replacing) return detail(`The earlier version of ${view.pod.metadata.name} is left as it is.`);
  for (const status of allContainerStatuses(view.pod.status).filter(isInTrouble)) {
    const lines = await lastLines(node, view, status);
    showLog(status.name, lines);
    for (const hint of seccompHints(view, status.name, lines)) if (!diagnosis.includes(hint)) detail(hint);
  }
  const [first] = view.earlierTries ?? [];
  if (first)
    detail(
      `This was try ${view.tryNumber}. For an earlier one: ${commandFor("logs", { ...view.pod.metadata, kind: "Pod" })} --try ${first.number}`,
    );
}

interface Circumstances {
  namespace: string;
  /** This says that something did not get there in time, such as "was not ready after 5m". */
  late: string;
  agentRunning: boolean;
}

/** explainWorkload says why a workload did not get there: first its pods in trouble, then itself, then the way back. */
export async function explainWorkload(
  node: NodeView,
  result: ChangeResult,
  { namespace, late, agentRunning }: Circumstances,
): Promise<void> {
  const { change, goalState, status, members = [] } = result;
  const crash = status?.reason === "ContainerCrashed" ? status.lastFailure : undefined;
  const inTrouble = members.filter(
    (member) => member.upToDate && member.view && (member.goalState === "failed" || member.goalState === "waiting"),
  );
  for (const { name, view, goalState } of crash ? [] : inTrouble) {
    const subject = subjectOf({ ...change, kind: "Pod", name }, namespace);
    const trouble = goalState === "failed" ? "failed" : status?.condition === "Stalled" ? "is not ready" : late;
    await explainPod(node, view, `${subject} ${trouble}`, false);
  }

  const old = members.filter(({ upToDate }) => !upToDate);
  const stalled = status?.condition === "Stalled" || (goalState === "failed" && old.length > 0);
  complain(
    "error",
    `${subjectOf(change, namespace)} ${goalState === "failed" ? failureWords(status, stalled) : late}${causeOf(status, inTrouble)}`,
  );
  if (crash) {
    const { warning, container = "", logs = [] } = await withDetails(node, crash);
    if (warning) detail(printable(warning));
    showLog(container, logs.slice(-LOG_LINES));
    const crashed = members.find(({ view }) => view?.pod.metadata.uid === crash.uid)?.view;
    for (const hint of crashed ? seccompHints(crashed, container, logs) : []) detail(hint);
  }
  if (!status || status.job || (!stalled && old.length === 0)) return;
  const serving = old.filter((member) => member.goalState === "reached" || member.goalState === "unproven").length;
  if (serving > 0) detail(`${plural(serving, "old pod")} still ${serving === 1 ? "serves" : "serve"}.`);
  if (goalState === "waiting")
    detail(`The rollout continues ${agentRunning ? "in the agent" : "at the next sync or run"}.`);
  detail(printable(await wayBackAdvice(node, result)));
  detail(`To see more: ${commandFor("status", change)}`);
}

function failureWords(status: WorkloadStatus | undefined, stalled: boolean): string {
  return stalled ? "has stalled" : status?.condition === "Suspended" ? "is suspended, so it will not end" : "failed";
}

/** The workload's own message is left out if it only repeats what its pods have said. */
function causeOf(status: WorkloadStatus | undefined, explained: Member[]): string {
  return status?.message && (status.condition === "Stalled" || explained.length === 0 || status.job)
    ? `: ${status.message}`
    : "";
}

/** A restart onto a rebuilt image has no old manifest to put back, so the advice names the image that worked. */
async function wayBackAdvice(node: NodeView, { workload, members = [] }: ChangeResult): Promise<string> {
  if (workload && isSystem(workload))
    return "This is podwright's own pod. If you have changed a flag for it, change that back.";
  const rollback =
    workload?.app && workload.source.kind === "sync" ? await rollbackCommand(node, workload.app) : undefined;
  const statusesOf = (upToDate: boolean): ContainerStatus[] =>
    members.filter((one) => one.upToDate === upToDate).flatMap(({ view }) => allContainerStatuses(view?.pod.status));
  const rebuilt = statusesOf(false).find(({ image, imageID }) =>
    statusesOf(true).some((other) => other.image === image && other.imageID && imageID && other.imageID !== imageID),
  );
  if (rebuilt) {
    const id = rebuilt.imageID.replace(/^[\w-]+:\/\//, "");
    return `The old pods run ${rebuilt.image} as ${id}. To go back to that: ${rollback ?? `docker tag ${id} ${rebuilt.image}`}`;
  }
  const how = rollback ? `run \`${rollback}\`, or put the old manifest back and sync it` : "put the old manifest back";
  return `To go back, ${how}. No good pod is touched by that.`;
}

/** The agent reads them a moment after it has recorded the failure. */
async function withDetails(node: NodeView, failure: RolloutFailure): Promise<RolloutFailure> {
  const read = async (signal: AbortSignal): Promise<RolloutFailure> => {
    for await (const { workloads } of node.watch(signal)) {
      const latest = workloads.find(({ lastFailure }) => lastFailure?.uid === failure.uid)?.lastFailure;
      if (!latest || latest.logs) return latest ?? failure;
    }
    return failure;
  };
  return withDeadline(systemClock, { what: "reading the log", timeoutMs: LOG_TIMEOUT_MS }, read).catch(() => failure);
}

function detail(line: string): void {
  say(fitTo(process.stderr, `  ${line}`));
}

function showLog(container: string, lines: string[]): void {
  if (lines.length > 0)
    say([`  Last log lines of ${container}:`, ...lines.map((line) => `    ${logLine(line)}`)].join("\n"));
}

function isInTrouble({ containerID, ready, state }: ContainerStatus): boolean {
  return containerID !== undefined && !ready && state?.terminated?.exitCode !== 0;
}

async function lastLines(node: NodeView, { pod }: PodView, { name: container }: ContainerStatus): Promise<string[]> {
  const { namespace, name } = pod.metadata;
  const read = async (signal: AbortSignal): Promise<string> => {
    const options = { tailLines: LOG_LINES, limitBytes: LOG_BYTES, hideSecrets: true };
    return Buffer.concat(
      await Array.fromAsync(await node.logs({ namespace, name, container }, options, signal)),
    ).toString();
  };
  // The failure itself has been told; a log that cannot be read adds nothing to it.
  const text = await withDeadline(systemClock, { what: "reading the log", timeoutMs: LOG_TIMEOUT_MS }, read).catch(
    () => "",
  );
  return text === "" ? [] : text.replace(/\r?\n$/, "").split(/\r?\n/);
}

/** describeOldPods says, in one line for each Service, why these pods are not deleted and whether they serve. */
export function describeOldPods(views: PodView[], namespace: string, agentRunning: boolean): string[] {
  const byService = Map.groupBy(views, ({ pod, lingering }) =>
    subjectOf({ kind: "Service", namespace: pod.metadata.namespace, name: lingering?.service ?? "" }, namespace),
  );
  return [...byService].map(([service, pods]) => {
    const names = pods.map(({ pod }) => pod.metadata.name).join(", ");
    const serving = pods.filter(({ pod }) => isReady(pod.status)).length;
    const state =
      serving > 0
        ? `${plural(serving, "old pod")} still ${serving === 1 ? "serves" : "serve"}`
        : "No old pod is ready either";
    const remover = agentRunning ? "The agent" : "The next sync or run";
    return [
      `${names} ${pods.length === 1 ? "is" : "are"} not deleted, because ${service} has no available new pod. ${state}.`,
      `${remover} deletes ${pods.length === 1 ? "it" : "them"} once a new one is available. To go back, put the old manifest back and sync it.`,
    ].join(" ");
  });
}

import { SECOND } from "../../core/lib/clock";
import { printable, truncate } from "../../core/lib/text";
import type { PodEvent } from "../../core/model/event";
import { EVICTED } from "../../core/model/eviction";
import {
  allContainerStatuses,
  allContainers,
  type Container,
  type ContainerState,
  type ContainerStatus,
  isFinished,
  roleOf,
  WORKLOAD_ANNOTATION,
} from "../../core/model/pod";
import { PROBE_TYPES } from "../../core/model/probe";
import type { PodView } from "../../core/model/view";
import { probeOf } from "../../core/podspec/probe-settings";
import { seccompHints } from "./seccomp-hint";
import { commandFor, describeProbeState, due, namespaceOption, ROLE_NOUNS, roughBytes } from "./wording";

type Terminated = NonNullable<ContainerState["terminated"]>;

const MAX_QUOTE_CHARACTERS = 400;
const LOGLESS_ENDINGS = new Set(["StartError", "ContainerStatusUnknown"]);
/**
 * The engine and runc wrap a start error in these words, which are cut for brevity. The container's state keeps them.
 */
const START_PREAMBLE =
  /^.*(unable to start container process|starting container process caused): (error during container init: )?|: unknown$/g;
const EXIT_MEANINGS: Record<number, string> = {
  126: "a command could not be executed",
  127: "a command was not found",
  134: "it aborted",
  137: "it was killed",
  139: "a segmentation fault",
  143: "it was told to stop",
};

/** Says what is wrong with a pod or holds it up, and when the next attempt comes. A healthy pod gets no lines. */
export function diagnose(view: PodView, now: number, events: PodEvent[] = []): string[] {
  return [...syncProblemOf(view, "The pod"), ...podProblems(view, now, events)];
}

export function syncProblemOf({ syncProblem }: PodView, subject: string): string[] {
  if (syncProblem === undefined) return [];
  return [printable(`${subject} is not being looked after, and is shown as it was last seen: ${quote(syncProblem)}`)];
}

function podProblems(view: PodView, now: number, events: PodEvent[]): string[] {
  const { pod } = view;
  const { status } = pod;
  const { deletionTimestamp } = pod.metadata;
  if (status.phase === "Succeeded") return [];
  if (deletionTimestamp && !isFinished(status)) {
    return [`The pod is stopping. Whatever still runs is killed ${due(Date.parse(deletionTimestamp), now)}.`];
  }
  const lines: string[] = [];
  if (status.reason || status.message) {
    const cause = [status.reason, status.message].filter(Boolean).join(": ");
    lines.push(`The pod ${status.phase === "Failed" ? "has failed" : "is waiting"}: ${quote(cause)}`);
  }
  if (view.lingering)
    lines.push(`Its manifest is gone. It runs on until Service ${view.lingering.service} has an available new pod.`);
  if (view.jointEdits)
    lines.push(`It needs room that the edit of ${view.jointEdits.join(", ")} makes, and starts together with that.`);
  const statuses = allContainerStatuses(status);
  for (const container of allContainers(pod)) {
    const current = statuses.find(({ name }) => name === container.name);
    const subject = `${ROLE_NOUNS[roleOf(pod, container)]} ${container.name}`;
    const problems = current
      ? [...probeKill(current, events), ...containerProblems(view, container, current, now)]
      : [];
    lines.push(...problems.map((problem) => `${subject} ${problem}`));
    const { message = "" } = current?.state?.terminated ?? current?.lastState?.terminated ?? {};
    if (problems.length > 0) lines.push(...seccompHints(view, container.name, message.split("\n")));
  }
  const returns = status.reason === EVICTED && view.successor !== undefined;
  if (status.phase === "Failed" && !returns) lines.push(`A failed pod is not run again. ${howToRerun(view)}`);
  return lines.map(printable);
}

function howToRerun({ pod: { metadata }, source }: PodView): string {
  if (source.kind === "api") return "Delete it and add it again.";
  const [kind = "pod", name = metadata.name] = metadata.annotations?.[WORKLOAD_ANNOTATION]?.split("/") ?? [];
  return `Edit it, or run: ${commandFor("restart", { ...metadata, kind, name })}`;
}

/** Removes the times of the next retries and probes, which will not happen when no agent runs. */
export function withoutAgent(view: PodView): PodView {
  return {
    ...view,
    retryAt: {},
    probes: view.probes.flatMap((state) => (state.last ? [{ ...state, nextAt: undefined }] : [])),
  };
}

/** Suggests the `podwright logs` command for each container that ran and failed. */
export function logHints({ pod }: PodView): string[] {
  const { name, namespace, deletionTimestamp } = pod.metadata;
  if (deletionTimestamp || pod.status.phase === "Succeeded") return [];
  return allContainerStatuses(pod.status).flatMap(({ name: container, ready, state, lastState }) => {
    const run = state?.terminated ?? lastState?.terminated;
    if (ready || !run || pod.status.reason === EVICTED || run.exitCode === 0 || LOGLESS_ENDINGS.has(run.reason ?? ""))
      return [];
    const which = `${allContainers(pod).length > 1 ? ` -c ${container}` : ""}${state?.running ? " --previous" : ""}`;
    return [printable(`To see what it wrote: podwright logs ${name}${namespaceOption(namespace)}${which}`)];
  });
}

/** Says so if a failed probe ended the container's last run. Only that run's events show this, not its exit code. */
function probeKill({ name, state, lastState, ready }: ContainerStatus, events: PodEvent[]): string[] {
  const run = state?.terminated ?? lastState?.terminated;
  if (ready || !run?.startedAt || !run.finishedAt) return [];
  const [from, until] = [Date.parse(run.startedAt), Date.parse(run.finishedAt) + SECOND];
  const own = events.filter(({ container, lastAt }) => container === name && lastAt >= from);
  const killing = own.findLast(({ reason, lastAt }) => reason === "Killing" && lastAt <= until);
  const type = killing?.failedProbe?.type;
  if (!type) return [];
  const output = own.findLast(({ reason, failedProbe }) => reason === "Unhealthy" && failedProbe?.type === type)
    ?.failedProbe?.output;
  return [`was stopped because its ${type} probe failed${output === undefined ? "." : `: ${quote(output)}`}`];
}

/** Returns a container's problems, each as the end of the sentence "Container web ...". */
function containerProblems(view: PodView, container: Container, status: ContainerStatus, now: number): string[] {
  const { running, terminated } = status.state ?? {};
  if (running) return runningProblems(view, container, status, now);
  const retryAt = view.retryAt[container.name];
  const next = retryAt === undefined ? "" : ` Next attempt ${due(retryAt, now)}.`;
  if (terminated) {
    const expected = terminated.exitCode === 0 && retryAt === undefined;
    // Sidecars are stopped when the app ends, with whatever exit code.
    const dismissed = roleOf(view.pod, container) === "sidecar" && isFinished(view.pod.status);
    return expected || dismissed ? [] : [describeTermination(container, terminated) + next];
  }
  const problem = isFinished(view.pod.status) ? undefined : waitingProblem(view, container, status);
  return problem ? [problem + next] : [];
}

function waitingProblem(view: PodView, container: Container, status: ContainerStatus): string | undefined {
  const { reason = "", message } = status.state?.waiting ?? {};
  // The node has refused the whole pod, and podProblems has said so already.
  if (reason === view.pod.status.reason) return undefined;
  const { image = "" } = container;
  const pull = Object.hasOwn(view.pulls, image) ? view.pulls[image] : undefined;
  if (pull) {
    const share = pull.totalBytes > 0 ? ` (${roughBytes(pull.doneBytes)} of ${roughBytes(pull.totalBytes)})` : "";
    return `waits for its image ${image}, which is being pulled${share}.`;
  }
  const last = status.lastState?.terminated;
  if (last && (reason === "CrashLoopBackOff" || reason === "RunContainerError")) {
    const keepsEnding = last.exitCode === 0 ? " Under this restart policy it is started again all the same." : "";
    return describeTermination(container, last) + keepsEnding;
  }
  switch (reason) {
    case "ErrImageNeverPull":
      return `needs the image ${image}, which is not here, and its imagePullPolicy is Never. Build or load the image.`;
    case "ErrImagePull":
    case "ImagePullBackOff":
      return `cannot get its image ${image}: ${quote(view.pullErrors?.[container.name] || message || reason)}`;
    case "":
    case "PodInitializing":
    case "ContainerCreating":
    case "VolumeInUse":
      return message && `cannot start yet: ${quote(message)}`;
    default:
      return `cannot start (${reason})${message ? `: ${quote(message)}` : "."}`;
  }
}

function describeTermination(container: Container, { reason, exitCode, message }: Terminated): string {
  if (reason === "StartError") return `could not be started: ${quote(message?.replace(START_PREAMBLE, "") || reason)}`;
  if (reason === "ContainerStatusUnknown") return "was removed from the engine before its end was seen.";
  if (reason === "OOMKilled") {
    const limit = container.resources?.limits?.memory;
    return limit ? `was killed for using more than its memory limit of ${limit}.` : "was killed: memory ran out.";
  }
  const meaning = EXIT_MEANINGS[exitCode];
  const exited = `exited with code ${exitCode}${meaning ? ` (${meaning})` : ""}`;
  return message?.trim() ? `${exited}, saying: ${quote(message)}` : `${exited}.`;
}

function runningProblems(view: PodView, container: Container, status: ContainerStatus, now: number): string[] {
  if (roleOf(view.pod, container) === "init") return ["is still running. The containers after it wait for it to end."];
  const awaited = !status.started ? "startup" : !status.ready ? "readiness" : undefined;
  const lead = awaited === "startup" ? "has not finished starting" : "is not ready";
  return PROBE_TYPES.flatMap((type) => {
    const probe = probeOf(container, type);
    if (!probe) return [];
    const state = view.probes.find((each) => each.container === container.name && each.type === type);
    if (!state) return type === awaited ? [`${lead}: its ${type} probe has not passed.`] : [];
    const { last, nextAt } = state;
    const bad = last !== undefined && last.result !== "success";
    if (type !== awaited && !bad) return [];
    const opening = type === awaited ? `${lead}:` : "is running, but";
    const told = `${opening} its ${type} probe ${last ? "" : "is "}${describeProbeState(state, probe, now)}`;
    const output = bad && last.output ? ` It said: ${quote(last.output)}` : "";
    return [`${told}.${output}${last && nextAt !== undefined ? ` Next probe ${due(nextAt, now)}.` : ""}`];
  });
}

/** Fits text from a container or the engine on one line, as the end of a sentence. */
function quote(text: string): string {
  const line = truncate(text.trim().replace(/\s*\n\s*/g, " "), MAX_QUOTE_CHARACTERS);
  return /[.!?…]$/.test(line) ? line : `${line}.`;
}

import { type EventNote, pullBackOffMessage } from "../model/event";
import { isEvicted } from "../model/eviction";
import { type Container, containersWithEphemeral, isReady, podLabel } from "../model/pod";
import type { Policy } from "../model/policy";
import { containerRecord, type Instance, type PodRecord, type StepFailure } from "../model/record";
import { wasRejected } from "./advance";
import { hiddenPathMessage } from "./hidden-paths";
import { ignoredLimitWarnings } from "./ignored-limits";
import { lostSandbox } from "./interruption";
import { beingResized, resizeNeedsRestart } from "./resize";
import { isOutdated, pendingRestart } from "./restart";

const normal = (reason: string, message: string): EventNote => ({ type: "Normal", reason, message });
const warning = (reason: string, message: string): EventNote => ({ type: "Warning", reason, message });

/** Returns the events that describe the change between two versions of a record. */
export function eventsBetween(before: PodRecord, after: PodRecord, policy: Policy): EventNote[] {
  const events: EventNote[] = [];
  const { blockedBy, deletion, outcome, sandboxFailure } = after;
  if (blockedBy && blockedBy.message !== before.blockedBy?.message) {
    const { reason, message, refused, awaits } = blockedBy;
    events.push(awaits ? normal(reason, message) : warning(refused ? reason : failureReason(reason), message));
  }
  if (deletion && !before.deletion) events.push(normal("Deleting", `Deleting the pod: ${deletion.reason}`));
  if (outcome?.reason && !before.outcome)
    events.push(
      (outcome.disruption || isEvicted(after) || wasRejected(after) ? warning : normal)(
        outcome.reason,
        outcome.message ?? "",
      ),
    );
  events.push(...resizeEvents(before, after));
  if (isFresh(before.sandboxFailure, sandboxFailure))
    events.push(warning("FailedCreatePodSandBox", sandboxFailure.message));
  if (after.stage === "active" && before.sandbox?.state === "running" && after.sandbox?.state === "gone") {
    events.push(normal("SandboxChanged", "Pod sandbox changed, it will be killed and re-created."));
  }
  for (const container of containersWithEphemeral(after.pod)) {
    events.push(
      ...containerEvents(before, after, container, policy).map((note) => ({ ...note, container: container.name })),
    );
  }
  if (isReady(after.status) && !isReady(before.status)) events.push(normal("Ready", "The pod is ready"));
  return events;
}

function resizeEvents(before: PodRecord, after: PodRecord): EventNote[] {
  const { refusal } = after.resize ?? {};
  const [was, is] = [beingResized(before).length > 0, beingResized(after).length > 0];
  return [
    ...(refusal && refusal.reason !== before.resize?.refusal?.reason
      ? [warning(`Resize${refusal.reason}`, refusal.message)]
      : []),
    ...(is && !was ? [normal("ResizeStarted", "Pod resize started")] : []),
    ...(was && !is && after.stage === "active" ? [normal("ResizeCompleted", "Pod resize completed")] : []),
  ];
}

function failureReason(waitingReason: string): string {
  return waitingReason === "ContainerCreating" ? "FailedMount" : "Failed";
}

function isFresh(before: StepFailure | undefined, after: StepFailure | undefined): after is StepFailure {
  return after !== undefined && after.failures !== before?.failures;
}

function containerEvents(before: PodRecord, after: PodRecord, container: Container, policy: Policy): EventNote[] {
  const { name } = container;
  const was = containerRecord(before, name);
  const { current, stepFailure } = containerRecord(after, name);
  const earlier = was.current?.attempt === current?.attempt ? was.current : undefined;
  const events: EventNote[] = [];
  if (isFresh(was.stepFailure, stepFailure)) {
    const { reason, message, step } = stepFailure;
    if (reason === "ErrImagePull") events.push(normal("BackOff", pullBackOffMessage(container.image)));
    else if (step === "launch") events.push(warning(failureReason(reason), `Error: ${message}`));
  }
  for (const path of (!earlier?.hiddenPaths && current?.hiddenPaths) || [])
    events.push(warning("VolumeHidden", hiddenPathMessage(name, path)));
  if (!earlier?.ignoredLimits)
    events.push(...ignoredLimitWarnings(container, current).map((message) => warning("LimitIgnored", message)));
  if (current?.stop && !earlier?.stop)
    events.push({ type: "Normal", reason: "Killing", ...stopCause(after, container, current) });
  if (current?.exit && !earlier?.exit) {
    const { code, reason } = current.exit;
    const report = code === 0 || current.stop ? normal : warning;
    if (reason !== "StartError")
      events.push(report("Exited", `Container ${name} exited with code ${code} (${reason})`));
    if ((pendingRestart(after, container, policy)?.delayMs ?? 0) > 0) {
      events.push(warning("BackOff", `Back-off restarting failed container ${name} in pod ${podLabel(after.pod)}`));
    }
  }
  return events;
}

function stopCause(
  record: PodRecord,
  container: Container,
  instance: Instance,
): Pick<EventNote, "message" | "failedProbe"> {
  const { name } = container;
  const { unhealthy: type } = instance;
  if (resizeNeedsRestart(container, instance)) return { message: `Container ${name} resize requires restart` };
  if (isOutdated(container, instance)) return { message: `Container ${name} definition changed, will be restarted` };
  if (type === "postStart") return { message: `Container ${name} failed its postStart hook` };
  if (type) return { message: `Container ${name} failed ${type} probe, will be restarted`, failedProbe: { type } };
  const why = record.stage === "active" && lostSandbox(record, instance) ? ": its sandbox has ended" : "";
  return { message: `Stopping container ${name}${why}` };
}

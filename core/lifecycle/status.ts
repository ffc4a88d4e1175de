import { timestamp } from "../lib/clock";
import { allContainers, type Container, isFinished, type PodCondition, type PodStatus, roleOf } from "../model/pod";
import { FAILURE_SHOWN_AFTER_MS, type Policy } from "../model/policy";
import { anyRunning, containerRecord, isBeforeStop, type Outcome, type PodRecord } from "../model/record";
import { qosClassOf } from "../podspec/qos";
import { phaseByExits } from "./advance";
import { containerStatus } from "./container-status";
import { isContainerReady, pendingInit, podIPOf } from "./init-order";
import { resizeConditions } from "./resize";

export interface StatusInput {
  now: number;
  nodeIP: string;
  policy: Policy;
}

/** Builds the pod's status as the kubelet would. The record's last status supplies the conditions' transition times. */
export function deriveStatus(record: PodRecord, { now, nodeIP, policy }: StatusInput): PodStatus {
  const { pod, startTime } = record;
  const outcome = finalOutcome(record, now);
  const launched = pod.spec.containers.every(({ name }) => containerRecord(record, name).current);
  const cause = outcome ?? (record.blockedBy?.refused ? record.blockedBy : undefined);
  const podIP = podIPOf(record, nodeIP);
  const observedGeneration = pod.metadata.generation ?? 1;
  const statusOf = (container: Container) => containerStatus(record, container, now, policy);
  return {
    observedGeneration,
    phase: outcome?.phase ?? (launched ? "Running" : "Pending"),
    conditions: conditionsOf(record, outcome).map(({ type, ...verdict }) => ({
      type,
      observedGeneration,
      ...verdict,
      // An API server writes null here, which the published type leaves out.
      lastProbeTime: null as unknown as undefined,
      lastTransitionTime: transitionTime(record, { type, ...verdict }, now),
    })),
    message: cause?.message,
    reason: cause?.reason,
    hostIP: nodeIP,
    hostIPs: [{ ip: nodeIP }],
    podIP,
    podIPs: podIP === undefined ? undefined : [{ ip: podIP }],
    startTime: startTime === undefined ? undefined : timestamp(startTime),
    initContainerStatuses: pod.spec.initContainers?.map(statusOf),
    containerStatuses: pod.spec.containers.map(statusOf),
    ephemeralContainerStatuses: pod.spec.ephemeralContainers?.map(statusOf),
    qosClass: qosClassOf(pod),
  };
}

/**
 * Returns the outcome once the status may show it. It normally waits for the containers to end, so that it comes with
 * their exits. A failure with a `reason`, such as an eviction, waits only for FAILURE_SHOWN_AFTER_MS.
 */
function finalOutcome(record: PodRecord, now: number): Omit<Outcome, "at"> | undefined {
  if (isBeforeStop(record)) return undefined;
  const { outcome } = record;
  const overdue = outcome?.reason !== undefined && now >= outcome.at + FAILURE_SHOWN_AFTER_MS;
  if (anyRunning(record) && !overdue && !isFinished(record.status)) return undefined;
  if (outcome) return outcome;
  // A start that had timed out may still take effect, and its exit must not change a phase that was final.
  const phase = record.status?.phase;
  return { phase: phase === "Succeeded" || phase === "Failed" ? phase : phaseByExits(record) };
}

type Verdict = Pick<PodCondition, "status" | "reason" | "message">;

function conditionsOf(record: PodRecord, outcome: Pick<Outcome, "phase"> | undefined): PodCondition[] {
  const { pod } = record;
  const appHasRun = pod.spec.containers.some(({ name }) => containerRecord(record, name).current);
  const initialized = unless(appHasRun ? [] : pendingInit(record), "ContainersNotInitialized", "incomplete");
  const serving = allContainers(pod).filter((container) => roleOf(pod, container) !== "init");
  const unready = serving.filter((container) => !isContainerReady(record, container));
  const completed = outcome?.phase === "Succeeded";
  const ready: Verdict = outcome
    ? { status: "False", reason: completed ? "PodCompleted" : "PodFailed" }
    : unless(unready, "ContainersNotReady", "unready");
  const message = record.outcome?.disruption;
  return [
    { type: "PodReadyToStartContainers", status: record.sandbox?.state === "running" && !outcome ? "True" : "False" },
    { type: "Initialized", ...initialized, ...(completed && { reason: "PodCompleted" }) },
    { type: "Ready", ...(ready.status === "True" ? gatesVerdict(record) : ready) },
    { type: "ContainersReady", ...ready },
    { type: "PodScheduled", status: "True" },
    ...resizeConditions(record),
    ...(message ? [{ type: "DisruptionTarget", status: "True", reason: "TerminationByKubelet", message }] : []),
  ];
}

function gatesVerdict({ gates = [] }: PodRecord): Verdict {
  const closed = gates
    .filter(({ status }) => status !== "True")
    .map(({ type, status }) =>
      status === undefined
        ? `corresponding condition of pod readiness gate "${type}" does not exist.`
        : `the status of pod readiness gate "${type}" is not "True", but ${status}`,
    );
  return closed.length === 0
    ? { status: "True" }
    : { status: "False", reason: "ReadinessGatesNotReady", message: closed.join(", ") };
}

function unless(containers: Container[], reason: string, adjective: string): Verdict {
  if (containers.length === 0) return { status: "True" };
  const names = containers.map(({ name }) => name).join(" ");
  return { status: "False", reason, message: `containers with ${adjective} status: [${names}]` };
}

function transitionTime(record: PodRecord, { type, status }: PodCondition, now: number): string | undefined {
  const last = (record.reported ?? record.status)?.conditions?.find((condition) => condition.type === type);
  if (last?.status === status) return last.lastTransitionTime;
  if (last?.status !== "True" || !(type === "Ready" || type === "ContainersReady")) return timestamp(now);
  // Readiness ended with the exit, which may have happened while no agent watched.
  const exits = allContainers(record.pod)
    .filter((container) => roleOf(record.pod, container) !== "init")
    .map(({ name }) => containerRecord(record, name).current?.exit?.finishedAt ?? now);
  return timestamp(Math.min(now, ...exits));
}

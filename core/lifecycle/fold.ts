import { SANDBOX_NAME } from "../model/container-config";
import { type ContainerID, formatContainerID, sameContainer } from "../model/container-id";
import { type Container, containersWithEphemeral, roleOf } from "../model/pod";
import type { ProbeState } from "../model/probe";
import {
  containerRecord,
  type Exit,
  type Instance,
  type ObservedContainer,
  type PodRecord,
  runningInstance,
  withContainer,
  withInstance,
} from "../model/record";
import type { ContainerSummary } from "../model/runtime";
import { judgeExit, markSandboxLoss, type Observation } from "./interruption";
import { createdSizeOf } from "./resize";
import { backoffStepAfter, hasFailed } from "./restart";

// The kubelet reports these exit codes for a container that could not start, and for one that vanished.
const START_ERROR_CODE = 128;
export const LOST_CODE = 137;

/** Brings the record in line with what the runtime shows. What the runtime has forgotten stays in the record. */
export function fold(record: PodRecord, observed: ObservedContainer[], now: number): PodRecord {
  const named = (name: string): ObservedContainer[] =>
    observed
      .filter(({ identity }) => identity.container === name)
      .sort((a, b) => a.identity.attempt - b.identity.attempt);
  return containersWithEphemeral(record.pod).reduce(
    (folded, container) => foldContainer(folded, container, named(container.name), { observed, now }),
    foldSandbox(record, named(SANDBOX_NAME), now),
  );
}

function foldSandbox(record: PodRecord, observed: ObservedContainer[], now: number): PodRecord {
  const known = record.sandbox;
  const latest = observed.at(-1);
  const isNew = latest !== undefined && latest.identity.attempt > (known?.attempt ?? -1);
  if (!isNew && (!known || known.state === "gone")) return record;
  const seen = isNew ? latest : observed.find(({ id }) => sameContainer(id, known?.id));
  if (!seen) return { ...record, sandbox: known && { ...known, state: "gone", pid: undefined } };
  // A new PID means that someone restarted the sandbox by hand. Its new network is not the one that the containers are
  // in.
  const restarted = !isNew && known?.pid !== undefined && (seen.details?.pid ?? known.pid) !== known.pid;
  const knownIP = isNew ? undefined : known?.ip;
  const disconnected = seen.details !== undefined && lostAddress(seen.details, knownIP);
  // The pod keeps its address when the sandbox joins a second network.
  const ip = knownIP && seen.details?.addresses?.includes(knownIP) ? knownIP : (seen.details?.ip ?? knownIP);
  const state = seen.state === "exited" || restarted || disconnected ? "gone" : seen.state;
  return {
    ...record,
    sandbox: {
      id: seen.id,
      attempt: seen.identity.attempt,
      state,
      createdAt: isNew ? Math.min(seen.details?.createdAt ?? now, now) : (known?.createdAt ?? now),
      pid: state === "running" ? (seen.details?.pid ?? known?.pid) : undefined,
      ip: disconnected ? undefined : ip,
      ...(seen.pluginNetwork && { pluginNetwork: true }),
    },
    sandboxFailure: state === "running" ? undefined : record.sandboxFailure,
  };
}

/** Tells whether the sandbox no longer has `ip`, as after `docker network disconnect`. */
export function lostAddress({ addresses, pluginNetwork }: ContainerSummary, ip: string | undefined): boolean {
  return ip !== undefined && addresses !== undefined && !pluginNetwork && !addresses.includes(ip);
}

function foldContainer(
  start: PodRecord,
  container: Container,
  observed: ObservedContainer[],
  whole: Observation,
): PodRecord {
  const { name } = container;
  const { now } = whole;
  const find = (instance: Pick<Instance, "id">): ObservedContainer | undefined =>
    observed.find(({ id }) => sameContainer(id, instance.id));
  let record = start;

  const end = (exit: Exit): void => {
    const running = runningInstance(record, name);
    if (!running) return;
    const judged = judgeExit(record, container, running, exit, whole);
    const current = { ...running, exit: markSandboxLoss(record, running, judged, whole) };
    const counts = hasFailed(current) && ["init", "app"].includes(roleOf(record.pod, container));
    record = { ...withContainer(record, name, { current }), failures: record.failures + (counts ? 1 : 0) };
  };
  const begin = (instance: Omit<Instance, "backoffStep">): void => {
    end(lostExit(now));
    const previous = containerRecord(record, name).current;
    const backoffStep =
      previous && !previous.exit?.withSandbox ? backoffStepAfter(record.pod, container, previous) + 1 : 0;
    const cleared = { launching: undefined, image: undefined, stepFailure: undefined };
    record = withContainer(record, name, { ...cleared, current: { ...instance, backoffStep }, previous });
  };

  const running = runningInstance(record, name);
  const seen = running && find(running);
  if (running && seen?.state !== "running") end(seen ? exitOf(seen, now) : lostExit(now));

  const { launching } = containerRecord(record, name);
  if (launching && !find(launching)) {
    begin(launching);
    end(lostExit(now));
  }

  for (const observedContainer of observed) {
    const { id, identity, state, details } = observedContainer;
    if (state === "created" || identity.attempt <= (containerRecord(record, name).current?.attempt ?? -1)) continue;
    const { attempt, sandboxAttempt, image } = identity;
    const startedAt = details?.startedAt && Math.min(details.startedAt, now);
    const imageID = details?.imageID ?? "";
    const fetched = containerRecord(record, name).image;
    const repoDigest = fetched?.id === imageID ? fetched.repoDigest : undefined;
    begin({
      id,
      attempt,
      sandboxAttempt,
      image,
      imageID,
      repoDigest,
      startedAt,
      resources: createdSizeOf(identity),
      ...progressReported(record, id),
    });
    if (state === "exited") end(exitOf(observedContainer, now));
  }
  for (const { id, details } of observed) {
    if (details?.hiddenPaths) record = withInstance(record, name, id, () => ({ hiddenPaths: details.hiddenPaths }));
    if (details?.ignoredLimits)
      record = withInstance(record, name, id, () => ({ ignoredLimits: details.ignoredLimits }));
  }
  return record;
}

/** A container that an earlier agent has seen start runs no hook again, and stays ready until its probe says otherwise. */
function progressReported({ reported }: PodRecord, id: ContainerID): Partial<Instance> {
  const found = reported?.started.find(({ containerID }) => containerID === formatContainerID(id));
  return found ? { postStartDone: true, startupPassed: true, readinessPassed: found.ready } : {};
}

function exitOf({ details, terminationMessage }: ObservedContainer, now: number): Exit {
  if (!details?.exit) return lostExit(now);
  const { code, oomKilled, startError } = details.exit;
  // An engine on another machine may have a clock that runs ahead.
  const finishedAt = Math.min(details.exit.finishedAt ?? now, now);
  if (startError !== undefined)
    return { code: START_ERROR_CODE, reason: "StartError", message: startError, finishedAt };
  const reason = code === 0 ? "Completed" : oomKilled ? "OOMKilled" : "Error";
  return { code, reason, message: terminationMessage, finishedAt };
}

function lostExit(now: number): Exit {
  return {
    code: LOST_CODE,
    reason: "ContainerStatusUnknown",
    message: "The container was removed before its exit could be read",
    finishedAt: now,
  };
}

/** Takes the probes' verdicts into the record. Those of replaced containers are dropped. */
export function foldProbes(record: PodRecord, states: ProbeState[]): PodRecord {
  return states.reduce((folded, { container, id, type, verdict }) => {
    if (verdict === undefined) return folded;
    return withInstance(folded, container, id, ({ unhealthy }) => {
      if (type === "readiness") return { readinessPassed: verdict };
      if (!verdict) return { unhealthy: unhealthy ?? type };
      return type === "startup" ? { startupPassed: true } : {};
    });
  }, record);
}

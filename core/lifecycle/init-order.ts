import { allContainers, type Container, roleOf } from "../model/pod";
import { containerRecord, type Instance, type PodRecord } from "../model/record";
import { traitsOf } from "../model/source-traits";
import { isCompletion, lostSandbox } from "./interruption";

/** A container is up when it runs and its postStart hook is done. */
export function isUp(container: Container, instance: Instance | undefined): instance is Instance {
  return instance !== undefined && !instance.exit && (!container.lifecycle?.postStart || !!instance.postStartDone);
}

export function hasStarted(container: Container, instance: Instance | undefined): boolean {
  return isUp(container, instance) && (!container.startupProbe || !!instance.startupPassed);
}

/** Tells whether the container's readiness still counts. Once it is stopping, it counts only in an API pod. */
export function isServing(record: PodRecord, instance: Instance): boolean {
  return !instance.stop || (traitsOf(record).servesWhileStopping && !lostSandbox(record, instance));
}

export function isContainerReady(record: PodRecord, container: Container): boolean {
  const { current } = containerRecord(record, container.name);
  const role = roleOf(record.pod, container);
  if (role === "ephemeral") return false;
  if (role === "init") return current ? isCompletion(current.exit) : isPassed(record, container);
  if (!current || !hasStarted(container, current) || !isServing(record, current)) return false;
  return !container.readinessProbe || !!current.readinessPassed;
}

function instanceInSandbox(record: PodRecord, { name }: Container): Instance | undefined {
  const { current } = containerRecord(record, name);
  return current?.sandboxAttempt === record.sandbox?.attempt ? current : undefined;
}

/**
 * Returns the init containers and sidecars that have yet to finish or start in the current sandbox, in order. All that
 * come before a container that has run count as done, so nothing is initialized again under a running app.
 */
export function pendingInit(record: PodRecord): Container[] {
  const furthest = allContainers(record.pod).findLastIndex((container) => instanceInSandbox(record, container));
  const remaining = (record.pod.spec.initContainers ?? []).slice(Math.max(furthest, 0));
  const [first] = remaining;
  if (!first) return [];
  const instance = instanceInSandbox(record, first);
  const done = roleOf(record.pod, first) === "sidecar" ? hasStarted(first, instance) : isCompletion(instance?.exit);
  return done ? remaining.slice(1) : remaining;
}

function isPassed(record: PodRecord, { name }: Container): boolean {
  return !pendingInit(record).some((container) => container.name === name);
}

/** Tells whether the order of init containers lets this container run now. */
export function hasTurn(record: PodRecord, container: Container): boolean {
  // A launching container keeps its turn. Its start may be on its way to the engine, and removing it could hide a run.
  const { launching } = containerRecord(record, container.name);
  if (launching && launching.sandboxAttempt === record.sandbox?.attempt) return true;
  const [next] = pendingInit(record);
  if (next?.name === container.name) return true;
  const role = roleOf(record.pod, container);
  if (role === "ephemeral") return true;
  return role === "app" ? next === undefined : role === "sidecar" && isPassed(record, container);
}

/** Returns the sandbox's address, or the node's when the pod shares the host's network. */
export function podIPOf(record: PodRecord, nodeIP: string): string | undefined {
  return record.pod.spec.hostNetwork ? nodeIP : record.sandbox?.ip;
}

import { Failure } from "../lib/errors";
import type { ContainerID } from "../model/container-id";
import { allContainers, type Container, containersWithEphemeral, type Pod, roleOf } from "../model/pod";
import { containerRecord, type PodRecord, runningInstance, withContainer } from "../model/record";
import { traitsOf } from "../model/source-traits";
import { lostSandbox } from "./interruption";

/** A manifest's pod keeps this many ephemeral containers that have ended, for their logs. An API pod keeps all. */
const IDLE_KEPT = 3;

function withEphemeralList(pod: Pod, containers: Container[] = []): Pod {
  const { ephemeralContainers: _, ...spec } = pod.spec;
  return { ...pod, spec: containers.length > 0 ? { ...spec, ephemeralContainers: containers } : spec };
}

/** Copies the record's ephemeral containers into `desired`, because a manifest never has any. */
export function keepingEphemeral(record: PodRecord, desired: Pod): Pod {
  const { ephemeralContainers } = record.pod.spec;
  return ephemeralContainers && traitsOf(record).local ? withEphemeralList(desired, ephemeralContainers) : desired;
}

/** Adds a container that is created and then waits for `startEphemeral`, so that a client misses none of its output. */
export function addEphemeral(record: PodRecord, container: Container): PodRecord {
  const { name } = record.pod.metadata;
  const existing = record.pod.spec.ephemeralContainers ?? [];
  if (existing.some((other) => Bun.deepEquals(other, container))) return record;
  if (!traitsOf(record).local)
    throw new Failure("usage", `pod ${name} belongs to a cluster. Use: kubectl debug ${name}`);
  if (containersWithEphemeral(record.pod).some((other) => other.name === container.name))
    throw new Failure("usage", `pod ${name} already has a container "${container.name}"`);
  const idle = existing.filter((other) => !runningInstance(record, other.name));
  const tidy = idle.slice(0, -IDLE_KEPT).reduce((rest, old) => removeEphemeral(rest, old.name), record);
  const pod = withEphemeralList(tidy.pod, [...(tidy.pod.spec.ephemeralContainers ?? []), container]);
  return withContainer({ ...tidy, pod }, container.name, { awaitsAttach: true });
}

function isAddedHere(record: PodRecord, name: string): boolean {
  return traitsOf(record).local && !!record.pod.spec.ephemeralContainers?.some((one) => one.name === name);
}

export function startEphemeral(record: PodRecord, name: string): PodRecord {
  return isAddedHere(record, name) ? withContainer(record, name, { awaitsAttach: undefined }) : record;
}

/** Removes an ephemeral container from the record. The next plan then removes it from the engine, as unused. */
export function removeEphemeral(record: PodRecord, name: string): PodRecord {
  if (!isAddedHere(record, name)) return record;
  const others = record.pod.spec.ephemeralContainers?.filter((one) => one.name !== name);
  const containers = Object.fromEntries(Object.entries(record.containers).filter(([other]) => other !== name));
  return { ...record, pod: withEphemeralList(record.pod, others), containers };
}

/** Returns the running container whose processes an ephemeral container is to see. */
export function targetOf(record: PodRecord, { targetContainerName }: Container): ContainerID | undefined {
  return targetContainerName ? runningInstance(record, targetContainerName)?.id : undefined;
}

/**
 * An ephemeral container of a manifest's pod gets no grace period once it is the last to run in a pod or sandbox that
 * must stop. A forgotten shell ignores the stop signal, and would hold up a rollout, a Job or a new sandbox.
 */
export function outstaysPod(record: PodRecord, container: Container): boolean {
  if (roleOf(record.pod, container) !== "ephemeral" || !traitsOf(record).local) return false;
  const instance = runningInstance(record, container.name);
  const mustStop = instance !== undefined && (record.stage === "stopping" || lostSandbox(record, instance));
  return mustStop && !allContainers(record.pod).some(({ name }) => runningInstance(record, name));
}

/** Returns the ID of a container that is created and waits for a client to attach before it starts. */
export function awaitingAttach(record: PodRecord, name: string): ContainerID | undefined {
  const { awaitsAttach, launching } = containerRecord(record, name);
  return awaitsAttach ? launching?.id : undefined;
}

import { Failure } from "../lib/errors";
import type { ContainerID } from "../model/container-id";
import { allContainers, type Container, containersWithEphemeral, type Pod, roleOf } from "../model/pod";
import { containerRecord, type PodRecord, runningInstance, withContainer } from "../model/record";
import { traitsOf } from "../model/source-traits";
import { lostSandbox } from "./interruption";

/** Of a manifest's pod, for their logs. An API server keeps all of its own. */
const IDLE_KEPT = 3;

function withEphemeralList(pod: Pod, containers: Container[] = []): Pod {
  const { ephemeralContainers: _, ...spec } = pod.spec;
  return { ...pod, spec: containers.length > 0 ? { ...spec, ephemeralContainers: containers } : spec };
}

/** A manifest has no ephemeral containers: only the record does. */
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

/** The plan then finds a container that nothing needs. */
export function removeEphemeral(record: PodRecord, name: string): PodRecord {
  if (!isAddedHere(record, name)) return record;
  const others = record.pod.spec.ephemeralContainers?.filter((one) => one.name !== name);
  const containers = Object.fromEntries(Object.entries(record.containers).filter(([other]) => other !== name));
  return { ...record, pod: withEphemeralList(record.pod, others), containers };
}

/** The running container whose processes this one is to see. */
export function targetOf(record: PodRecord, { targetContainerName }: Container): ContainerID | undefined {
  return targetContainerName ? runningInstance(record, targetContainerName)?.id : undefined;
}

/** A forgotten shell ignores the stop signal. It must not hold up a manifest's rollout, Job or new sandbox. */
export function outstaysPod(record: PodRecord, container: Container): boolean {
  if (roleOf(record.pod, container) !== "ephemeral" || !traitsOf(record).local) return false;
  const instance = runningInstance(record, container.name);
  const mustStop = instance !== undefined && (record.stage === "stopping" || lostSandbox(record, instance));
  return mustStop && !allContainers(record.pod).some(({ name }) => runningInstance(record, name));
}

/** The container that has been created, and that a client is to attach to before it starts. */
export function awaitingAttach(record: PodRecord, name: string): ContainerID | undefined {
  const { awaitsAttach, launching } = containerRecord(record, name);
  return awaitsAttach ? launching?.id : undefined;
}

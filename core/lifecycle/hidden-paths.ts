import { sameContainer } from "../model/container-id";
import { allContainers } from "../model/pod";
import {
  containerRecord,
  type Instance,
  type ObservedContainer,
  type PodRecord,
  runningInstance,
} from "../model/record";

export function hiddenPathMessage(container: string, path: string): string {
  return (
    `${path} in container ${container} is not on the volume above it: the image's VOLUME covers it. ` +
    "Its data is copied to that volume when the container ends, so restart the pod before any `docker container prune`."
  );
}

/** awaitsRescue returns a container's ended run if the engine still has data of it that belongs on the pod's volume. */
export function awaitsRescue(record: PodRecord, name: string, observed: ObservedContainer[]): Instance | undefined {
  const { current } = containerRecord(record, name);
  const isThere = current?.exit && current.hiddenPaths && observed.some(({ id }) => sameContainer(id, current.id));
  return isThere ? current : undefined;
}

/**
 * Warns of each running container in which an anonymous volume hides a part of the pod's volume. An upgrade restarts no
 * pod, so such a container runs on.
 */
export function hiddenPathWarnings(record: PodRecord): string[] {
  return allContainers(record.pod).flatMap(({ name }) =>
    (runningInstance(record, name)?.hiddenPaths ?? []).map((path) => hiddenPathMessage(name, path)),
  );
}

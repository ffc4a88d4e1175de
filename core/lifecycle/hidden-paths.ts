import { allContainers } from "../model/pod";
import { type PodRecord, runningInstance } from "../model/record";

export function hiddenPathMessage(container: string, path: string): string {
  return (
    `${path} in container ${container} is not on the volume above it: the image's VOLUME covers it, and its data goes ` +
    "when the container ends. Copy it to another folder of that volume first."
  );
}

/**
 * Warns of each running container in which an anonymous volume hides a part of the pod's volume. Such a container is
 * not restarted to fix that, because the restart would delete the data there.
 */
export function hiddenPathWarnings(record: PodRecord): string[] {
  return allContainers(record.pod).flatMap(({ name }) =>
    (runningInstance(record, name)?.hiddenPaths ?? []).map((path) => hiddenPathMessage(name, path)),
  );
}

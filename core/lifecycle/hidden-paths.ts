import { allContainers } from "../model/pod";
import { type PodRecord, runningInstance } from "../model/record";

export function hiddenPathMessage(container: string, path: string): string {
  return (
    `${path} in container ${container} is not on the volume above it: the image's VOLUME covers it, and its data goes ` +
    "when the container ends. Copy it to another folder of that volume first."
  );
}

/** Of containers that were made with the engine's own volume there. Restarting one would lose the very data. */
export function hiddenPathWarnings(record: PodRecord): string[] {
  return allContainers(record.pod).flatMap(({ name }) =>
    (runningInstance(record, name)?.hiddenPaths ?? []).map((path) => hiddenPathMessage(name, path)),
  );
}

import type { PodRecord } from "../model/record";
import { mountedVolumes } from "../podspec/volumes";
import { retriesFailures } from "./restart";

const CAUSE = "The state folder was replaced by a copy, or moved to another file system, while the pod ran";

/**
 * For a running pod whose containers still mount the files of an earlier state folder. One with volumes there is
 * rebuilt, if it may run again: what it writes would be lost. Any other is left running.
 */
export function afterLosingFiles(record: PodRecord): { record: PodRecord; message: string } {
  const { pod, sandbox } = record;
  if (sandbox && retriesFailures(pod) && hasVolumes(record)) {
    const rebuilt: PodRecord = { ...record, sandbox: { ...sandbox, state: "gone", pid: undefined } };
    return { record: rebuilt, message: `${CAUSE}. It is restarted on its volumes there` };
  }
  return { record, message: `${CAUSE}. It ${consequence(record)}` };
}

function hasVolumes({ pod }: PodRecord): boolean {
  return mountedVolumes(pod).some(({ kind }) => kind !== "host");
}

function consequence(record: PodRecord): string {
  return hasVolumes(record)
    ? "has lost its volumes: what it writes does not reach them"
    : "has an /etc/hosts that is no longer kept up to date";
}

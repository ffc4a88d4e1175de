import type { Diagnostic } from "../model/manifest";
import { allContainers, fullName, restartPolicyOf } from "../model/pod";
import { containerRecord, type PodRecord } from "../model/record";
import { mountedVolumes } from "../podspec/volumes";

const CAUSE = "The state folder was replaced by a copy, or moved to another file system, while the pod ran";

/**
 * Handles a running pod whose containers still mount the files of an earlier state folder. A pod with volumes there is
 * restarted if its policy allows, because what it writes would be lost. Any other pod is left running.
 */
export function afterLosingFiles(record: PodRecord): { record: PodRecord; message: string } {
  const { sandbox } = record;
  if (sandbox && mayBeInterrupted(record) && hasVolumes(record)) {
    const rebuilt: PodRecord = { ...record, sandbox: { ...sandbox, state: "gone", pid: undefined } };
    return { record: rebuilt, message: `${CAUSE}. It is restarted on its volumes there` };
  }
  return { record: { ...record, filesLostIn: sandbox?.attempt }, message: `${CAUSE}. It ${consequence(record)}` };
}

export function lostFilesDiagnostic(record: PodRecord): Diagnostic | undefined {
  const { pod, sandbox, filesLostIn } = record;
  if (sandbox?.state !== "running" || sandbox.attempt !== filesLostIn) return undefined;
  const wayOut = `Replace the pod, or run: docker kill ${sandbox.id.id.slice(0, 12)}`;
  return {
    origin: `pod ${fullName(pod.metadata)}`,
    severity: "warning",
    message: `${consequence(record)}, as the state folder has moved. ${mayBeInterrupted(record) ? wayOut : "It is left to finish."}`,
  };
}

/** A container under the policy Never must be left to finish, because it might not run again. */
function mayBeInterrupted(record: PodRecord): boolean {
  return allContainers(record.pod).every(
    (container) =>
      restartPolicyOf(record.pod, container) !== "Never" || containerRecord(record, container.name).current?.exit,
  );
}

function hasVolumes({ pod }: PodRecord): boolean {
  return mountedVolumes(pod).some(({ kind }) => kind !== "host");
}

function consequence(record: PodRecord): string {
  return hasVolumes(record)
    ? "has lost its volumes: what it writes does not reach them"
    : "has an /etc/hosts that is no longer kept up to date";
}

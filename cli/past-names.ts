import { type ContainerID, parseContainerID } from "../core/model/container-id";
import type { PastPod } from "../core/model/history";
import { allContainerStatuses, type ObjectName } from "../core/model/pod";
import type { ContainerRef, Snapshot } from "../core/model/view";
import { parseName } from "./pod-names";
import { namespaceOption } from "./status/wording";

const SHORT_ID_LENGTH = 12;

/** Returns the pods that have gone and that `NAME`, `pod/NAME` or `KIND/NAME` would have meant, oldest first. */
export function pastPodsNamed(pods: PastPod[], namespace: string, typed: string): PastPod[] {
  const { kind, name } = parseName(typed);
  const local = pods.filter((pod) => pod.namespace === namespace);
  if (kind && kind !== "Pod")
    return local.filter(
      (pod) => pod.workload === `${kind.toLowerCase()}/${name}` || (kind === "Job" && pod.job === name),
    );
  const exact = local.filter((pod) => pod.name === name);
  return kind || exact.length > 0 ? exact : local.filter(({ workload }) => workload?.split("/")[1] === name);
}

/** Lists every run that has a log: those in the statuses of present pods, and those that are kept of past ones. */
export function readableRuns({ pods }: Snapshot, past: PastPod[]): (ContainerRef & { id: ContainerID })[] {
  const present = pods.flatMap(({ pod: { metadata, status }, earlierTries = [] }) =>
    [status, ...earlierTries.map((one) => one.status)].flatMap(allContainerStatuses).flatMap((one) =>
      [one.containerID, one.lastState?.terminated?.containerID].flatMap((text) => {
        const id = parseContainerID(text ?? "");
        return id ? { namespace: metadata.namespace, name: metadata.name, container: one.name, id } : [];
      }),
    ),
  );
  const kept = past.flatMap(({ namespace, name, runs }) =>
    runs.flatMap(({ id, container, hasLog }) => (hasLog ? { namespace, name, container, id } : [])),
  );
  return [...present, ...kept];
}

/** Returns the command that prints one run's log. */
export function runCommand({ namespace, name, id }: ObjectName & { id: ContainerID }): string {
  return `podwright logs ${name}${namespaceOption(namespace)} --run ${id.id.slice(0, SHORT_ID_LENGTH)}`;
}

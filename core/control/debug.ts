import { Failure } from "../lib/errors";
import { addEphemeral, removeEphemeral, startEphemeral } from "../lifecycle/ephemeral";
import type { PodRecord } from "../model/record";
import type { DebugRequest } from "../model/sync";
import type { PodManager } from "../pods/manager";

/** Returns once the step is stored. The pod's worker does the rest. */
export function debug(pods: Pick<PodManager, "changeEphemeral">, { podUid, step, container }: DebugRequest): void {
  const changes: Record<DebugRequest["step"], (record: PodRecord) => PodRecord> = {
    add: (record) => addEphemeral(record, container),
    start: (record) => startEphemeral(record, container.name),
    remove: (record) => removeEphemeral(record, container.name),
  };
  if (!pods.changeEphemeral(podUid, changes[step]) && step !== "remove")
    throw new Failure("failed", "the pod has just been deleted or replaced. Try again.");
}

import type { Node } from "kubernetes-types/core/v1";
import type { EventNote } from "../../model/event";
import type { NodeCondition } from "../../model/view";

/** These are the kubelet's event reasons for each condition and status. */
const REASONS: Record<string, Record<NodeCondition["status"], string>> = {
  MemoryPressure: { True: "NodeHasInsufficientMemory", False: "NodeHasSufficientMemory" },
  DiskPressure: { True: "NodeHasDiskPressure", False: "NodeHasNoDiskPressure" },
  PIDPressure: { True: "NodeHasInsufficientPID", False: "NodeHasSufficientPID" },
  Ready: { True: "NodeReady", False: "NodeNotReady" },
};

export const STARTING: EventNote = { type: "Normal", reason: "Starting", message: "Starting podwright." };

function statusEvent(nodeName: string, reason: string): EventNote {
  return { type: "Normal", reason, message: `Node ${nodeName} status is now: ${reason}` };
}

export function conditionEvents(nodeName: string, past: NodeCondition[], present: NodeCondition[]): EventNote[] {
  return present.flatMap(({ type, status }) => {
    const reason = REASONS[type]?.[status];
    const changed = past.find((earlier) => earlier.type === type)?.status !== status;
    return reason && changed ? statusEvent(nodeName, reason) : [];
  });
}

/** Returns the events that describe the change between two of the API server's copies of the Node. */
export function nodeEventsBetween(before: Node | undefined, after: Node | undefined): EventNote[] {
  const name = after?.metadata?.name;
  if (!name) return [];
  const events: EventNote[] = [];
  const cordoned = after.spec?.unschedulable ?? false;
  if (cordoned !== (before?.spec?.unschedulable ?? false))
    events.push(statusEvent(name, cordoned ? "NodeNotSchedulable" : "NodeSchedulable"));
  const [lastBoot, boot] = [before?.status?.nodeInfo?.bootID, after.status?.nodeInfo?.bootID];
  if (lastBoot && boot && lastBoot !== boot)
    events.push({ type: "Warning", reason: "Rebooted", message: `Node ${name} has been rebooted, boot id: ${boot}` });
  return events;
}

import type { Pod } from "../model/pod";
import type { WaitingReason } from "../model/pod-setup";
import { portText, type ServicesState } from "../model/service";
import { hostPortsOf } from "./admit";

/** Why a pod cannot have a host port that a Service has opened. */
export function checkServicePorts(pod: Pod, { namesOnly, allocations }: ServicesState): WaitingReason | undefined {
  for (const wanted of namesOnly ? [] : hostPortsOf(pod)) {
    const [name] =
      Object.entries(allocations).find(([, { open }]) =>
        open.some((port) => portText(port) === portText(wanted) && (!port.address || port.address === wanted.address)),
      ) ?? [];
    if (name) return { reason: "NodePorts", message: `the host port ${portText(wanted)} is taken by Service ${name}` };
  }
  return undefined;
}

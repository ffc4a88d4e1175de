import { SECOND } from "../lib/clock";
import { allContainers, type Container } from "../model/pod";
import type { Policy } from "../model/policy";
import type { HandlerTarget, ProbeAssignment, ProbeType } from "../model/probe";
import { type PodRecord, runningInstance } from "../model/record";
import { traitsOf } from "../model/source-traits";
import { probeOf } from "../podspec/probe-settings";
import { hasStarted, isServing, isUp, podIPOf } from "./init-order";

export function handlerTarget(record: PodRecord, container: Container, nodeIP: string): HandlerTarget | undefined {
  const instance = runningInstance(record, container.name);
  if (!instance || !record.sandbox) return undefined;
  const target = { container, id: instance.id, sandbox: record.sandbox.id, podIP: podIPOf(record, nodeIP) ?? "" };
  return traitsOf(record).asKubelet ? { ...target, asKubelet: true } : target;
}

/** Returns the probes that should run now. A container that is being stopped has at most its readiness probe. */
export function probeAssignments(record: PodRecord, nodeIP: string, policy: Policy): ProbeAssignment[] {
  return allContainers(record.pod).flatMap((container) => {
    const instance = runningInstance(record, container.name);
    const target = handlerTarget(record, container, nodeIP);
    if (!target || !isUp(container, instance) || !isServing(record, instance)) return [];
    const verdicts = { startup: undefined, liveness: true, readiness: instance.readinessPassed ?? false };
    const types: ProbeType[] = hasStarted(container, instance) ? ["liveness", "readiness"] : ["startup"];
    return types.flatMap((type) => {
      const probe = probeOf(container, type);
      if (!probe || (instance.stop && type !== "readiness")) return [];
      const defaultDelayMs = type === "startup" || traitsOf(record).defaulted ? 0 : policy.probeInitialDelayMs;
      const delayMs = probe.initialDelaySeconds === undefined ? defaultDelayMs : probe.initialDelaySeconds * SECOND;
      return [{ ...target, type, firstAt: (instance.startedAt ?? 0) + delayMs, verdict: verdicts[type] }];
    });
  });
}

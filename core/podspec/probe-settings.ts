import type { Container, Probe } from "../model/pod";
import type { ProbeType } from "../model/probe";

export interface ProbeSettings {
  periodSeconds: number;
  timeoutSeconds: number;
  successThreshold: number;
  failureThreshold: number;
}

export function probeOf(container: Container, type: ProbeType): Probe | undefined {
  return container[`${type}Probe`];
}

/** As in the Kubernetes API, 0 means the default. */
export function probeSettings(probe: Probe): ProbeSettings {
  return {
    periodSeconds: probe.periodSeconds || 10,
    timeoutSeconds: probe.timeoutSeconds || 1,
    successThreshold: probe.successThreshold || 1,
    failureThreshold: probe.failureThreshold || 3,
  };
}

import type { ProbeType } from "./probe";

export interface EventNote {
  type: "Normal" | "Warning";
  /** CamelCase. */
  reason: string;
  message: string;
  container?: string;
  /** Tells apart events of one reason. `image-present`: nothing was pulled, and nothing more needs saying. */
  code?: "image-present";
}

/** Repeats of one note are one event with a count. */
export interface PodEvent extends EventNote {
  podUid: string;
  namespace: string;
  podName: string;
  count: number;
  firstAt: number;
  lastAt: number;
}

// The kubelet's own messages, which are stored as text and nothing else. Writers and readers both take them from here.

const PROBE_TITLES: Record<ProbeType, string> = { startup: "Startup", liveness: "Liveness", readiness: "Readiness" };

export function probeMessage(
  type: ProbeType,
  what: "failed" | "errored and resulted in unknown state" | "warning",
  output: string,
): string {
  return `${PROBE_TITLES[type]} probe ${what}: ${output}`;
}

/** What the probe said, if the event is a failure of a probe of this type. */
export function failedProbeOutput({ reason, message }: EventNote, type: ProbeType): string | undefined {
  const prefix = probeMessage(type, "failed", "");
  return reason === "Unhealthy" && message.startsWith(prefix) ? message.slice(prefix.length) : undefined;
}

export function probeKillMessage(container: string, type: ProbeType): string {
  return `Container ${container} failed ${type} probe, will be restarted`;
}

/** With a cause, it is the message of the waiting state ImagePullBackOff. */
export function pullBackOffMessage(image: string | undefined, cause?: string): string {
  return `Back-off pulling image "${image}"${cause === undefined ? "" : `: ErrImagePull: ${cause}`}`;
}

import type { ProbeType } from "./probe";

export interface EventNote {
  type: "Normal" | "Warning";
  /** The reason is one CamelCase word, such as `BackOff`. */
  reason: string;
  message: string;
  container?: string;
  /**
   * The code tells apart events of one reason. `image-present` means that nothing was pulled, so the event need not be
   * shown.
   */
  code?: "image-present";
}

/** A PodEvent is a stored EventNote. Repeats of the same note raise its `count`. */
export interface PodEvent extends EventNote {
  podUid: string;
  namespace: string;
  podName: string;
  count: number;
  firstAt: number;
  lastAt: number;
}

// The messages below are the kubelet's. They are stored only as text, so code that writes or parses them uses these
// functions.

const PROBE_TITLES: Record<ProbeType, string> = { startup: "Startup", liveness: "Liveness", readiness: "Readiness" };

export function probeMessage(
  type: ProbeType,
  what: "failed" | "errored and resulted in unknown state" | "warning",
  output: string,
): string {
  return `${PROBE_TITLES[type]} probe ${what}: ${output}`;
}

/** Returns the probe's output, if the event is a failure of a probe of this type. */
export function failedProbeOutput({ reason, message }: EventNote, type: ProbeType): string | undefined {
  const prefix = probeMessage(type, "failed", "");
  return reason === "Unhealthy" && message.startsWith(prefix) ? message.slice(prefix.length) : undefined;
}

export function probeKillMessage(container: string, type: ProbeType): string {
  return `Container ${container} failed ${type} probe, will be restarted`;
}

/** Returns the BackOff event's message or, given a `cause`, that of the waiting state ImagePullBackOff. */
export function pullBackOffMessage(image: string | undefined, cause?: string): string {
  return `Back-off pulling image "${image}"${cause === undefined ? "" : `: ErrImagePull: ${cause}`}`;
}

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
  /** `failedProbe` names the probe behind an Unhealthy or Killing event. Events stored before 0.3.0 lack it. */
  failedProbe?: { type: ProbeType; output?: string };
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

/** Returns the kubelet's message for a BackOff event. With a cause, it is that of the waiting state ImagePullBackOff. */
export function pullBackOffMessage(image: string | undefined, cause?: string): string {
  return `Back-off pulling image "${image}"${cause === undefined ? "" : `: ErrImagePull: ${cause}`}`;
}

export interface EventNote {
  type: "Normal" | "Warning";
  /** CamelCase. */
  reason: string;
  message: string;
  container?: string;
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

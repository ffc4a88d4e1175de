/** The sum of a metric's series in Prometheus' text format. */
export function metricTotal(text: string, name: string): number {
  const series = text.matchAll(new RegExp(`^${name}(?:\\{.*\\})? (\\S+)$`, "gm"));
  return series.reduce((sum, [, value]) => sum + Number(value), 0);
}

export const SYNC_COUNT = "kubelet_pod_worker_duration_seconds_count";
export const SYNC_SECONDS = "kubelet_pod_worker_duration_seconds_sum";

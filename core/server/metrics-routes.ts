import type { Clock } from "../lib/clock";
import type { ContainerReader, ContainerStats } from "../model/runtime";
import type { NodeView, Snapshot } from "../model/view";
import type { DiskMeter } from "../stats/disk-meter";
import type { Metrics } from "../stats/metrics";
import type { StateFacts } from "../stats/state/facts";
import type { Route } from "./router";

export interface MetricsDeps {
  nodeName: string;
  view: NodeView;
  /** `health` says what is wrong with the node, or returns undefined. */
  health(): string | undefined;
  runtime: ContainerReader & ContainerStats;
  metrics: Metrics;
  stateFacts(): StateFacts;
  disks: Pick<DiskMeter, "read">;
  clock: Clock;
}

const PROMETHEUS_TEXT = "text/plain; version=0.0.4; charset=utf-8";

/** The routes that answer in Prometheus' text format. Each loads its code when it is first asked. */
export function metricsRoutes(deps: MetricsDeps): Route[] {
  const { view, metrics } = deps;
  const agent = async ({ pods }: Snapshot): Promise<string> =>
    metrics.render(pods, deps.nodeName) +
    (await (await import("../stats/volume-metrics")).volumeMetrics(deps.disks, pods));
  const state = async (snapshot: Snapshot): Promise<string> => {
    const { stateMetrics } = await import("../stats/state/state-metrics");
    return stateMetrics(snapshot, deps.stateFacts(), deps.health() === undefined);
  };
  const texts: Record<string, () => Promise<string>> = {
    "/metrics": async () => {
      const snapshot = await view.snapshot();
      return (await Promise.all([agent(snapshot), state(snapshot)])).join("");
    },
    "/metrics/agent": async () => agent(await view.snapshot()),
    "/metrics/state": async () => state(await view.snapshot()),
    "/metrics/probes": async () => metrics.renderProbes((await view.snapshot()).pods),
    "/metrics/cadvisor": async () => (await import("../stats/cadvisor-metrics")).cadvisorMetrics(deps),
    "/metrics/resource": async () => (await import("../stats/resource-metrics")).resourceMetrics(deps),
  };
  return Object.entries(texts).map(([path, render]) => ({
    methods: ["GET"],
    path,
    handle: async () => ({ type: PROMETHEUS_TEXT, text: await render() }),
  }));
}

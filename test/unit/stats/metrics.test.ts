import { expect, test } from "bun:test";
import type { ContainerUsage } from "../../../core/model/runtime";
import type { NodeReport } from "../../../core/model/view";
import { parseHostUsage } from "../../../core/stats/host";
import { Metrics } from "../../../core/stats/metrics";
import { formatMetrics } from "../../../core/stats/prometheus";
import { resourceMetrics } from "../../../core/stats/resource-metrics";
import type { StatsDeps } from "../../../core/stats/sample";
import { RATE_WINDOW_MS, statsSummary } from "../../../core/stats/summary";
import { FakeClock } from "../../support/fake-clock";
import { mainStatus, snapshotOf, viewOf } from "../../support/pod-views";

const pods = [
  { ...viewOf("web", { status: mainStatus({ running: "app" }) }), sandbox: { runtime: "fake", id: "sandbox" } },
  viewOf("done", { status: mainStatus({ ended: "old" }) }),
];

test("renders what was observed under the kubelet's names", () => {
  const metrics = new Metrics();
  metrics.podStarted(500);
  metrics.podStarted(1500);
  metrics.podSynced(10, false);
  metrics.relisted(20_000);
  metrics.probed(
    { podUid: "uid-web", container: "main", type: "liveness" },
    { result: "failure", output: "", at: 0, durationMs: 4 },
  );
  expect(metrics.render(pods).split("\n")).toEqual(
    expect.arrayContaining([
      "# TYPE kubelet_pod_start_duration_seconds histogram",
      'kubelet_pod_start_duration_seconds_bucket{le="0.5"} 1',
      'kubelet_pod_start_duration_seconds_bucket{le="2"} 2',
      "kubelet_pod_start_duration_seconds_sum 2",
      'kubelet_pod_worker_duration_seconds_count{operation_type="sync"} 1',
      "podwright_pod_sync_errors_total 1",
      'kubelet_pleg_relist_duration_seconds_bucket{le="10"} 0',
      'kubelet_pleg_relist_duration_seconds_bucket{le="+Inf"} 1',
      'prober_probe_total{probe_type="Liveness",result="failed"} 1',
      "kubelet_running_pods 1",
      'kubelet_running_containers{container_state="running"} 1',
      'kubelet_running_containers{container_state="exited"} 1',
      expect.stringMatching(/^process_resident_memory_bytes \d+$/),
    ]),
  );
});

test("a container's probes are counted for as long as its pod is there", () => {
  const metrics = new Metrics();
  const subject = { podUid: "uid-web", container: "main", type: "readiness" } as const;
  metrics.probed(subject, { result: "success", output: "", at: 0, durationMs: 4 });
  expect(metrics.renderProbes(pods)).toContain(
    'prober_probe_total{container="main",namespace="default",pod="web",probe_type="Readiness",pod_uid="uid-web",result="successful"} 1\n',
  );
  metrics.podRemoved("uid-web");
  expect(metrics.renderProbes(pods)).toBe("");
});

test("escapes label values", () => {
  const samples = [{ labels: { pod: 'a"b\\c\n' }, value: 1 }];
  expect(formatMetrics([{ name: "m", type: "gauge", help: "h", samples }])).toEndWith('m{pod="a\\"b\\\\c\\n"} 1\n');
});

/** Each container uses a quarter of a core and 100 bytes, on an engine that is on another machine. */
function statsDeps(clock: FakeClock): StatsDeps {
  const start = clock.now();
  const usage = async (): Promise<ContainerUsage> => ({
    at: clock.now(),
    cpuNanoseconds: 1e9 + (clock.now() - start) * 250_000,
    memory: { usageBytes: 100, workingSetBytes: 100, rssBytes: 0, pageFaults: 0, majorPageFaults: 0 },
    processes: 1,
  });
  const report = async () =>
    ({ node: { name: "n", sharesFiles: false }, stateDir: "/", systemContainers: [] }) as NodeReport;
  return { clock, runtime: { usage }, view: { report, snapshot: async () => snapshotOf(...pods) } };
}

test("a summary has rates from two readings, sums a pod's parts, and has nothing that was not measured", async () => {
  const clock = new FakeClock();
  const summary = statsSummary(statsDeps(clock), true);
  await clock.advance(RATE_WINDOW_MS);
  const { node, pods } = JSON.parse(JSON.stringify(await summary));
  expect(node).toEqual({
    nodeName: "n",
    systemContainers: [{ name: "pods", cpu: pods[0].cpu, memory: pods[0].memory }],
  });
  expect(pods).toMatchObject([
    {
      podRef: { name: "web", namespace: "default", uid: "uid-web" },
      cpu: { usageNanoCores: 500_000_000 },
      memory: { workingSetBytes: 200 },
      containers: [{ name: "main", cpu: { usageNanoCores: 250_000_000, usageCoreNanoSeconds: 1_125_000_000 } }],
    },
  ]);
  expect(pods[0]).not.toHaveProperty("process_stats");
});

test("resource metrics carry the time of their reading", async () => {
  const clock = new FakeClock();
  const text = await resourceMetrics(statsDeps(clock));
  expect(text).toContain(
    `container_cpu_usage_seconds_total{container="main",namespace="default",pod="web"} 1 ${clock.now()}\n`,
  );
  expect(text).toContain(`pod_memory_working_set_bytes{namespace="default",pod="web"} 200 ${clock.now()}\n`);
  expect(text).not.toContain("node_");
});

test("the host's figures leave out idle time and the inactive cache", () => {
  const stat = "cpu  10 1 4 900 50 2 3 7 0 0\ncpu0 1 1 1 1\nbtime 1000\n";
  const meminfo = "MemTotal:  100 kB\nMemFree:  40 kB\nInactive(file):  10 kB\nAnonPages:  20 kB\n";
  expect(parseHostUsage(stat, meminfo, 5)).toEqual({
    at: 5,
    bootedAt: 1_000_000,
    cpuNanoseconds: 2e8,
    memory: { availableBytes: 51_200, usageBytes: 61_440, workingSetBytes: 51_200, rssBytes: 20_480 },
  });
});

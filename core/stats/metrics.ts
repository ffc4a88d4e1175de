import { readdirSync } from "node:fs";
import { SECOND } from "../lib/clock";
import { quietly } from "../lib/errors";
import { allContainerStatuses } from "../model/pod";
import type { ProbeOutcome, ProbeSubject, ProbeType } from "../model/probe";
import type { PodView } from "../model/view";
import { formatMetrics, type Labels, type MetricFamily, type Sample } from "./prometheus";

// The bounds are in seconds. They include the kubelet's, so that queries written for it keep working.
const SHORT_BOUNDS = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10];
const START_BOUNDS = [
  0.25, 0.5, 1, 2, 3, 4, 5, 6, 8, 10, 20, 30, 45, 60, 120, 180, 240, 300, 360, 480, 600, 900, 1200, 1800, 2700, 3600,
];

const PROBE_LABELS = { startup: "Startup", liveness: "Liveness", readiness: "Readiness" } as const;
const RESULT_LABELS = { success: "successful", failure: "failed", error: "unknown" } as const;

class Histogram {
  readonly #buckets: { bound: number; count: number }[];
  #count = 0;
  #sum = 0;

  constructor(bounds: number[]) {
    this.#buckets = bounds.map((bound) => ({ bound, count: 0 }));
  }

  observe(ms: number): void {
    const seconds = Math.max(0, ms) / SECOND;
    for (const bucket of this.#buckets) if (seconds <= bucket.bound) bucket.count++;
    this.#count++;
    this.#sum += seconds;
  }

  samples(labels: Labels = {}): Sample[] {
    const bucket = (le: string, value: number): Sample => ({ suffix: "_bucket", labels: { ...labels, le }, value });
    return [
      ...this.#buckets.map(({ bound, count }) => bucket(String(bound), count)),
      bucket("+Inf", this.#count),
      { suffix: "_sum", labels, value: this.#sum },
      { suffix: "_count", labels, value: this.#count },
    ];
  }
}

class ProbeFigures {
  readonly durations = new Histogram(SHORT_BOUNDS);
  readonly results = { success: 0, failure: 0, error: 0 };

  count({ result, durationMs }: ProbeOutcome): void {
    this.durations.observe(durationMs);
    this.results[result]++;
  }
}

interface ContainerProbe {
  container: string;
  type: ProbeType;
  figures: ProbeFigures;
}

/** Metrics counts what the agent has done since it started. */
export class Metrics {
  readonly #starts = new Histogram(START_BOUNDS);
  readonly #syncs = new Histogram(SHORT_BOUNDS);
  readonly #relists = new Histogram(SHORT_BOUNDS);
  readonly #probes = new Map<ProbeType, ProbeFigures>();
  readonly #podProbes = new Map<string, Map<string, ContainerProbe>>();
  #failedSyncs = 0;

  podStarted(ms: number): void {
    this.#starts.observe(ms);
  }

  podSynced(ms: number, ok: boolean): void {
    this.#syncs.observe(ms);
    if (!ok) this.#failedSyncs++;
  }

  relisted(ms: number): void {
    this.#relists.observe(ms);
  }

  probed({ podUid, container, type }: ProbeSubject, outcome: ProbeOutcome): void {
    const ofPod = this.#podProbes.getOrInsertComputed(podUid, () => new Map());
    const key = `${type} ${container}`;
    const own = ofPod.getOrInsertComputed(key, () => ({ container, type, figures: new ProbeFigures() }));
    const ofType = this.#probes.getOrInsertComputed(type, () => new ProbeFigures());
    for (const figures of [own.figures, ofType]) figures.count(outcome);
  }

  podRemoved(uid: string): void {
    this.#podProbes.delete(uid);
  }

  /** Renders `/metrics/probes`, which has the probes of each container. */
  renderProbes(pods: PodView[]): string {
    const probes = pods.flatMap(({ pod: { metadata } }) =>
      [...(this.#podProbes.get(metadata.uid)?.values() ?? [])].map(({ container, type, figures }) => ({
        labels: { container, namespace: metadata.namespace, pod: metadata.name, probe_type: PROBE_LABELS[type] },
        counterLabels: { pod_uid: metadata.uid },
        figures,
      })),
    );
    return formatMetrics(probeFamilies(probes));
  }

  /** Renders `/metrics/agent` in Prometheus' text format, under the kubelet's names. */
  render(pods: PodView[], node: string): string {
    return formatMetrics([
      { name: "kubelet_node_name", type: "gauge", help: "The node's name.", samples: [{ labels: { node }, value: 1 }] },
      {
        name: "kubelet_pod_start_duration_seconds",
        type: "histogram",
        help: "Time from first seeing a pod until it runs.",
        samples: this.#starts.samples(),
      },
      {
        name: "kubelet_pod_worker_duration_seconds",
        type: "histogram",
        help: "Time that one sync of one pod takes.",
        samples: this.#syncs.samples({ operation_type: "sync" }),
      },
      single("podwright_pod_sync_errors_total", "counter", "Pod syncs that failed.", this.#failedSyncs),
      {
        name: "kubelet_pleg_relist_duration_seconds",
        type: "histogram",
        help: "Time that listing all containers takes.",
        samples: this.#relists.samples(),
      },
      ...probeFamilies(
        [...this.#probes].map(([type, figures]) => ({ labels: { probe_type: PROBE_LABELS[type] }, figures })),
      ),
      ...podFamilies(pods),
      ...processFamilies(),
    ]);
  }
}

function probeFamilies(probes: { labels: Labels; counterLabels?: Labels; figures: ProbeFigures }[]): MetricFamily[] {
  return [
    {
      name: "prober_probe_total",
      type: "counter",
      help: "Probes run, by type and result.",
      samples: probes.flatMap(({ labels, counterLabels, figures }) =>
        (["success", "failure", "error"] as const).map((result) => ({
          labels: { ...labels, ...counterLabels, result: RESULT_LABELS[result] },
          value: figures.results[result],
        })),
      ),
    },
    {
      name: "prober_probe_duration_seconds",
      type: "histogram",
      help: "Time that a probe takes.",
      samples: probes.flatMap(({ labels, figures }) => figures.durations.samples(labels)),
    },
  ];
}

function single(name: string, type: "counter" | "gauge", help: string, value: number | undefined): MetricFamily {
  return { name, type, help, samples: value === undefined ? [] : [{ value }] };
}

function podFamilies(pods: PodView[]): MetricFamily[] {
  const records = pods.flatMap(({ pod }) => allContainerStatuses(pod.status));
  const running = records.filter(({ state }) => state?.running).length;
  const exited = records.filter(
    ({ state, lastState }) => !state?.running && (state?.terminated ?? lastState?.terminated),
  ).length;
  return [
    single(
      "kubelet_running_pods",
      "gauge",
      "Pods with a running sandbox.",
      pods.filter(({ sandbox }) => sandbox).length,
    ),
    {
      name: "kubelet_running_containers",
      type: "gauge",
      help: "Containers, by the state of their latest run.",
      samples: [
        { labels: { container_state: "running" }, value: running },
        { labels: { container_state: "exited" }, value: exited },
      ],
    },
  ];
}

function processFamilies(): MetricFamily[] {
  const { user, system } = process.cpuUsage();
  return [
    single("process_cpu_seconds_total", "counter", "CPU time that the agent has used.", (user + system) / 1e6),
    single("process_resident_memory_bytes", "gauge", "The agent's resident memory.", process.memoryUsage.rss()),
    single("process_start_time_seconds", "gauge", "When the agent started.", performance.timeOrigin / SECOND),
    single("process_open_fds", "gauge", "The agent's open file descriptors.", openDescriptors()),
  ];
}

function openDescriptors(): number | undefined {
  // The listing itself holds one descriptor.
  return quietly(() => readdirSync("/dev/fd").length - 1);
}

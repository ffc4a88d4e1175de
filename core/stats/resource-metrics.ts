import { SECOND } from "../lib/clock";
import { formatMetrics, type Labels, type MetricFamily } from "./prometheus";
import { podUsage, runningContainers, type StatsDeps, sampleUsage } from "./sample";

interface Subject {
  labels?: Labels;
  usage: { at: number; cpuNanoseconds: number; memory: { workingSetBytes: number } } | undefined;
}

/** Renders what metrics-server scrapes: CPU and memory of the node, of each pod and of each container. */
export async function resourceMetrics(deps: StatsDeps): Promise<string> {
  const [report, { pods: views }] = await Promise.all([deps.view.report(), deps.view.snapshot()]);
  const sample = await sampleUsage(deps, report, views);
  const pods = views.map((view) => ({
    view,
    labels: { namespace: view.pod.metadata.namespace, pod: view.pod.metadata.name },
    usage: podUsage(view, sample),
  }));
  const containers = pods.flatMap(({ view, labels }) =>
    runningContainers(view).map(({ name, id, startTime }) => ({
      labels: { container: name, ...labels },
      usage: sample.of(id),
      startTime,
    })),
  );
  return formatMetrics([
    ...usageFamilies("node", [{ usage: sample.host }]),
    ...usageFamilies("pod", pods),
    ...usageFamilies("container", containers),
    {
      name: "container_start_time_seconds",
      type: "gauge",
      help: "When the container started.",
      samples: containers.flatMap(({ labels, startTime }) =>
        startTime ? { labels, value: Date.parse(startTime) / SECOND } : [],
      ),
    },
  ]);
}

function usageFamilies(level: string, subjects: Subject[]): MetricFamily[] {
  const measured = subjects.flatMap(({ labels, usage }) => (usage ? { labels, ...usage } : []));
  return [
    {
      name: `${level}_cpu_usage_seconds_total`,
      type: "counter",
      help: `CPU time that the ${level} has used.`,
      samples: measured.map(({ labels, at, cpuNanoseconds }) => ({ labels, at, value: cpuNanoseconds / 1e9 })),
    },
    {
      name: `${level}_memory_working_set_bytes`,
      type: "gauge",
      help: `The working set of the ${level}.`,
      samples: measured.map(({ labels, at, memory }) => ({ labels, at, value: memory.workingSetBytes })),
    },
  ];
}

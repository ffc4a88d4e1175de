export type Labels = Record<string, string>;

export interface Sample {
  value: number;
  labels?: Labels;
  /** The suffix, such as `_bucket`, is added to the family's name. */
  suffix?: string;
  /** The sample was measured at this time, in milliseconds since the epoch. */
  at?: number;
}

export interface MetricFamily {
  name: string;
  type: "counter" | "gauge" | "histogram";
  help: string;
  samples: Sample[];
}

/** Writes Prometheus' text format. A family with no samples is left out. */
export function formatMetrics(families: MetricFamily[]): string {
  return families
    .filter(({ samples }) => samples.length > 0)
    .flatMap(({ name, type, help, samples }) => [
      `# HELP ${name} ${help}\n# TYPE ${name} ${type}\n`,
      ...samples.map(
        ({ value, labels = {}, suffix = "", at }) =>
          `${name}${suffix}${formatLabels(labels)} ${value}${at === undefined ? "" : ` ${Math.round(at)}`}\n`,
      ),
    ])
    .join("");
}

function formatLabels(labels: Labels): string {
  const pairs = Object.entries(labels).map(
    ([name, value]) => `${name}="${value.replace(/[\\"]/g, "\\$&").replaceAll("\n", "\\n")}"`,
  );
  return pairs.length > 0 ? `{${pairs.join(",")}}` : "";
}

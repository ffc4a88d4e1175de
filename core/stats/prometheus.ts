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
      formatHeader({ name, type, help }),
      ...samples.map(
        ({ value, labels = {}, suffix = "", at }) =>
          `${name}${suffix}${formatLabels(labels)} ${value}${at === undefined ? "" : ` ${Math.round(at)}`}\n`,
      ),
    ])
    .join("");
}

export function formatHeader({ name, type, help }: Omit<MetricFamily, "samples">): string {
  return `# HELP ${name} ${help}\n# TYPE ${name} ${type}\n`;
}

function formatLabels(labels: Labels): string {
  const pairs = labelPairs(labels);
  return pairs && `{${pairs}}`;
}

const NEEDS_ESCAPE = /[\\"\n]/;

/** Returns text such as `namespace="shop",pod="web-0"`. A scrape calls this for nearly every line, so it is kept cheap. */
export function labelPairs(labels: Labels): string {
  let text = "";
  for (const name in labels) {
    const value = labels[name] ?? "";
    const escaped = NEEDS_ESCAPE.test(value) ? value.replace(/[\\"]/g, "\\$&").replaceAll("\n", "\\n") : value;
    text += `${text && ","}${name}="${escaped}"`;
  }
  return text;
}

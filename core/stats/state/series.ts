import { SECOND } from "../../lib/clock";
import { formatHeader, type Labels, labelPairs } from "../prometheus";

/** A boolean is written as 1 or 0, and `undefined` leaves the sample out. */
type Value = number | boolean | undefined;

/** A LabelledValue is a sample that has labels beyond those that name its subject. */
export type LabelledValue = [labels: Labels, value: Value];

/** A Series defines one metric for a kind of subject. It is a counter if its name ends in `_total`, and else a gauge. */
export type Series<Subject> = [name: string, help: string, read: (subject: Subject) => Value | LabelledValue[]];

/** Writes each series for each subject. The labels that name a subject are formatted only once. */
export function formatSeries<Subject>(
  subjects: Subject[],
  labelsOf: (subject: Subject) => Labels,
  series: Series<Subject>[],
): string {
  const named = subjects.map((subject) => ({ subject, own: labelPairs(labelsOf(subject)) }));
  let text = "";
  for (const [name, help, read] of series) {
    let lines = "";
    for (const { subject, own } of named) {
      const found = read(subject);
      if (Array.isArray(found))
        for (const [labels, value] of found) lines += line(name, `${own},${labelPairs(labels)}`, value);
      else lines += line(name, own, found);
    }
    if (lines) text += formatHeader({ name, help, type: name.endsWith("_total") ? "counter" : "gauge" }) + lines;
  }
  return text;
}

function line(name: string, pairs: string, value: Value): string {
  return value === undefined ? "" : `${name}{${pairs}} ${Number(value)}\n`;
}

/** Returns one sample of 1, whose labels carry the information. */
export function info(labels: Labels): LabelledValue[] {
  return [[labels, 1]];
}

/** Returns one sample of 1 with this reason, or no sample if there is no reason. */
export function reasonOf(reason: string | undefined): LabelledValue[] {
  return reason ? info({ reason }) : [];
}

/** Returns a sample for each choice. The one that is `actual` has the value 1, and the others 0. */
export function oneOf(label: string, choices: string[], actual: string | undefined, more?: Labels): LabelledValue[] {
  return choices.map((choice) => [{ ...more, [label]: choice }, choice === actual]);
}

/** Returns the three samples with which kube-state-metrics gives a condition's status. */
export function truth(label: string, status: boolean | "unknown", more?: Labels): LabelledValue[] {
  return oneOf(label, ["true", "false", "unknown"], String(status), more);
}

/** Converts milliseconds since the epoch, or a Kubernetes timestamp, to whole seconds since the epoch. */
export function seconds(time: number | string | undefined): number | undefined {
  const ms = typeof time === "string" ? Date.parse(time) : time;
  return ms ? Math.floor(ms / SECOND) : undefined;
}

import { printable } from "../../core/lib/text";
import type { WorkloadView } from "../../core/model/view";
import type { WorkloadCondition, WorkloadStatus } from "../../core/model/workload";
import { workloadProblem } from "../../core/model/workload-problem";
import type { Style } from "../output";
import { labelOf } from "../pod-names";
import type { Notice } from "./query";
import type { TableOptions } from "./resource-tables";
import type { Cell, Table } from "./table";
import { commandFor, relativeTime } from "./wording";

const STYLES: Record<WorkloadCondition, Style> = {
  Available: "green",
  Running: "green",
  Scheduled: "green",
  Progressing: "yellow",
  Degraded: "yellow",
  Paused: "yellow",
  Suspended: "yellow",
  Complete: "dim",
  Stalled: "red",
  Failed: "red",
};

export function conditionCell({ condition }: WorkloadStatus): Cell {
  return { text: condition, style: STYLES[condition] };
}

/** READY counts a Job's completions. */
export function workloadTable(workloads: WorkloadView[], { namespaces, wide, now }: TableOptions): Table {
  const when = (at: number | undefined): string => (at === undefined ? "-" : relativeTime(at, now));
  const rows = workloads.map((workload) => {
    const { namespace, condition, replicas, ready, upToDate, available, job, schedule, source } = workload;
    const counts = schedule
      ? ["-", "-", "-"]
      : job
        ? [`${job.succeeded}/${replicas}`, "-", "-"]
        : [`${ready}/${replicas}`, String(upToDate), String(available)];
    const times = [schedule?.lastRunAt ?? job?.startedAt, schedule?.nextRunAt];
    const extra = wide ? [schedule?.schedule ?? "-", source.origin] : [];
    const cells = (status: Cell): Cell[] => [
      ...(namespaces ? [namespace] : []),
      labelOf(workload),
      status,
      ...counts,
      ...times.map(when),
      ...extra,
    ];
    return {
      key: `${namespace} ${labelOf(workload)}`,
      name: labelOf(workload),
      version: JSON.stringify([condition, counts, times, extra]),
      cells: cells(conditionCell(workload)),
      deletedCells: cells("Deleted"),
    };
  });
  const always = ["NAME", "STATUS", "READY", "UP-TO-DATE", "AVAILABLE", "LAST RUN", "NEXT RUN"];
  return {
    header: [...(namespaces ? ["NAMESPACE"] : []), ...always, ...(wide ? ["SCHEDULE", "SOURCE"] : [])],
    rows,
    narrow: wide ? "blocks" : { without: ["AVAILABLE", "UP-TO-DATE", "LAST RUN"] },
  };
}

/** Warns of workloads in trouble, which a list of pods can hide: their pods may all look healthy, or be gone. */
export function workloadWarnings(workloads: WorkloadView[], agentRunning: boolean): Notice[] {
  return workloads.flatMap((workload) => {
    const problem = problemOf(workload, agentRunning);
    // The list itself shows the pods that are not ready.
    if (!problem || workload.condition === "Degraded") return [];
    const text = `${labelOf(workload)} ${problem.replace(/\.?$/, ".")} See: ${commandFor("status", workload)}`;
    return [{ label: "warning", text: printable(text) }];
  });
}

/** problemOf adds to `workloadProblem` that a schedule has no agent, which no metric can tell. */
export function problemOf(workload: WorkloadView, agentRunning: boolean): string | undefined {
  const isIdle = workload.schedule?.nextRunAt !== undefined && !agentRunning;
  return workloadProblem(workload)?.message ?? (isIdle ? "does not run: schedules need an agent" : undefined);
}

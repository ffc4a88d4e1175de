import { formatDuration } from "../../core/lib/duration";
import { printable } from "../../core/lib/text";
import type { PastPod } from "../../core/model/history";
import type { PodView, WorkloadView } from "../../core/model/view";
import type { JobStatus, RolloutFailure, ScheduleStatus } from "../../core/model/workload";
import type { Paint } from "../output";
import { labelOf } from "../pod-names";
import { diagnose, logHints } from "./diagnosis";
import { earlierPodsSection } from "./past-pods";
import {
  type Cell,
  formatFields,
  formatTable,
  indent,
  inSection,
  type LabelledValue,
  section,
  type Table,
} from "./table";
import { commandFor, logLine, relativeTime, timeAndAge } from "./wording";
import { conditionCell } from "./workload-table";

interface Description {
  workload: WorkloadView;
  /** Its pods, and a row for each. */
  views: PodView[];
  table: Table;
  past?: PastPod[];
  width?: number;
  agentRunning: boolean;
  now: number;
  paint: Paint;
}

export function describeWorkload(description: Description): string[] {
  const { workload, views, past = [], now, paint, width } = description;
  const { lastFailure, schedule } = workload;
  const diagnosis = views
    .flatMap((view) => [view, view.successor ?? []].flat())
    .flatMap((view) => {
      const subject = views.includes(view) ? view.pod.metadata.name : `${view.pod.metadata.name}, new version`;
      return [...diagnose(view, now), ...logHints(view)].map((line) => `${subject}: ${line}`);
    });
  return [
    ...formatFields(workloadFields(description), paint),
    ...section("Diagnosis", [...(workload.job ? [] : diagnosis), ...advice(description)], paint),
    ...section("Last failure", lastFailure ? failureLines(lastFailure, now) : [], paint),
    ...section("Runs", schedule ? formatTable(runTable(schedule, now), paint, inSection(width)) : [], paint),
    ...section("Pods", formatTable(withVersions(description), paint, inSection(width)), paint),
    ...earlierPodsSection(past, now, paint),
  ];
}

function workloadFields({ workload, now }: Description): LabelledValue[] {
  const { namespace, source, message, replicas, ready, upToDate, available, job, schedule } = workload;
  const time = (at: number | undefined): string | undefined => (at === undefined ? undefined : timeAndAge(at, now));
  const failedRun = schedule?.failedRun;
  const counts = `${replicas} wanted, ${ready} ready, ${upToDate} up to date, ${available} available`;
  return [
    ["Name", labelOf(workload)],
    ["Namespace", namespace],
    ["Status", conditionCell(workload)],
    ["", message],
    ["App", workload.app],
    ["Source", `${source.origin} (${source.kind})`],
    ["Replicas", job || schedule ? undefined : counts],
    ["Completions", job && `${job.succeeded} of ${replicas}; ${job.active} running, ${job.failures} failed tries`],
    ["Started", time(job?.startedAt)],
    ["Ended", time(job?.finishedAt)],
    ["Schedule", schedule && `${schedule.schedule}${schedule.timeZone ? ` (${schedule.timeZone})` : ""}`],
    ["Last run", schedule && (time(schedule.lastRunAt) ?? "never")],
    ["Last success", time(schedule?.lastSuccessAt)],
    ["Last failure", failedRun && `${time(failedRun.at)}, ${failedRun.name}: ${failedRun.message}`],
    ["Next run", time(schedule?.nextRunAt)],
  ];
}

function advice({ workload, views, agentRunning, now }: Description): string[] {
  const { condition, job, schedule } = workload;
  if (condition === "Stalled") return ["To go back, put the old manifest back. No good pod is touched by that."];
  if (schedule?.nextRunAt !== undefined && !agentRunning) return ["Schedules need an agent: `podwright run`."];
  if (!job) return [];
  const hints = views.flatMap((view) => (condition === "Running" ? diagnose(view, now) : logHints(view)));
  return job.finishedAt === undefined ? hints : [...hints, `To run it again: ${commandFor("restart", workload)}`];
}

function failureLines({ pod, at, message, warning, logs = [] }: RolloutFailure, now: number): string[] {
  return [
    printable(`${timeAndAge(at, now)}, pod ${pod}: ${message}`),
    ...(warning && !message.includes(warning) ? [printable(warning)] : []),
    ...(logs.length > 0 ? ["Last log lines:", ...indent(logs.map(logLine))] : []),
  ];
}

function runTable({ runs }: ScheduleStatus, now: number): Table {
  const cellsOf = (run: ScheduleStatus["runs"][number]): Cell[] => [
    run.name,
    conditionCell(run),
    relativeTime(run.job?.startedAt ?? run.scheduledAt, now),
    durationOf(run.job, now),
    run.message ?? "",
  ];
  const rows = runs.map((run) => ({ key: run.name, version: "", cells: cellsOf(run) }));
  return { header: ["NAME", "STATUS", "STARTED", "DURATION", ""], rows, endsInProse: true };
}

function durationOf(job: JobStatus | undefined, now: number): string {
  return job?.startedAt === undefined ? "-" : formatDuration((job.finishedAt ?? now) - job.startedAt);
}

/** Adds a VERSION column while pods of two revisions run. */
function withVersions({ workload, table }: Description): Table {
  if (workload.pods.every(({ upToDate }) => upToDate)) return table;
  const updated = new Set(workload.pods.filter(({ upToDate }) => upToDate).map(({ uid }) => uid));
  const rows = table.rows.map((row) => ({ ...row, cells: [...row.cells, updated.has(row.key) ? "new" : "old"] }));
  return { header: [...table.header, "VERSION"], rows };
}

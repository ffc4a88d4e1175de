import { fullName, type ObjectName } from "../../model/pod";
import type { WorkloadView } from "../../model/view";
import type { CronJobSpec, ScheduleStatus, Workload, WorkloadStatus } from "../../model/workload";
import { ownerLabels } from "./pods";
import { formatSeries, info, type LabelledValue, type Series, seconds, truth } from "./series";

/** A JobRun is a Job, or one run of a CronJob, which on a cluster would be a Job too. */
type JobRun = ObjectName & WorkloadStatus & { cronJob?: string };

type Scheduled = ObjectName & { spec: CronJobSpec; status: ScheduleStatus; active: number };

/** As in kube-state-metrics, a Job has the series of a condition only once it has that condition. */
function ending(wanted: "Complete" | "Failed"): (run: JobRun) => LabelledValue[] {
  return ({ condition }) => (condition === wanted ? truth("condition", true) : []);
}

function failures({ condition, reason = "", job }: JobRun): LabelledValue[] | number | undefined {
  return condition === "Failed" ? [[{ reason }, Math.max(1, job?.failures ?? 0)]] : job?.failures;
}

const JOB_SERIES: Series<JobRun>[] = [
  ["kube_job_info", "The Job exists.", () => 1],
  [
    "kube_job_owner",
    "The Job's owner.",
    ({ cronJob = "" }) => info(ownerLabels({ kind: cronJob && "CronJob", name: cronJob })),
  ],
  ["kube_job_spec_completions", "The pods that must succeed.", ({ replicas }) => replicas],
  ["kube_job_status_active", "Its pods that have not stopped.", ({ job }) => job?.active],
  ["kube_job_status_succeeded", "Its pods that have succeeded.", ({ job }) => job?.succeeded],
  ["kube_job_status_failed", "Its failed tries, and why it has failed.", failures],
  ["kube_job_status_suspended", "Whether it is suspended.", ({ condition }) => condition === "Suspended"],
  ["kube_job_status_start_time", "When it started.", ({ job }) => seconds(job?.startedAt)],
  [
    "kube_job_status_completion_time",
    "When it completed.",
    ({ condition, job }) => (condition === "Complete" ? seconds(job?.finishedAt) : undefined),
  ],
  ["kube_job_complete", "The Job has completed.", ending("Complete")],
  ["kube_job_failed", "The Job has failed.", ending("Failed")],
];

const CRON_JOB_SERIES: Series<Scheduled>[] = [
  [
    "kube_cronjob_info",
    "The CronJob's schedule.",
    ({ spec: { schedule, concurrencyPolicy = "Allow", timeZone = "local" } }) =>
      info({ schedule, concurrency_policy: concurrencyPolicy, timezone: timeZone }),
  ],
  ["kube_cronjob_spec_suspend", "Whether it is suspended.", ({ spec }) => spec.suspend ?? false],
  [
    "kube_cronjob_spec_starting_deadline_seconds",
    "How late a run may start.",
    ({ spec }) => spec.startingDeadlineSeconds,
  ],
  ["kube_cronjob_status_active", "Its runs under way.", ({ active }) => active],
  ["kube_cronjob_status_last_schedule_time", "When its last run began.", ({ status }) => seconds(status.lastRunAt)],
  [
    "kube_cronjob_status_last_successful_time",
    "When a run last succeeded.",
    ({ status }) => seconds(status.lastSuccessAt),
  ],
  [
    "kube_cronjob_next_schedule_time",
    "When its next run is due. It is in the past after a missed run.",
    ({ status }) => seconds(status.missedAt ?? status.nextRunAt),
  ],
  [
    "podwright_cronjob_last_run_failed",
    "Whether the last run that ended has failed.",
    ({ status }) => status.failedRun !== undefined,
  ],
];

/** Renders the series of Jobs, of CronJobs, and of the CronJobs' runs. */
export function jobMetrics(views: WorkloadView[], written: Workload[]): string {
  const specs = new Map(written.flatMap((one) => (one.kind === "CronJob" ? [[fullName(one.metadata), one.spec]] : [])));
  const scheduled = views.flatMap(({ namespace, name, schedule: status, replicas }): Scheduled[] => {
    const spec = specs.get(fullName({ namespace, name }));
    return spec && status ? [{ namespace, name, spec, status, active: replicas }] : [];
  });
  const runs: JobRun[] = [
    ...scheduled.flatMap(({ namespace, name, status }) =>
      status.runs.map((run) => ({ ...run, namespace, cronJob: name })),
    ),
    ...views.filter(({ kind }) => kind === "Job"),
  ];
  // A Job may be named like a CronJob's run, and Prometheus takes each series only once.
  const distinct = [...new Map(runs.map((run) => [fullName(run), run])).values()];
  return (
    formatSeries(distinct, ({ namespace, name }) => ({ namespace, job_name: name }), JOB_SERIES) +
    formatSeries(scheduled, ({ namespace, name }) => ({ namespace, cronjob: name }), CRON_JOB_SERIES)
  );
}

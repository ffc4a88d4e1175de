import type { CronJobSpec, JobSpec } from "kubernetes-types/batch/v1";
import { messageOf } from "../lib/errors";
import { hasOversizedStep, parseSchedule } from "../lib/schedule";
import type { CronJob, Job, PodTemplate } from "../model/workload";
import { checkSelector } from "./checks/metadata";
import { checkRange, checkText, DNS_LABEL, LABEL_VALUE } from "./checks/rules";
import { quoted } from "./diagnostics";
import type { Field } from "./field";
import { checkJobPolicies } from "./job-policies";
import { checkNameFits, countPods, readTemplate, type WorkloadContext } from "./workloads";

/** The name of a run is its CronJob's, a dash and the minutes since 1970. This leaves it within a label's value. */
const LONGEST_CRON_JOB_NAME = 52;
const RUN_SUFFIX_LENGTH = 9;

export function readJob(spec: Field<JobSpec>, context: WorkloadContext): Job {
  const job = readJobSpec(spec, context, 63);
  if (job.suspend || job.parallelism === 0)
    spec.get(job.suspend ? "suspend" : "parallelism").note("the Job has no pods until this changes");
  return { kind: "Job", metadata: context.metadata, spec: job };
}

export function readCronJob(spec: Field<CronJobSpec>, workload: WorkloadContext): CronJob | undefined {
  const { metadata, nameField } = workload;
  const jobSpec = spec.get("jobTemplate").get("spec");
  if (!jobSpec.present) jobSpec.error("is required. Add it, with the pods' template");
  if (!spec.value || !jobSpec.present) return undefined;
  if (metadata.name.length > LONGEST_CRON_JOB_NAME) {
    nameField.error(`must have at most ${LONGEST_CRON_JOB_NAME} characters, as each run adds to it. Shorten it`);
  }
  checkSchedule(spec);
  for (const name of ["startingDeadlineSeconds", "successfulJobsHistoryLimit", "failedJobsHistoryLimit"] as const) {
    checkRange(spec.get(name), 0);
  }
  const jobTemplate = { ...spec.value.jobTemplate, spec: readJobSpec(jobSpec, workload, 63 - RUN_SUFFIX_LENGTH) };
  return { kind: "CronJob", metadata, spec: { ...spec.value, jobTemplate } };
}

function checkSchedule(spec: Field<CronJobSpec>): void {
  const { schedule = "", timeZone } = spec.value ?? {};
  const field = spec.get("schedule");
  try {
    if (timeZone !== undefined) new Intl.DateTimeFormat("en", { timeZone });
  } catch {
    spec
      .get("timeZone")
      .error(`${quoted(timeZone ?? "")} is not a time zone. Use a name such as Europe/Paris or Etc/UTC`);
    return;
  }
  if (schedule.includes("TZ=")) {
    field.error("cannot name a time zone. Use spec.timeZone");
    return;
  }
  try {
    if (parseSchedule(schedule, timeZone)(0) === undefined) field.note("names a day that never comes");
    if (hasOversizedStep(schedule)) {
      field.note(
        "has a step that is larger than its field, so only the first value counts. For an interval, use @every",
      );
    }
  } catch (error) {
    field.error(`${quoted(schedule)} is not a schedule: ${messageOf(error).replace(/^CronPattern: |\.$/g, "")}`);
  }
}

function readJobSpec(spec: Field<JobSpec>, workload: WorkloadContext, longestHostname: number): Job["spec"] {
  const template = readTemplate(spec.get("template"));
  checkJob(spec, template);
  checkJobPolicies(spec);
  const { completions, completionMode } = spec.value ?? {};
  const count = countPods(workload, spec.get(completions === undefined ? "parallelism" : "completions"), template);
  // The name becomes a label's value, and in an Indexed Job part of each host name.
  const indexed = completionMode === "Indexed";
  checkText(workload.nameField, indexed ? DNS_LABEL : LABEL_VALUE);
  if (indexed) checkNameFits(workload, count - 1, longestHostname);
  return { ...spec.value, template };
}

function checkJob(spec: Field<JobSpec>, template: PodTemplate): void {
  if (template.spec.restartPolicy !== "Never" && template.spec.restartPolicy !== "OnFailure") {
    spec.get("template").get("spec").get("restartPolicy").error("must be Never or OnFailure in a Job. Set one");
  }
  for (const container of spec.get("template").get("spec").get("containers").items()) {
    if (container.value?.restartPolicy === "Always")
      container.get("restartPolicy").note("keeps the Job from completing. For a sidecar, move it to initContainers");
  }
  if (spec.get("selector").present) checkSelector(spec.get("selector"), template.metadata?.labels);
  checkRange(spec.get("activeDeadlineSeconds"), 1, 2 ** 31 - 1);
  checkRange(spec.get("backoffLimit"), 0);
  checkRange(spec.get("backoffLimitPerIndex"), 0);
  checkRange(spec.get("maxFailedIndexes"), 0);
  checkRange(spec.get("ttlSecondsAfterFinished"), 0);
  const { completionMode, completions, parallelism, backoffLimitPerIndex } = spec.value ?? {};
  if (completions !== undefined) checkRange(spec.get("parallelism"), 0);
  if (completionMode === "Indexed" && completions === undefined && parallelism !== undefined) {
    spec.get("completions").error("is required with completionMode: Indexed. Add it");
  }
  if (completionMode !== "Indexed" && backoffLimitPerIndex !== undefined) {
    spec.get("backoffLimitPerIndex").error("needs completionMode: Indexed. Set that, or use backoffLimit");
  }
}

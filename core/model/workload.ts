import type { PodFailurePolicy, SuccessPolicy } from "kubernetes-types/batch/v1";
import type { PersistentVolumeClaim } from "kubernetes-types/core/v1";
import type { LabelSelector } from "kubernetes-types/meta/v1";
import type { ContainerID } from "./container-id";
import type { Metadata, ObjectName, Pod, PodSpec } from "./pod";

// Workloads have the shape that the user wrote. A field that is absent has Kubernetes' default.

export interface PodTemplate {
  metadata?: Pick<Metadata, "labels" | "annotations">;
  spec: PodSpec;
}

export interface RollingUpdate {
  /** A count, or a share such as `25%`. */
  maxSurge?: number | string;
  maxUnavailable?: number | string;
  partition?: number;
}

export interface Strategy {
  /** `RollingUpdate`, `Recreate` or `OnDelete`. */
  type?: string;
  rollingUpdate?: RollingUpdate;
}

export type ClaimTemplate = PersistentVolumeClaim & { metadata: Metadata };

/** The fields that the four kinds have between them. The schema refuses those of another kind. */
export interface ReplicatedSpec {
  replicas?: number;
  selector?: LabelSelector;
  template: PodTemplate;
  strategy?: Strategy;
  updateStrategy?: Strategy;
  minReadySeconds?: number;
  progressDeadlineSeconds?: number;
  paused?: boolean;
  podManagementPolicy?: string;
  serviceName?: string;
  ordinals?: { start?: number };
  volumeClaimTemplates?: ClaimTemplate[];
  persistentVolumeClaimRetentionPolicy?: { whenDeleted?: string; whenScaled?: string };
}

export interface JobSpec {
  template: PodTemplate;
  selector?: LabelSelector;
  completions?: number;
  parallelism?: number;
  completionMode?: string;
  backoffLimit?: number;
  backoffLimitPerIndex?: number;
  maxFailedIndexes?: number;
  podFailurePolicy?: PodFailurePolicy;
  successPolicy?: SuccessPolicy;
  activeDeadlineSeconds?: number;
  ttlSecondsAfterFinished?: number;
  suspend?: boolean;
}

export interface JobTemplate {
  spec: JobSpec;
}

export interface CronJobSpec {
  schedule: string;
  timeZone?: string;
  concurrencyPolicy?: string;
  startingDeadlineSeconds?: number;
  suspend?: boolean;
  successfulJobsHistoryLimit?: number;
  failedJobsHistoryLimit?: number;
  jobTemplate: JobTemplate;
}

/** A workload whose pods run for ever. */
export interface ReplicatedWorkload {
  kind: "Deployment" | "ReplicaSet" | "DaemonSet" | "StatefulSet";
  metadata: Metadata;
  spec: ReplicatedSpec;
}

export interface Job {
  kind: "Job";
  metadata: Metadata;
  spec: JobSpec;
}

export interface CronJob {
  kind: "CronJob";
  metadata: Metadata;
  spec: CronJobSpec;
}

/** An object that stands for pods. `manifests/workload-pods` makes them from its template. */
export type Workload = ReplicatedWorkload | Job | CronJob;

const WORKLOAD_KINDS = ["Deployment", "ReplicaSet", "DaemonSet", "StatefulSet", "Job", "CronJob"];

export function isWorkloadKind(kind: string): kind is Workload["kind"] {
  return WORKLOAD_KINDS.includes(kind);
}

export function isWorkload(object: { kind: string }): object is Workload {
  return isWorkloadKind(object.kind);
}

export function isReplicated(object: { kind: string }): object is ReplicatedWorkload {
  return isWorkload(object) && object.kind !== "Job" && object.kind !== "CronJob";
}

/** Reads a Deployment's `strategy` and the other kinds' `updateStrategy` alike. */
export function strategyOf({ spec }: ReplicatedWorkload): RollingUpdate & { type: string } {
  const { type = "RollingUpdate", rollingUpdate } = spec.strategy ?? spec.updateStrategy ?? {};
  return { type, ...rollingUpdate };
}

/** `deployment/web`, as the user types it and as its pods' annotation has it. */
export function workloadLabel({ kind, metadata }: { kind: string; metadata: Pick<ObjectName, "name"> }): string {
  return `${kind.toLowerCase()}/${metadata.name}`;
}

/** What a controller cannot tell from its pods' records. It is stored before it is acted on. */
export interface WorkloadState {
  /** The UIDs of the pods that `restart` has asked to replace. */
  restarts?: string[];
  /** These pods (by UID) have been available at some time. A rollout does not wait for any other old pod to recover. */
  everAvailable?: string[];
  rollout?: Rollout;
  /** The revision and number of pods that the last rollout ended with. */
  completed?: string;
  failure?: RolloutFailure;
  /** A pod that is added during a pause, or below a partition, is a copy of this one. */
  currentVersion?: Pod;
  /** These claims were of replicas that were scaled away under `whenScaled: Delete`, and still have their data. */
  claimsToDelete?: string[];
  job?: JobState;
  cron?: CronJobState;
}

export interface Rollout {
  revision: string;
  /** The UIDs of the pods that were there before it. */
  earlier: string[];
  /** It replaces pods, as against only making them. */
  replacing: boolean;
  /** The most new pods that have been available at once, and when that last grew. A pause stops the clock. */
  progress: number;
  progressAt?: number;
}

/** Why the last version that failed did so. It outlasts that version's pods. */
export interface RolloutFailure {
  revision: string;
  pod: string;
  uid: string;
  at: number;
  reason: string;
  message: string;
  container?: string;
  containerID?: ContainerID;
  /** The pod's last warning, and the container's last lines. Absent until they have been read. */
  warning?: string;
  logs?: string[];
}

export interface JobState {
  revision: string;
  /** Counts the reruns of equal content. */
  generation: number;
  /** The Job began with these limits. Its pods' UIDs keep them, so a later edit to a limit replaces no pod. */
  limits?: JobLimits;
  startedAt?: number;
  /** By index, the pods that have failed. */
  tries?: Record<number, FailedTries>;
  /** This many pods have failed since one last succeeded, the last of them at this time. */
  backoff?: { failures: number; at: number };
  /** The indexes that have ended, so that none runs again once its pod has gone. */
  succeeded: number[];
  failed: number[];
  result?: JobResult;
  /** `ttlSecondsAfterFinished` has passed, and the pods are removed. */
  expired?: boolean;
}

/** JobLimits are the limits of a Job that its pods' UIDs depend on. */
export interface JobLimits {
  retries: number;
  deadlineSeconds?: number;
}

export interface FailedTries {
  pods: number;
  /** This many failures of those pods count toward `backoffLimit`. */
  failures: number;
}

export interface JobResult {
  condition: "Complete" | "Failed";
  at: number;
  reason?: string;
  message?: string;
}

export interface CronJobState {
  /** Only scheduled times after this one are due. */
  since?: number;
  /** `since` holds for this schedule and time zone. */
  schedule?: string;
  /** These scheduled times were the last to run, and do not run again when the clock is set back. */
  handled: number[];
  runs: CronJobRun[];
  manualRuns: number;
  lastRunAt?: number;
  lastSuccessAt?: number;
  failedRun?: FailedRun;
  /** This is the first scheduled time since the last run that `startingDeadlineSeconds` has ruled out. */
  skippedAt?: number;
}

/** FailedRun is a CronJob's last run that failed. It outlasts the history, and goes when a run succeeds. */
export interface FailedRun {
  name: string;
  at: number;
  message?: string;
}

export interface CronJobRun {
  name: string;
  scheduledAt: number;
  /** Begun by `restart`. */
  manual?: boolean;
  /** As it was then: an edit changes only later runs. */
  jobTemplate: JobTemplate;
  job?: JobState;
}

export type WorkloadCondition =
  | "Progressing"
  | "Stalled"
  | "Paused"
  | "Available"
  | "Degraded"
  | "Running"
  | "Suspended"
  | "Complete"
  | "Failed"
  | "Scheduled";

export interface WorkloadStatus {
  condition: WorkloadCondition;
  reason?: string;
  message?: string;
  /** The pods that it should have; for a Job, its completions. */
  replicas: number;
  ready: number;
  upToDate: number;
  available: number;
  /** The pods that it wants now, surge pods and those of earlier versions included. */
  pods: { name: string; uid: string; upToDate: boolean }[];
  lastFailure?: RolloutFailure;
  job?: JobStatus;
  schedule?: ScheduleStatus;
}

export interface JobStatus {
  startedAt?: number;
  finishedAt?: number;
  /** Pods that have not stopped. */
  active: number;
  succeeded: number;
  /** Failed runs, which count toward `backoffLimit`. */
  failures: number;
}

export interface ScheduleStatus {
  schedule: string;
  timeZone?: string;
  lastRunAt?: number;
  lastSuccessAt?: number;
  failedRun?: FailedRun;
  nextRunAt?: number;
  /** A run was due at this time, and none has begun since. */
  missedAt?: number;
  /** Those under way and those that the history keeps, oldest first. */
  runs: (WorkloadStatus & Pick<CronJobRun, "name" | "scheduledAt" | "manual">)[];
}

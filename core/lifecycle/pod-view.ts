import { timestamp } from "../lib/clock";
import {
  allContainers,
  type Container,
  DEFAULT_TERMINATION_MESSAGE_PATH,
  fullName,
  graceSecondsOf,
  type Pod,
  type Probe,
  pullPolicyOf,
  requestsOf,
  restartPolicyOf,
} from "../model/pod";
import type { Policy } from "../model/policy";
import { containerRecord, hasStopped, holdsName, isBeforeStop, type PodRecord, runningInstance } from "../model/record";
import { traitsOf } from "../model/source-traits";
import type { EarlierTry, PodView } from "../model/view";
import { probeSettings } from "../podspec/probe-settings";
import { hiddenPathWarnings } from "./hidden-paths";
import { ignoredLimitWarnings } from "./ignored-limits";
import { pendingRestart } from "./restart";

/** Returns the pod as it was written, plus its status and deletion time. */
export function currentPod({ pod, status = { phase: "Pending" }, deletion }: PodRecord): PodView["pod"] {
  if (!deletion) return { ...pod, status };
  const ending = { deletionTimestamp: timestamp(deletion.deadline), deletionGracePeriodSeconds: deletion.graceSeconds };
  return { ...pod, metadata: { ...pod.metadata, ...ending }, status };
}

/** Returns the pods that a manifest's Service can select. API pods are left to the cluster's Services. */
export function manifestPods(records: PodRecord[]): Pod[] {
  return records.filter((record) => traitsOf(record).objects === "catalog").map(currentPod);
}

export function podView(record: PodRecord, nodeName: string, policy: Policy): Omit<PodView, "probes" | "pulls"> {
  const { source, sandbox, createdAt } = record;
  const pod = currentPod(record);
  const annotations = {
    ...pod.metadata.annotations,
    "kubernetes.io/config.source": traitsOf(record).configSource,
  };
  const warnings = [
    ...hiddenPathWarnings(record),
    ...allContainers(pod).flatMap((one) => ignoredLimitWarnings(one, runningInstance(record, one.name))),
  ];
  const retries = allContainers(pod).flatMap((container) => {
    const stepFailure = containerRecord(record, container.name).stepFailure ?? record.sandboxFailure;
    const at = stepFailure?.retryAt ?? pendingRestart(record, container, policy)?.at;
    return at !== undefined && isBeforeStop(record) ? [[container.name, at] as const] : [];
  });
  const pullErrors = allContainers(pod).flatMap(({ name }) => {
    const { stepFailure } = containerRecord(record, name);
    return stepFailure?.reason === "ErrImagePull" ? [[name, stepFailure.message] as const] : [];
  });
  return {
    pod: {
      ...pod,
      metadata: { generation: 1, creationTimestamp: timestamp(createdAt), ...pod.metadata, annotations },
      spec: defaultedSpec(pod, nodeName),
    },
    source,
    stopped: hasStopped(record),
    ...(isSetupBlocked(record) && { setupBlocked: true }),
    sandbox: sandbox?.state === "running" ? sandbox.id : undefined,
    retryAt: Object.fromEntries(retries),
    ...(pullErrors.length > 0 && { pullErrors: Object.fromEntries(pullErrors) }),
    ...(warnings.length > 0 && { warnings }),
    jointEdits: record.jointEdits?.map(fullName),
    tryNumber: record.tryNumber,
  };
}

function isSetupBlocked({ blockedBy, sandboxFailure, containers }: PodRecord): boolean {
  if (blockedBy) return !blockedBy.refused && !blockedBy.awaits;
  return (
    sandboxFailure !== undefined || Object.values(containers).some(({ stepFailure }) => stepFailure?.step === "launch")
  );
}

function defaultedSpec(pod: Pod, nodeName: string): Pod["spec"] {
  return {
    ...pod.spec,
    initContainers: pod.spec.initContainers?.map(defaultedContainer),
    containers: pod.spec.containers.map(defaultedContainer),
    restartPolicy: restartPolicyOf(pod),
    terminationGracePeriodSeconds: graceSecondsOf(pod),
    dnsPolicy: pod.spec.dnsPolicy ?? "ClusterFirst",
    nodeName,
  };
}

function defaultedContainer(container: Container): Container {
  const { ports, resources } = container;
  const defaulted = (probe: Probe | undefined): Probe | undefined => probe && { ...probe, ...probeSettings(probe) };
  return {
    ...container,
    ports: ports?.map((port) => ({ ...port, protocol: port.protocol ?? "TCP" })),
    resources: resources?.limits ? { ...resources, requests: requestsOf(container) } : (resources ?? {}),
    livenessProbe: defaulted(container.livenessProbe),
    readinessProbe: defaulted(container.readinessProbe),
    startupProbe: defaulted(container.startupProbe),
    terminationMessagePath: container.terminationMessagePath ?? DEFAULT_TERMINATION_MESSAGE_PATH,
    terminationMessagePolicy: container.terminationMessagePolicy ?? "File",
    imagePullPolicy: pullPolicyOf(container),
  };
}

export interface NamedPod {
  holder: PodRecord;
  successor?: PodRecord;
  earlierTries?: EarlierTry[];
}

/** Returns, sorted by name, the pod that has each name now and the edited version that waits for it. */
export function podsByName(records: Iterable<PodRecord>): NamedPod[] {
  const groups = Map.groupBy(records, ({ pod }) => fullName(pod.metadata));
  const key = ({ holder }: NamedPod): string => `${holder.pod.metadata.namespace} ${holder.pod.metadata.name}`;
  return [...groups.values()].flatMap((group) => namedPod(group) ?? []).sort((a, b) => (key(a) < key(b) ? -1 : 1));
}

export function namedPod(sameName: PodRecord[]): NamedPod | undefined {
  const wanted = sameName.filter(({ deletion }) => !deletion);
  const holder =
    sameName.find(holdsName) ?? wanted.find(({ stage }) => stage === "stopped") ?? wanted[0] ?? sameName[0];
  const tries = sameName
    .filter((record) => record.deletion?.keepsLogs && record !== holder)
    .map(({ tryNumber = 1, status = {} }) => ({ number: tryNumber, status }))
    .sort((a, b) => a.number - b.number);
  const successor = wanted.find((record) => record !== holder);
  return holder && { holder, successor, earlierTries: tries.length > 0 ? tries : undefined };
}

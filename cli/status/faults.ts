import { MINUTE } from "../../core/lib/clock";
import { formatAge } from "../../core/lib/duration";
import { nearest, printable } from "../../core/lib/text";
import { keepsEnding } from "../../core/model/crashing";
import type { Gauges } from "../../core/model/eviction";
import { formatDiagnostic, type ObjectRef } from "../../core/model/manifest";
import { allContainerStatuses, isOfJob, isReady, type Pod } from "../../core/model/pod";
import type { RouteView } from "../../core/model/route";
import type { NodeReport, PodView, Snapshot, WorkloadView } from "../../core/model/view";
import { workloadProblem } from "../../core/model/workload-problem";
import { isUnderWay } from "./resource-tables";
import { statusWord, successorNoun } from "./summary";
import { commandFor, objectLabel, relativeTime, roughBytes } from "./wording";

// These limits are those of examples/alerts.yml.
const PATIENCE_MS = 15 * MINUTE;
const CERTIFICATE_NOTICE_MS = 14 * 24 * 60 * MINUTE;
const LEAST_FREE_SHARE = 0.1;

/** A Fault is one line of `status --check`. */
export interface Fault {
  /** This is `node`, `manifest`, or an object such as `deployment/web`. */
  subject: string;
  namespace?: string;
  message: string;
}

export function faultLine({ subject, namespace, message }: Fault): string {
  return printable(`${subject}${namespace && namespace !== "default" ? ` in ${namespace}` : ""}: ${message}`);
}

/** A namespace with nothing in it is a fault, or a mistyped name would pass every check. */
export function emptyNamespaceFaults(namespace: string, { pods }: Snapshot, objects: ObjectRef[]): Fault[] {
  const used = new Set([...objects, ...pods.map(({ pod }) => pod.metadata)].map((one) => one.namespace));
  if (used.has(namespace)) return [];
  const [near] = nearest(namespace, [...used].filter(Boolean));
  return [{ subject: `namespace/${namespace}`, message: `has nothing in it.${near ? ` Did you mean ${near}?` : ""}` }];
}

/** Lists what is wrong with the pods, workloads, routes and manifests. What is only starting or rolling out is not. */
export function objectFaults({ pods, workloads, routes = [], problems }: Snapshot, now: number): Fault[] {
  return [
    ...problems
      .filter(({ severity }) => severity !== "warning")
      .map((problem) => ({ subject: "manifest", message: formatDiagnostic(problem) })),
    ...workloads.flatMap((workload) =>
      faultsOf(workload, [workloadProblem(workload)?.message, missedRun(workload, now)]),
    ),
    ...pods.flatMap((view) =>
      faultsOf({ ...view.pod.metadata, kind: "Pod" }, [podFault(view, now), editFault(view, now)]),
    ),
    ...routes.flatMap((route) => faultsOf(route.owner, [routeFault(route), certificateFault(route, now)])),
  ];
}

function faultsOf(object: ObjectRef, messages: (string | undefined)[]): Fault[] {
  return messages
    .filter((message) => message !== undefined)
    .map((message) => ({
      subject: objectLabel(object),
      namespace: object.namespace,
      message: `${message.replace(/\.?$/, ".")} See: ${commandFor("status", object)}`,
    }));
}

function missedRun({ schedule }: WorkloadView, now: number): string | undefined {
  const missedAt = schedule?.missedAt ?? now;
  return now - missedAt > PATIENCE_MS ? `has missed the run that was due ${relativeTime(missedAt, now)}` : undefined;
}

function podFault({ pod, syncProblem }: PodView, now: number): string | undefined {
  if (syncProblem) return `is not being looked after: ${syncProblem}`;
  const { deletionTimestamp, ownerReferences = [] } = pod.metadata;
  // A Job may try again, so only the Job itself can fail.
  const isRetried = isOfJob(pod) || ownerReferences.some(({ kind }) => kind === "Job");
  if (deletionTimestamp || isRetried || pod.status.phase === "Succeeded") return undefined;
  const crashing = allContainerStatuses(pod.status).find(
    ({ name, restartCount }) => restartCount > 1 && keepsEnding(pod, name, now),
  );
  if (crashing) return `keeps crashing: container ${crashing.name} has restarted ${crashing.restartCount} times`;
  return isReady(pod.status) ? undefined : whyNotReady(pod, now);
}

function whyNotReady(pod: Pod, now: number): string | undefined {
  const word = statusWord(pod);
  if (word !== "Running" && !isUnderWay(word)) return `is not ready: ${word}`;
  const changed = pod.status?.conditions?.find(({ type }) => type === "Ready")?.lastTransitionTime;
  const since = Date.parse(changed ?? pod.metadata.creationTimestamp ?? "");
  return now - since > PATIENCE_MS ? `has not been ready for ${formatAge(now - since)}: ${word}` : undefined;
}

function editFault({ pod, successor }: PodView, now: number): string | undefined {
  const why = successor && whyNotReady(successor.pod, now);
  return why && `has a waiting ${successorNoun(pod)}, which ${why}`;
}

function routeFault({ url, state, problems }: RouteView): string | undefined {
  if (state === "Ready" || state === "NotServed") return undefined;
  return `${url} is down: ${problems.join("; ") || "it has no ready pod"}`;
}

function certificateFault({ url, certificate }: RouteView, now: number): string | undefined {
  const { problem, expiresAt = Infinity } = certificate ?? {};
  if (problem) return `${url}: ${problem}`;
  return expiresAt - now < CERTIFICATE_NOTICE_MS
    ? `${url}: its certificate ends ${relativeTime(expiresAt, now)}`
    : undefined;
}

/** Lists the node's bad conditions, a lost cluster or certificates that are held up, and the disks that are nearly full. */
export function nodeFaults(report: Pick<NodeReport, "conditions" | "cluster"> | undefined, gauges: Gauges): string[] {
  const { conditions = [], cluster } = report ?? {};
  const bad = conditions.filter(({ type, status }) => status === (type === "Ready" ? "False" : "True"));
  const low = Object.entries(gauges).flatMap(([signal, gauge]) => {
    if (!gauge?.disk || gauge.available / gauge.capacity >= LEAST_FREE_SHARE) return [];
    const { available, capacity, disk } = gauge;
    const isInodes = signal.endsWith("inodesFree");
    const left = isInodes
      ? `${available} of ${capacity} inodes`
      : `${roughBytes(available)} of ${roughBytes(capacity)}`;
    return { key: `${disk.device} ${isInodes}`, message: `the disk of ${disk.folder} is nearly full: ${left} free` };
  });
  return [
    ...bad.map(({ message }) => message),
    ...(cluster?.error ? [`the cluster at ${cluster.server} cannot be reached: ${cluster.error}`] : []),
    ...Object.entries(cluster?.certificates ?? {}).flatMap(([role, obstacle]) =>
      obstacle && !cluster?.error ? `the node's ${role} certificate is held up: ${obstacle}` : [],
    ),
    // Several of the folders may be on one disk.
    ...low
      .filter(({ key }, index) => low.findIndex((other) => other.key === key) === index)
      .map(({ message }) => message),
  ];
}

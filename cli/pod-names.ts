import { Failure } from "../core/lib/errors";
import { nearest } from "../core/lib/text";
import { type Kind, kindNamed, POD_KINDS } from "../core/manifests/kinds";
import {
  allContainers,
  type Container,
  containerNamed,
  containerNames,
  defaultContainerName,
  isReady,
  type ObjectName,
  type Pod,
  WORKLOAD_ANNOTATION,
} from "../core/model/pod";
import { selectorOf } from "../core/model/service";
import type { PodView, ServiceView, Snapshot, WorkloadView } from "../core/model/view";
import { workloadLabel } from "../core/model/workload";
import { say } from "./output";
import { commandFor } from "./status/wording";

const MOST_NAMES_LISTED = 8;

/** Is called when a pod or container was chosen for the user. */
export type OnNotice = (text: string) => void;

const nameOf = ({ pod }: PodView): string => pod.metadata.name;
const workloadOf = ({ pod }: PodView): string | undefined => pod.metadata.annotations?.[WORKLOAD_ANNOTATION];

/** Finds the pod that `NAME`, `pod/NAME`, a workload's `NAME`, `deployment/NAME` or `svc/NAME` means. */
export function findPod(snapshot: Snapshot, namespace: string, typed: string, onNotice: OnNotice = say): PodView {
  const wanted = parseName(typed);
  const local = snapshot.pods.filter(({ pod }) => pod.metadata.namespace === namespace);
  const service = findService(snapshot, namespace, typed);
  const matches = service ? podsOfService(snapshot, service) : matching(local, wanted);
  const best = latestRunAmong(matches, snapshot) ?? matches.toSorted((a, b) => rank(b) - rank(a))[0];
  if (!best && snapshot.engineError) throw new Failure("no-engine", snapshot.engineError);
  if (!best) throw notFound(snapshot, local, namespace, wanted);
  if (matches.length === 1) return best;
  if (!wanted.kind && !matches.every((view) => workloadOf(view) === `cronjob/${typed}`)) {
    const workloads = [...new Set(matches.map(workloadOf))].join(" or ");
    throw new Failure(
      "usage",
      `"${typed}" could be ${list(matches.map(nameOf))}. Name one, or say ${workloads} for any.`,
    );
  }
  onNotice(`Found ${matches.length} pods, using pod/${nameOf(best)}`);
  return best;
}

/** Returns all the pods that `NAME`, `pod/NAME` or a workload's `KIND/NAME` may mean. */
export function podsNamed({ pods }: Snapshot, namespace: string, typed: string): PodView[] {
  return matching(
    pods.filter(({ pod }) => pod.metadata.namespace === namespace),
    parseName(typed),
  );
}

/** Returns the workloads that `KIND/NAME` or `NAME` may mean. */
export function workloadsNamed({ workloads }: Snapshot, namespace: string, typed: string): WorkloadView[] {
  const { kind, name } = parseName(typed);
  return workloads.filter((one) => one.namespace === namespace && one.name === name && (kind ?? one.kind) === one.kind);
}

export function labelOf({ kind, name }: WorkloadView): string {
  return workloadLabel({ kind, metadata: { name } });
}

/** Returns a workload's pods of every revision, including those that are stopping. */
export function podsOfWorkload({ pods }: Snapshot, workload: WorkloadView): PodView[] {
  return pods.filter(
    (view) => view.pod.metadata.namespace === workload.namespace && workloadOf(view) === labelOf(workload),
  );
}

/** Finds the pod or the whole workload that a name means. A pod wins over a workload of the same name. */
export function findTarget(snapshot: Snapshot, namespace: string, typed: string): ObjectName & { kind: string } {
  const wanted = parseName(typed);
  if (wanted.kind === "Service") throw new Failure("usage", `"${typed}" is a Service. Name a pod or a workload.`);
  const local = snapshot.pods.filter(({ pod }) => pod.metadata.namespace === namespace);
  if ((wanted.kind ?? "Pod") === "Pod" && local.some((view) => nameOf(view) === wanted.name))
    return { kind: "Pod", namespace, name: wanted.name };
  const [workload, ...others] = workloadsNamed(snapshot, namespace, typed);
  if (!workload) throw notFound(snapshot, local, namespace, wanted);
  if (others.length === 0) return { kind: workload.kind, namespace, name: workload.name };
  throw new Failure("usage", `"${typed}" could be ${[workload, ...others].map(labelOf).join(" or ")}. Say which.`);
}

/** Finds the Service that `svc/NAME` means. Returns undefined for a name of any other kind. */
export function findService({ services }: Snapshot, namespace: string, typed: string): ServiceView | undefined {
  const { kind, name } = parseName(typed);
  if (kind !== "Service") return undefined;
  const service = services.find((one) => one.namespace === namespace && one.name === name);
  if (service) return service;
  const wayOut = "`podwright status --services -A` lists them.";
  throw new Failure("not-found", `service "${name}" not found in namespace "${namespace}". ${wayOut}`);
}

/** Returns the pods that a Service selects, and throws if there is none. */
export function podsOfService(snapshot: Snapshot, { namespace, name, selector }: ServiceView): PodView[] {
  const selects = selectorOf({ metadata: { namespace, name }, spec: { selector } });
  const pods = snapshot.pods.filter(({ pod }) => pod.metadata.namespace === namespace && selects(pod));
  if (pods.length > 0) return pods;
  throw new Failure("not-found", `service "${name}" has no pod. \`podwright status --services\` says why.`);
}

interface WantedName {
  kind?: Kind;
  name: string;
}

export function parseName(typed: string): WantedName {
  const slash = typed.indexOf("/");
  if (slash < 0) return { name: typed };
  const word = typed
    .slice(0, slash)
    .toLowerCase()
    .replace(/\.(v1\.)?(apps|batch)$/, "");
  const kind = kindNamed(word);
  const kinds = [...POD_KINDS, "Service"];
  if (kind && kinds.includes(kind)) return { kind, name: typed.slice(slash + 1) };
  throw new Failure(
    "usage",
    `"${typed}" does not name a pod. Before the slash goes one of ${kinds.join(", ").toLowerCase()}; a namespace goes after -n.`,
  );
}

function matching(pods: PodView[], { kind, name }: WantedName): PodView[] {
  const isOfRun = (view: PodView): boolean =>
    kind === "Job" && !!workloadOf(view)?.startsWith("cronjob/") && view.pod.metadata.labels?.["job-name"] === name;
  if (kind && kind !== "Pod")
    return pods.filter((view) => workloadOf(view) === `${kind.toLowerCase()}/${name}` || isOfRun(view));
  const exact = pods.filter((view) => nameOf(view) === name);
  return kind || exact.length > 0 ? exact : pods.filter((view) => workloadOf(view)?.split("/")[1] === name);
}

/** Picks the pod of a CronJob's latest run, whether it succeeded or not. */
function latestRunAmong(matches: PodView[], { workloads }: Snapshot): PodView | undefined {
  const uids = workloads.flatMap(({ schedule }) => schedule?.runs ?? []).flatMap(({ pods }) => pods);
  return uids.flatMap(({ uid }) => matches.find(({ pod }) => pod.metadata.uid === uid) ?? []).at(-1);
}

/** Ranks a pod by health, so that a workload's name stands for its healthiest pod. */
function rank({ pod: { metadata, status } }: PodView): number {
  if (metadata.deletionTimestamp) return 0;
  if (isReady(status)) return 4;
  if (status.phase === "Running") return 3;
  return status.phase === "Pending" ? 1 : 2;
}

function notFound(snapshot: Snapshot, local: PodView[], namespace: string, wanted: WantedName): Failure {
  const declared = snapshot.workloads.filter((one) => one.namespace === namespace);
  const empty = declared.find(({ kind, name }) => name === wanted.name && (wanted.kind ?? kind) === kind);
  if (empty) return new Failure("not-found", `${labelOf(empty)} has no pod now. See: ${commandFor("status", empty)}`);
  const elsewhere = [...Map.groupBy(snapshot.pods, ({ pod }) => pod.metadata.namespace)]
    .filter(([, pods]) => matching(pods, wanted).length > 0)
    .map(([other]) => other);
  const workloads = [...local.flatMap((view) => workloadOf(view) ?? []), ...declared.map(labelOf)];
  const near =
    wanted.kind && wanted.kind !== "Pod"
      ? nearest(wanted.name, workloads.map(withoutKind)).flatMap((name) => [
          ...new Set(workloads.filter((workload) => withoutKind(workload) === name)),
        ])
      : nearest(wanted.name, local.map(nameOf));

  const sentences = [`${wanted.kind?.toLowerCase() ?? "pod"} "${wanted.name}" not found in namespace "${namespace}".`];
  if (elsewhere.length > 0)
    sentences.push(`It is in ${list(elsewhere.map((name) => `"${name}"`))}: add -n ${elsewhere[0]}.`);
  if (near.length > 0) sentences.push(`Did you mean ${near.join(" or ")}?`);
  if (sentences.length === 1) {
    sentences.push(local.length > 0 ? `Its pods: ${list(local.map(nameOf))}.` : "It has no pods.");
  }
  if (snapshot.problems.some(({ severity }) => !severity))
    sentences.push('Some manifests failed to load: see "podwright status".');
  return new Failure("not-found", sentences.join(" "));
}

function withoutKind(workload: string): string {
  return workload.slice(workload.indexOf("/") + 1);
}

export function list(names: string[]): string {
  const more = names.length - MOST_NAMES_LISTED;
  return `${names.slice(0, MOST_NAMES_LISTED).join(", ")}${more > 0 ? ` and ${more} more` : ""}`;
}

/** Finds the named container. With no name it takes the pod's default-container annotation, or else the first one. */
export function findContainer(pod: Pod, typed: string | undefined, onNotice: OnNotice = say): Container {
  const containers = allContainers(pod);
  const names = containers.map(({ name }) => name);
  if (typed !== undefined) return containerNamed(pod, typed, nearest(typed, names)[0]);
  const chosen = containerNamed(pod, defaultContainerName(pod));
  if (containers.length > 1) onNotice(`Defaulted container "${chosen.name}" out of: ${containerNames(pod)}`);
  return chosen;
}

import { hostPortsOf, portsClash, takesRoom } from "../admission/admit";
import { type FolderLookup, sharedFolders, writeToOneFolder, writtenFolders } from "../admission/one-writer";
import { type Amounts, shortagesOf } from "../admission/requests";
import type { Service } from "../model/manifest";
import { isOfJob, type Pod } from "../model/pod";
import { hasEverRun, holdsName, type PodRecord } from "../model/record";
import { protocolOf, resolveTarget, selectorOf, targetPortOf } from "../model/service";
import { traitsOf } from "../model/source-traits";
import type { Lingering } from "../model/view";
import { isReplicated, strategyOf } from "../model/workload";
import type { Catalog } from "../sources/catalog";
import type { ClaimBinder } from "../sources/claim-binder";
import type { DesiredPods } from "../sources/desired-pods";
import type { PodRecords } from "../store/pod-records";
import { type Alarm, uidOf } from "./controller";
import { type Declared, declaredOf } from "./declared";
import type { WorkloadManager } from "./manager";
import { isMember, ownerKeyOf, ownerKeysOf } from "./members";
import { isAvailable } from "./pod-health";

export interface LingeringInput {
  catalog: Pick<Catalog, "entries" | "services">;
  claims: Pick<ClaimBinder, "folders">;
  workloads: Pick<WorkloadManager, "pods" | "ownerOf">;
  desired: Pick<DesiredPods, "get">;
  records: Pick<PodRecords, "all" | "get" | "isObserved">;
  allocatable(): Amounts;
}

/** A Successor is a wanted pod that can take over a Service's connections. It has no record until its turn comes. */
interface Successor {
  pod: Pod;
  owner: Declared;
  record?: PodRecord;
}

interface Handover {
  old: PodRecord;
  service: Service;
  successors: Successor[];
}

/**
 * lingeringPods returns, by UID, the pods that run on although their manifests are gone. It stores and changes nothing.
 *
 * For example, `deployment/web` is renamed to `storefront`, and the Service `web` selects the pods of both. `web-0` and
 * `web-1` linger until `storefront-0` or `storefront-1` is available. The result may change at `alarm.wakeAt`.
 */
export function lingeringPods(input: LingeringInput, alarm: Alarm): Map<string, Lingering> {
  const services = input.catalog.services();
  const candidates = services.length > 0 ? abandonedPods(input).filter(canLinger) : [];
  if (candidates.length === 0) return new Map();
  const wanted = possibleSuccessors(input);
  const folders = input.claims.folders();
  // A stored record may say Ready of a pod that has since died.
  const hasTakenOver = ({ pod, owner: { workload }, record }: Successor): boolean =>
    input.records.isObserved(pod.metadata.uid) &&
    isAvailable(record, workload && isReplicated(workload) ? workload.spec : {}, true, alarm);

  const handovers = candidates.flatMap((old): Handover | [] => {
    const open = routesTo(old.pod, services)
      .map(({ service, leadsTo }) => ({ old, service, successors: wanted.filter(({ pod }) => leadsTo(pod)) }))
      .filter(({ successors }) => successors.length > 0 && !successors.some(hasTakenOver));
    const isInTheWay = open.some(({ successors }) => successors.some(({ pod }) => excludes(old, pod, folders)));
    return isInTheWay ? [] : (open[0] ?? []);
  });
  return new Map(withRoomMade(handovers, input).map((handover) => [uidOf(handover.old), describe(handover)]));
}

/** abandonedPods returns the pods whose Pod or workload has left the catalog. A pod that is scaled away is not one. */
export function abandonedPods({
  catalog,
  desired,
  records,
}: Pick<LingeringInput, "catalog" | "desired" | "records">): PodRecord[] {
  const unwanted = records.all().filter((record) => traitsOf(record).local && !desired.get(record.pod.metadata));
  if (unwanted.length === 0) return [];
  const byKey = Map.groupBy(
    [...catalog.entries.values()].flatMap((entry) => declaredOf(entry) ?? []),
    ownerKeyOf,
  );
  const isOwned = (record: PodRecord): boolean =>
    ownerKeysOf(record.pod).some((key) => byKey.get(key)?.some((owner) => isMember(owner, record)));
  return unwanted.filter((record) => !isOwned(record));
}

function canLinger(record: PodRecord): boolean {
  return record.stage === "active" && !record.deletion && !record.outcome && hasEverRun(record) && !isOfJob(record.pod);
}

/** A workload with the strategy Recreate asks never to run beside the version before it. */
function possibleSuccessors(input: LingeringInput): Successor[] {
  return comingPods(input).flatMap(({ pod, owner }) => {
    const record = input.records.get(pod.metadata.uid);
    const recreates = owner?.workload && isReplicated(owner.workload) && strategyOf(owner.workload).type === "Recreate";
    return !owner || recreates || isOfJob(pod) || record?.outcome?.phase === "Succeeded" ? [] : { pod, owner, record };
  });
}

/** comingPods returns the wanted pods, and the first pod of each StatefulSet that waits to ask for it. */
function comingPods({ catalog, workloads }: LingeringInput): { pod: Pod; owner: Declared | undefined }[] {
  const wanted = workloads.pods().map(({ pod }) => ({ pod, owner: workloads.ownerOf(pod.metadata) }));
  const busy = new Set(wanted.map(({ owner }) => owner?.key));
  const waiting = [...catalog.entries.values()].filter(
    ({ key, object }) => object.kind === "StatefulSet" && !busy.has(key),
  );
  return [
    ...wanted,
    ...waiting.flatMap((entry) => entry.pods.slice(0, 1).map((pod) => ({ pod, owner: declaredOf(entry) }))),
  ];
}

/** routesTo returns the Services' ports that lead to a pod. A named targetPort leads only to pods that have it. */
function routesTo(old: Pod, services: Service[]): { service: Service; leadsTo(pod: Pod): boolean }[] {
  return services.flatMap((service) => {
    const selects = selectorOf(service);
    const byPort = (service.spec?.ports ?? []).map(
      (port) => (pod: Pod) => selects(pod) && resolveTarget(pod, targetPortOf(port), protocolOf(port)) !== undefined,
    );
    return (byPort.length > 0 ? byPort : [selects]).flatMap((leadsTo) => (leadsTo(old) ? { service, leadsTo } : []));
  });
}

/** excludes tells whether the successor cannot run while the old pod does, because of a folder or a port of the host. */
function excludes({ pod: old, containers }: PodRecord, successor: Pod, folders: FolderLookup): boolean {
  if (old.spec.hostNetwork && successor.spec.hostNetwork) return true;
  const sharesPort = hostPortsOf(old).some((port) => hostPortsOf(successor).some((other) => portsClash(port, other)));
  // A container keeps the folder that it was created with, also if its claim has another path by now.
  const mounted = Object.values(containers).flatMap((container) => container.folders ?? []);
  const keepsFolder = sharedFolders(mounted, writtenFolders(successor, folders)).length > 0;
  return sharesPort || keepsFolder || writeToOneFolder(old, successor, folders);
}

/**
 * withRoomMade stops some old pods early if the node has no room for any new pod. It takes the highest ordinals, and only
 * as many as the first new pod needs. If that pod would not fit even with all the old pods gone, they all stay.
 */
function withRoomMade(handovers: Handover[], { records, allocatable }: LingeringInput): Handover[] {
  const leaving = new Set<PodRecord>();
  for (const group of Map.groupBy(handovers, ({ successors }) => successors[0]).values()) {
    const successors = group[0]?.successors ?? [];
    const refused = successors.find(({ record }) => record?.blockedBy?.refused);
    if (!refused || successors.some(({ record }) => record && holdsName(record))) continue;
    const staying = records.all().filter((record) => holdsName(record) && !record.deletion && !leaving.has(record));
    const olds = group.map(({ old }) => old).sort(byNameFromLast);
    const fitsWithout = (gone: PodRecord[]): boolean => {
      const admitted = staying.filter((record) => takesRoom(record) && !gone.includes(record)).map(({ pod }) => pod);
      return shortagesOf(refused.pod, admitted, allocatable()).length === 0;
    };
    const choices = Array.from({ length: olds.length + 1 }, (_, count) => olds.slice(0, count));
    for (const old of choices.find(fitsWithout) ?? []) leaving.add(old);
  }
  return handovers.filter(({ old }) => !leaving.has(old));
}

function byNameFromLast(a: PodRecord, b: PodRecord): number {
  return b.pod.metadata.name.localeCompare(a.pod.metadata.name, "en", { numeric: true });
}

function describe({ service, successors }: Handover): Lingering {
  const owners = [...new Set(successors.map(({ owner }) => owner))];
  return {
    service: service.metadata.name,
    awaits: owners.map(({ kind, namespace, name }) => ({ kind, namespace, name })),
    successorUids: successors.map(uidOf),
  };
}

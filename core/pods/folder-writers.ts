import {
  exclusiveClaims,
  type FolderLookup,
  isWithin,
  sharedExclusiveClaim,
  sharedFolders,
  writtenFolders,
} from "../admission/one-writer";
import { type Container, fullName, neverCompletes, type ObjectName, type Pod, WORKLOAD_ANNOTATION } from "../model/pod";
import { hasStopped, holdsName, type PodRecord, type PodWaitingReason } from "../model/record";
import type { MountInUse } from "../model/runtime";
import { traitsOf } from "../model/source-traits";
import type { Catalog } from "../sources/catalog";
import type { ClaimBinder } from "../sources/claim-binder";
import type { DesiredPods } from "../sources/desired-pods";
import { isShareMount } from "../volumes/state-paths";
import { isFromLabels, type Orphan } from "./orphans";
import type { WorkerDeps, Writers } from "./worker-context";

const REASON = "VolumeInUse";

export interface FolderWritersDeps extends Pick<WorkerDeps, "records" | "runtime" | "setup"> {
  catalog: Pick<Catalog, "pods" | "changes">;
  desired: Pick<DesiredPods, "get" | "writtenName" | "changes">;
  claims: Pick<ClaimBinder, "folders">;
  wake(uid: string): void;
  /** A pod waits for this one, so someone must see it end. */
  lookAfter(name: ObjectName): void;
}

/** An admitted pod that has folders, or a pod that only the engine knows to be running. */
interface Holder {
  pod: Pod;
  record?: PodRecord;
  folders: string[];
}

/**
 * FolderWriters keeps a pod from starting beside the pod that it replaces on a folder. Two pods may write to one folder if they are of
 * one workload, whose strategy decides, or if the manifests in force give that folder to both their workloads. Any other
 * overlap is left over from a rename, an edit or a deletion, and the later pod waits.
 *
 * For example, `deployment/old` is renamed to `new`, and `cronjob/backup` mounts the same claim. No manifest gives the
 * folder to `old` any more, so `new-0` waits for `old-0`. It does not wait for a backup that runs.
 */
export class FolderWriters implements Writers {
  /** By UID, each waiting pod that has folders, and the holders that its workload was seen to share them with. */
  readonly #waiting = new Map<string, Set<string>>();
  #orphans = new Map<string, Orphan>();

  constructor(private readonly deps: FolderWritersDeps) {
    const { catalog, desired, records } = deps;
    catalog.changes.listen(() => this.#wakeWaiting());
    desired.changes.listen(() => this.#wakeWaiting());
    records.changes.listen(({ before, after }) => {
      if (before && after?.stage !== "waiting") this.#waiting.delete(before.pod.metadata.uid);
      if (before?.stage !== after?.stage || !before?.deletion !== !after?.deletion) this.#wakeWaiting();
    });
  }

  setOrphans(orphans: Orphan[]): void {
    this.#orphans = new Map(orphans.map((orphan) => [orphan.pod.metadata.uid, orphan]));
  }

  foldersOf(record: PodRecord, container: Container): string[] {
    return isOfManifest(record) ? writtenFolders(record.pod, this.deps.claims.folders(), [container]) : [];
  }

  async mountsInDoubt(record: PodRecord): Promise<MountInUse[]> {
    if (!this.#isSubject(record, this.deps.claims.folders())) return [];
    const { records, runtime } = this.deps;
    const { uid } = record.pod.metadata;
    if (!this.#waiting.has(uid)) this.#waiting.set(uid, new Set());
    const uids = [...this.#orphans.keys(), ...records.all().map(({ pod }) => pod.metadata.uid)];
    return uids.some((other) => other !== uid && this.#isInDoubt(other)) ? runtime.mountsInUse() : [];
  }

  check(record: PodRecord, mounts: MountInUse[]): PodWaitingReason | undefined {
    const lookup = this.deps.claims.folders();
    if (!this.#isSubject(record, lookup)) return undefined;
    const { pod } = record;
    const own = writtenFolders(pod, lookup);
    const claimed = exclusiveClaims(pod, lookup);
    const declaredFolders = this.#declaredFolders(lookup);
    const holders = [...this.#recordedHolders(lookup), ...this.#runningHolders(pod, mounts, lookup)];
    const siblings = holders.filter((holder) => this.#ownerOf(holder.pod) === this.#ownerOf(pod));
    const companions = this.#waiting.get(pod.metadata.uid) ?? new Set();

    const reasons = holders.flatMap((holder) => {
      // `nameTaken` keeps two versions of one pod apart.
      if (fullName(holder.pod.metadata) === fullName(pod.metadata)) return [];
      const claim =
        sharedExclusiveClaim(pod, holder.pod, lookup) ??
        claimed.find((name) => isKnownByMounts(holder) && mountsClaim(holder, name, lookup));
      if (claim) return this.#forClaim(holder, claim);
      const shared = sharedFolders(own, holder.folders);
      if (shared.length === 0 || siblings.includes(holder)) return [];
      // This pod adds no overlap if the pod that it follows has been writing beside the holder all along.
      if (siblings.some(({ folders }) => sharedFolders(shared, folders).length === shared.length))
        companions.add(holder.pod.metadata.uid);
      if (companions.has(holder.pod.metadata.uid)) return [];
      const isGivenTo = (one: Pod, folder: string): boolean => sharedFolders([folder], declaredFolders(one)).length > 0;
      const folder = shared.find((one) => !isGivenTo(holder.pod, one) || !isGivenTo(pod, one));
      return folder === undefined ? [] : this.#forFolder(holder, folder, lookup);
    });
    for (const { holder } of reasons) this.deps.lookAfter(holder.pod.metadata);
    const worst =
      reasons.find(({ reason }) => reason.refused) ??
      reasons.find(({ reason }) => reason.awaits === "running pod") ??
      reasons[0];
    return worst?.reason;
  }

  #forClaim(holder: Holder, claim: ObjectName): { holder: Holder; reason: PodWaitingReason } {
    const { pod, record } = holder;
    const cause = `the claim "${claim.name}" is ReadWriteOncePod, and pod ${pod.metadata.name} uses it`;
    const keepsClaim = this.deps.catalog
      .pods()
      .filter((declared) => ownerOf(declared.pod) === this.#ownerOf(pod))
      .some((declared) =>
        declared.pod.spec.volumes?.some((one) => one.persistentVolumeClaim?.claimName === claim.name),
      );
    const wayOut = keepsClaim ? "Remove one of the two, or make the claim ReadWriteOnce" : undefined;
    return { holder, reason: this.#reason(holder, cause, record ? wayOut : orphanWayOut(pod)) };
  }

  #forFolder(holder: Holder, folder: string, lookup: FolderLookup): { holder: Holder; reason: PodWaitingReason } {
    const { pod, record } = holder;
    const cause = `pod ${fullName(pod.metadata)} still writes to ${folder}`;
    // Its claim has another path by now, and no edit is on the way that would end its containers.
    const hasMoved = sharedFolders([folder], writtenFolders(pod, lookup)).length === 0 && !isKnownByMounts(holder);
    const wayOut = hasMoved ? `To move it off that folder, run: podwright restart ${podArguments(pod)}` : undefined;
    return { holder, reason: this.#reason(holder, cause, record ? wayOut : orphanWayOut(pod)) };
  }

  /** A holder with a `wayOut` stays until the user acts, unless it is leaving already or runs to an end. */
  #reason({ pod, record }: Holder, cause: string, wayOut: string | undefined): PodWaitingReason {
    const message = `${cause}. This pod starts when that one has ended`;
    const wanted = this.deps.desired.get(pod.metadata)?.pod.metadata.uid;
    const isReplaced = wanted !== undefined && wanted !== pod.metadata.uid;
    const leaves = isReplaced || (record && (wanted === undefined || record.deletion || record.stage === "stopping"));
    if (leaves) return { reason: REASON, message, awaits: "leaving pod" };
    if (!wayOut || (record && !neverCompletes(pod))) return { reason: REASON, message, awaits: "running pod" };
    return { reason: REASON, message: `${cause}. ${wayOut}`, refused: true };
  }

  #isSubject(record: PodRecord, lookup: FolderLookup): boolean {
    const { pod, stage, deletion } = record;
    if (stage !== "waiting" || deletion || !isOfManifest(record)) return false;
    return writtenFolders(pod, lookup).length + exclusiveClaims(pod, lookup).length > 0;
  }

  /** A holder's folders are those that its containers were created with, and those that its next ones would get. */
  #recordedHolders(lookup: FolderLookup): Holder[] {
    const { records } = this.deps;
    // A pod whose end is not stored would come back after a crash.
    const holds = (record: PodRecord): boolean =>
      holdsName(record) || (record.startTime !== undefined && !records.isSaved(record.pod.metadata.uid));
    return records
      .all()
      .filter((record) => record.pod.spec.volumes && isOfManifest(record) && holds(record))
      .map((record) => {
        const mounted = Object.values(record.containers).flatMap(({ current, launching, folders = [] }) =>
          current?.exit && !launching ? [] : folders,
        );
        return { pod: record.pod, record, folders: [...mounted, ...writtenFolders(record.pod, lookup)] };
      });
  }

  /** isInDoubt tells whether a pod may have running containers that its record, if it has one, says nothing of. */
  #isInDoubt(uid: string): boolean {
    const { records } = this.deps;
    const record = records.get(uid);
    if (!record) return this.#orphans.has(uid);
    if (hasStopped(record)) return false;
    const mayHaveRun = this.#orphans.has(uid) || !records.isObserved(uid) || record.deletion !== undefined;
    return isFromLabels(record) || (record.stage === "waiting" && mayHaveRun);
  }

  #runningHolders(waiting: Pod, mounts: MountInUse[], lookup: FolderLookup): Holder[] {
    const { records, setup } = this.deps;
    const writable = mounts.filter(({ readOnly, hostPath }) => !readOnly && !isShareMount(hostPath));
    return [...Map.groupBy(writable, ({ identity }) => identity?.podUid ?? "")].flatMap(([uid, own]) => {
      const record = records.get(uid);
      const known = record ?? this.#orphans.get(uid);
      if (!known || !isOfManifest(known) || !this.#isInDoubt(uid)) return [];
      const { pod } = known;
      if (!isFromLabels(known)) return { pod, record, folders: writtenFolders(pod, lookup) };
      // Only its record would tell which volume a subPath is a part of. It may be any of its namespace.
      const anyFolder = pod.metadata.namespace === waiting.metadata.namespace ? ["/"] : [];
      const folders = own.flatMap((mount) =>
        setup.claims.isSubPath(mount) ? anyFolder : lookup.realPath(mount.hostPath),
      );
      return { pod, record, folders };
    });
  }

  /** declaredFolders returns a function that gives the folders which the manifests in force give to a pod's workload. */
  #declaredFolders(lookup: FolderLookup): (pod: Pod) => string[] {
    let byOwner: Map<string, { pod: Pod }[]> | undefined;
    const known = new Map<string, string[]>();
    return (pod) => {
      const owner = this.#ownerOf(pod);
      byOwner ??= Map.groupBy(this.deps.catalog.pods(), (declared) => ownerOf(declared.pod));
      const declared = byOwner.get(owner) ?? [];
      return known.getOrInsertComputed(owner, () => declared.flatMap((one) => writtenFolders(one.pod, lookup)));
    };
  }

  /** Like `ownerOf`, for a pod under the name that it runs as. */
  #ownerOf(pod: Pod): string {
    const { metadata } = pod;
    return ownerOf({ ...pod, metadata: { ...metadata, ...this.deps.desired.writtenName(metadata) } });
  }

  #wakeWaiting(): void {
    for (const uid of this.#waiting.keys()) {
      const record = this.deps.records.get(uid);
      // A pod with no reason yet may be about to record one that has just cleared.
      if (!record?.blockedBy || record.blockedBy.reason === REASON) this.deps.wake(uid);
    }
  }
}

function isOfManifest(pod: Pick<PodRecord, "source">): boolean {
  return traitsOf(pod).objects === "catalog";
}

/** ownerOf returns the workload that a pod belongs to, or the pod's own name, with the namespace. */
function ownerOf({ metadata: { namespace, name, annotations } }: Pod): string {
  return fullName({ namespace, name: annotations?.[WORKLOAD_ANNOTATION] ?? `pod/${name}` });
}

/** A pod that was made up from its containers' labels has no volumes in its spec. */
function isKnownByMounts({ pod }: Holder): boolean {
  return pod.spec.volumes === undefined;
}

function mountsClaim({ folders }: Holder, claim: ObjectName, lookup: FolderLookup): boolean {
  const path = lookup.realPath(lookup.pathOfClaim(claim));
  return folders.some((folder) => isWithin(folder, path));
}

function orphanWayOut(pod: Pod): string {
  return `No manifest here has that pod. Sync its manifest, or run: podwright sync --delete ${podArguments(pod)}`;
}

function podArguments({ metadata }: Pod): string {
  return `-n ${metadata.namespace} pod/${metadata.name}`;
}

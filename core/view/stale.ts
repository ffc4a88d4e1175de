import type { Clock } from "../lib/clock";
import { wantsRestart } from "../lifecycle/restart";
import { keepsEnding } from "../model/crashing";
import type { ObjectLookup } from "../model/manifest";
import { allContainers, type Container, isOfJob, isReady, roleOf, WORKLOAD_ANNOTATION } from "../model/pod";
import { containerRecord, type PodRecord } from "../model/record";
import type { ImageSource } from "../model/runtime";
import { traitsOf } from "../model/source-traits";
import type { Store } from "../model/store";
import type { StalePod } from "../model/view";
import { changedObjects, configDigests } from "../podspec/config-digests";

export interface StaleDeps {
  objects: ObjectLookup;
  store: Pick<Store, "keyedDigest">;
  runtime: ImageSource;
  clock: Clock;
}

/** A Comparison holds what a restart would change in a pod. */
interface Comparison {
  record: PodRecord;
  reasons: string[];
  /** Each has an image's name, the ID that the pod `runs`, and the ID that it would run `next`. */
  newImages: { image: string; runs: string; next: string }[];
}

/** It looks only when it is asked, and asks the engine once for each image name. */
export async function stalePods(records: PodRecord[], deps: StaleDeps): Promise<StalePod[]> {
  const renewable = records.filter(canBeRenewed);
  const references = new Set(renewable.flatMap(comparedContainers).map(({ image = "" }) => image));
  const images = new Map(
    await Promise.all([...references].map(async (name) => [name, (await deps.runtime.image(name))?.id] as const)),
  );
  const now = deps.clock.now();
  const all = renewable.map((record) => compare(record, images, deps));
  // A pod that is stale itself says nothing about a restart, since what broke it may have been mended.
  const broken = all
    .filter(({ record, reasons }) => reasons.length === 0 && (!isReady(record.status) || isCrashing(record, now)))
    .map(({ record }) => record);
  const stale = all.flatMap(({ record, reasons, newImages }) => {
    if (reasons.length === 0) return [];
    // A pod that crashes has nothing to lose.
    const [failing] = (isCrashing(record, now) ? [] : newImages).flatMap(({ image, runs, next }) => {
      const witness = broken.find((other) => isSibling(other, record) && hasImage(other, next));
      return witness ? { image, runs, failsIn: witness.pod.metadata.name } : [];
    });
    const { namespace, name, uid } = record.pod.metadata;
    return { namespace, name, uid, reasons, failing };
  });
  return stale.sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
}

/** Returns the containers that run, wait to be restarted, or have initialised the pod. */
function comparedContainers(record: PodRecord): Container[] {
  return allContainers(record.pod).filter((container) => {
    const { current } = containerRecord(record, container.name);
    return current && (!current.exit || wantsRestart(record, container) || roleOf(record.pod, container) === "init");
  });
}

function compare(record: PodRecord, images: Map<string, string | undefined>, deps: StaleDeps): Comparison {
  const reasons = new Set<string>();
  const newImages: Comparison["newImages"] = [];
  for (const container of comparedContainers(record)) {
    const { current, configDigests: given = {} } = containerRecord(record, container.name);
    const { image = "" } = container;
    const pin = record.pinnedImages?.[image];
    // A restart keeps the image that a rollback chose, until the name stands for yet another.
    const next = pin && pin.tagged === images.get(image) ? pin.id : images.get(image);
    if (current?.imageID && next && next !== current.imageID) {
      newImages.push({ image, runs: current.imageID, next });
      reasons.add(`${image} now names another image`);
    }
    const present = configDigests({ ...deps, pod: record.pod }, container) ?? {};
    for (const label of changedObjects(given, present)) reasons.add(`${label} has changed`);
  }
  return { record, reasons: [...reasons], newImages };
}

/** A Job's pod is left to end, and a cluster's is the cluster's to replace. */
function canBeRenewed(record: PodRecord): boolean {
  return (
    record.stage === "active" && !record.deletion && traitsOf(record).objects === "catalog" && !isOfJob(record.pod)
  );
}

function isCrashing(record: PodRecord, now: number): boolean {
  const pod = { ...record.pod, status: record.status };
  return allContainers(pod).some((container) => {
    const { current, previous } = containerRecord(record, container.name);
    if (current?.exit) return wantsRestart(record, container);
    return previous?.imageID === current?.imageID && keepsEnding(pod, container.name, now);
  });
}

/** Tells whether two pods belong to one workload. */
function isSibling({ pod: { metadata: one } }: PodRecord, { pod: { metadata: other } }: PodRecord): boolean {
  const owner = one.annotations?.[WORKLOAD_ANNOTATION];
  return !!owner && one.namespace === other.namespace && owner === other.annotations?.[WORKLOAD_ANNOTATION];
}

function hasImage({ containers }: PodRecord, imageID: string): boolean {
  return Object.values(containers).some(({ current }) => current?.imageID === imageID);
}

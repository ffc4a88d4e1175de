import type { ObjectLookup } from "../model/manifest";
import { allContainers, isReady, type Pod, roleOf, WORKLOAD_ANNOTATION } from "../model/pod";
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
}

/** It looks only when it is asked, and asks the engine once for each image name. */
export async function stalePods(records: PodRecord[], { objects, store, runtime }: StaleDeps): Promise<StalePod[]> {
  const runs = records.filter(canBeRenewed).flatMap((record) =>
    allContainers(record.pod).flatMap((container) => {
      const { current, configDigests: given } = containerRecord(record, container.name);
      // One that is about to run again will take what there is then.
      const counts =
        current && (!current.exit || (roleOf(record.pod, container) === "init" && current.exit.code === 0));
      return counts ? { pod: record.pod, container, imageID: current.imageID, given, pins: record.pinnedImages } : [];
    }),
  );
  const references = [...new Set(runs.map(({ container }) => container.image ?? ""))];
  const images = new Map(
    await Promise.all(references.map(async (name) => [name, (await runtime.image(name))?.id] as const)),
  );
  const stale = [...Map.groupBy(runs, ({ pod }) => pod)].flatMap(([pod, own]) => {
    let failing: StalePod["failing"];
    const reasons = own.flatMap(({ container, imageID, given = {}, pins }) => {
      const name = container.image ?? "";
      const pin = pins?.[name];
      // A restart keeps the image that a rollback chose, until the name stands for yet another.
      const present = pin && pin.tagged === images.get(name) ? pin.id : images.get(name);
      const isOld = imageID && present && present !== imageID;
      const failsIn = isOld ? records.find((other) => failsOn(other, pod, present)) : undefined;
      if (failsIn) failing ??= { image: name, runs: imageID, failsIn: failsIn.pod.metadata.name };
      const changed = changedObjects(given, configDigests({ pod, objects, store }, container) ?? {});
      return [
        ...(isOld ? [`${container.image} now names another image`] : []),
        ...changed.map((label) => `${label} has changed`),
      ];
    });
    const { namespace, name, uid } = pod.metadata;
    return reasons.length > 0 ? { namespace, name, uid, reasons: [...new Set(reasons)], failing } : [];
  });
  return stale.sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
}

/** A Job's pod is left to end, and a cluster's is the cluster's to replace. */
function canBeRenewed(record: PodRecord): boolean {
  const ofJob = /^(cron)?job\//.test(record.pod.metadata.annotations?.[WORKLOAD_ANNOTATION] ?? "");
  return record.stage === "active" && !record.deletion && traitsOf(record).objects === "catalog" && !ofJob;
}

/** Tells whether another pod of the same workload has this image, and has crashed on it or is not ready. */
function failsOn(other: PodRecord, { metadata }: Pod, imageID: string): boolean {
  const owner = metadata.annotations?.[WORKLOAD_ANNOTATION];
  const { namespace, annotations } = other.pod.metadata;
  if (!owner || namespace !== metadata.namespace || annotations?.[WORKLOAD_ANNOTATION] !== owner) return false;
  const runs = Object.values(other.containers).filter(({ current }) => current?.imageID === imageID);
  return runs.some(({ previous }) => previous?.imageID === imageID || !isReady(other.status));
}

import type { ObjectLookup } from "../model/manifest";
import { allContainers, roleOf, WORKLOAD_ANNOTATION } from "../model/pod";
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
      return counts ? { pod: record.pod, container, imageID: current.imageID, given } : [];
    }),
  );
  const references = [...new Set(runs.map(({ container }) => container.image ?? ""))];
  const images = new Map(
    await Promise.all(references.map(async (name) => [name, (await runtime.image(name))?.id] as const)),
  );
  const stale = [...Map.groupBy(runs, ({ pod }) => pod)].flatMap(([pod, own]) => {
    const reasons = own.flatMap(({ container, imageID, given = {} }) => {
      const present = images.get(container.image ?? "");
      const changed = changedObjects(given, configDigests({ pod, objects, store }, container) ?? {});
      return [
        ...(imageID && present && present !== imageID ? [`${container.image} now names another image`] : []),
        ...changed.map((label) => `${label} has changed`),
      ];
    });
    const { namespace, name, uid } = pod.metadata;
    return reasons.length > 0 ? { namespace, name, uid, reasons: [...new Set(reasons)] } : [];
  });
  return stale.sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
}

/** A Job's pod is left to end, and a cluster's is the cluster's to replace. */
function canBeRenewed(record: PodRecord): boolean {
  const ofJob = /^(cron)?job\//.test(record.pod.metadata.annotations?.[WORKLOAD_ANNOTATION] ?? "");
  return record.stage === "active" && !record.deletion && traitsOf(record).objects === "catalog" && !ofJob;
}

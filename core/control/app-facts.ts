import type { AppFacts } from "../apps/plan";
import type { HookOutcome } from "../apps/release";
import { replicaOf } from "../manifests/workload-pods";
import type { ExactImage, ImagesByName } from "../model/exact-image";
import type { Declaration } from "../model/manifest";
import { allContainers, isReady, type Pod } from "../model/pod";
import type { ClaimData } from "../model/pod-setup";
import { containerRecord, hasStopped, type PodRecord } from "../model/record";
import { type Entry, keyOf } from "../sources/entry";
import { declaredOf } from "../workloads/declared";
import { sameContent } from "../workloads/generation";
import type { NodeObjects } from "./node-objects";

/** appFacts answers a plan's questions from the records and the controllers. */
export function appFacts(node: NodeObjects, claimData: Pick<ClaimData, "list">): AppFacts {
  const { catalog, claims, workloads, records } = node;
  // The entry need not be in the catalog yet. It then has the lingering pods that it would adopt.
  const recordsOf = (entry: Entry): PodRecord[] => {
    const declared = declaredOf(entry);
    return declared ? workloads.recordsOf(declared).filter(({ deletion }) => !deletion) : [];
  };
  const recordOfPod = (pod: Declaration): PodRecord | undefined =>
    records.get(workloads.pod(pod)?.pod.metadata.uid ?? "");

  function outcomeOf(declaration: Declaration): HookOutcome | undefined {
    if (!catalog.entries.has(keyOf(declaration))) return undefined;
    if (declaration.kind === "Pod") {
      const record = recordOfPod(declaration);
      return !record?.outcome || !hasStopped(record)
        ? "running"
        : record.outcome.phase === "Succeeded"
          ? "succeeded"
          : "failed";
    }
    const condition = declaration.kind === "Job" ? workloads.view(keyOf(declaration))?.condition : undefined;
    if (condition === "Failed") return "failed";
    return condition === "Complete" || condition === "Suspended" ? "succeeded" : "running";
  }

  return {
    catalog,
    outcomeOf,
    isReady(declaration) {
      if (declaration.kind === "Pod")
        return isReady(recordOfPod(declaration)?.status) || outcomeOf(declaration) === "succeeded";
      const { condition } = workloads.view(keyOf(declaration)) ?? {};
      return condition !== "Progressing" && condition !== "Stalled" && condition !== "Degraded";
    },
    hasData: (claim) => claims.bindingOf(claim) !== undefined || claimData.list(claim.namespace).includes(claim.name),
    imagesOf: (entry) => imagesThatRan(entry, recordsOf(entry)),
    podsOffImages: (entry, images) =>
      recordsOf(entry)
        .filter((record) => entry.object.kind !== "CronJob" && isOffImages(record, images))
        .map(({ pod }) => pod.metadata.uid),
  };
}

/** Where the pods of one version run several images under a name, that of the oldest ready pod counts. */
function imagesThatRan({ object, pods, template }: Entry, records: PodRecord[]): ImagesByName {
  const names = new Set(template ? allContainers(template).map(({ image }) => image) : []);
  // A surge pod is not among `pods`, and may be the only one of this version.
  const isCurrent = (pod: Pod): boolean =>
    [...pods, ...(template ? [replicaOf(template, pod.metadata.name)] : [])].some((one) => sameContent(one, pod));
  const current = records.filter(
    ({ pod, startTime }) => startTime !== undefined && (object.kind === "CronJob" || isCurrent(pod)),
  );
  const worstFirst = current.sort(
    (a, b) => Number(isReady(a.status)) - Number(isReady(b.status)) || b.createdAt - a.createdAt,
  );
  return Object.fromEntries(worstFirst.flatMap(imagesIn).filter(([name]) => names.has(name)));
}

/** Tells whether a container runs another image than `images` has for its name, or is about to. */
function isOffImages(record: PodRecord, images: ImagesByName): boolean {
  return allContainers(record.pod).some(({ name, image: reference = "" }) => {
    const { current, image, launching } = containerRecord(record, name);
    const wanted = images[reference]?.id;
    return wanted && [current?.imageID, image?.id, launching?.imageID].some((id) => id && id !== wanted);
  });
}

/** Lists the image that each container of a pod runs, or has fetched to run. */
function imagesIn(record: PodRecord): [name: string, image: ExactImage][] {
  return allContainers(record.pod).flatMap(({ name, image: reference = "" }): [string, ExactImage][] => {
    const { current, image } = containerRecord(record, name);
    const id = current?.imageID || image?.id;
    return id ? [[reference, { id, repoDigest: (current ?? image)?.repoDigest }]] : [];
  });
}

import { affinityMisfit, misfitOf, type Room, refusalOf } from "../admission/admit";
import { NOT_JOINED } from "../cluster/objects/dependencies";
import type { ClusterObjects } from "../model/cluster";
import type { Pod } from "../model/pod";
import { holdsName, type PodRecord } from "../model/record";
import { ServiceDirectory } from "../services/directory";
import type { Catalog } from "../sources/catalog";
import type { DesiredPods } from "../sources/desired-pods";
import type { Neighbourhood, NodeServices } from "./worker-context";

export interface Surroundings {
  desired: DesiredPods;
  catalog: Catalog;
  clusterObjects?: ClusterObjects;
  room(): Omit<Room, "admitted">;
}

/** What the rest of the node means for a pod: whether it fits, and where its objects and Services come from. */
export function surroundingsOf(
  { statuses, policy, node }: Pick<NodeServices, "statuses" | "policy" | "node">,
  { desired, catalog, clusterObjects, room }: Surroundings,
  onServicesChange: () => void,
): Pick<Neighbourhood, "refusal" | "objects" | "objectsLoaded" | "serviceHosts"> {
  const directory = new ServiceDirectory(catalog, statuses, node.clusterDomain, onServicesChange);
  const fromApi = ({ source }: PodRecord): boolean => source.kind === "api";
  return {
    refusal(pod) {
      const wanted = desired.get(pod.metadata);
      const others = statuses.all().filter((other) => holdsName(other) && !sameName(other.pod, pod));
      const admitted = others.map((other) => other.pod);
      const present = { ...room(), admitted };
      const misplaced = wanted?.source.kind === "api" ? affinityMisfit(pod, node.name, present) : undefined;
      return (wanted && refusalOf(wanted, policy)) ?? misplaced ?? misfitOf(pod, present);
    },
    objects: (record) => (fromApi(record) ? (clusterObjects?.lookupFor(record.pod) ?? NOT_JOINED) : catalog),
    objectsLoaded: async (record) => (fromApi(record) ? clusterObjects?.loaded(record.pod) : undefined),
    serviceHosts: (record) => (fromApi(record) ? [] : directory.hostsFor(record)),
  };
}

function sameName({ metadata: a }: Pod, { metadata: b }: Pod): boolean {
  return a.name === b.name && a.namespace === b.namespace;
}

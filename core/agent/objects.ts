import type { NodeTraits } from "../admission/node-selector";
import type { NodeObjects } from "../control/node-objects";
import { nameServerPart } from "../dns/part";
import type { NameServerSetup } from "../dns/setup";
import type { Clock } from "../lib/clock";
import type { Logger } from "../lib/logger";
import type { Source } from "../model/manifest";
import type { Pod } from "../model/pod";
import type { Store } from "../model/store";
import { AdoptedPods } from "../sources/adopted-pods";
import { Catalog } from "../sources/catalog";
import { type DesiredOptions, DesiredPods } from "../sources/desired-pods";
import type { Scope } from "../sources/scope";
import type { PodRecords } from "../store/pod-records";
import { WorkloadManager } from "../workloads/manager";
import { claimBinderOf } from "./node-claims";

interface ObjectsOptions extends Pick<DesiredOptions, "cluster" | "seen"> {
  stateDir: string;
  store: Store;
  clock: Clock;
  logger: Logger;
  traits: NodeTraits;
  scope: Scope;
  follows(source: Source): boolean;
  systemParts?: Catalog["systemParts"];
  nameServer?: NameServerSetup;
  records: PodRecords;
  orphans: { pod: Pod }[];
}

/** loadObjects loads the catalog, and puts the claims' bindings, the controllers and the desired pods on top of it. */
export function loadObjects(options: ObjectsOptions): NodeObjects {
  const { stateDir, store, traits, records, cluster, seen } = options;
  const ofNames = options.nameServer ? [nameServerPart(options.nameServer, records)] : [];
  const catalog = new Catalog(store, options.follows, [...(options.systemParts ?? []), ...ofNames]);
  const claims = claimBinderOf(catalog, { stateDir, store, node: traits, records: () => records.all() });
  const workloads = new WorkloadManager({ ...options, catalog, claims });
  const adopted = store.setting("adoptedPods") && new AdoptedPods(store, cluster !== undefined);
  const desired = new DesiredPods({
    local: workloads,
    cluster,
    seen,
    adopted,
    nameSuffix: store.setting("nameSuffix") ?? "",
  });
  return { catalog, claims, workloads, desired, records };
}

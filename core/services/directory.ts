import { currentPod, manifestPods } from "../lifecycle/pod-view";
import type { LinkedService } from "../model/manifest";
import { fullName, isReady, type Pod } from "../model/pod";
import type { HostEntry } from "../model/pod-setup";
import type { PodRecord } from "../model/record";
import { definesServices, selectorOf, wantsAddress } from "../model/service";
import type { Catalog } from "../sources/catalog";
import type { PodRecords } from "../store/pod-records";
import { namesItsPods, serviceHosts, sortedByName } from "./endpoints";
import type { NodeServices } from "./node-services";

/** ServiceDirectory tells pods what Services' names resolve to, and says when that may have changed. */
export class ServiceDirectory {
  #pods: Pod[] | undefined;

  constructor(
    private readonly catalog: Catalog,
    private readonly records: PodRecords,
    private readonly services: Pick<NodeServices, "state" | "changes">,
    private readonly domain: string | undefined,
    onChange: () => void,
  ) {
    catalog.changes.listen((objects) => {
      if (objects.some(definesServices)) onChange();
    });
    services.changes.listen(onChange);
    records.changes.listen(({ before, after }) => {
      if (Bun.deepEquals(endpointOf(before), endpointOf(after))) return;
      this.#pods = undefined;
      const pod = (after ?? before)?.pod;
      if (pod && catalog.services().some((one) => namesItsPods(one, services.state) && selectorOf(one)(pod)))
        onChange();
    });
  }

  hostsFor(record: PodRecord): HostEntry[] {
    const services = this.catalog.services();
    if (services.length === 0) return [];
    const { state } = this.services;
    if (services.some((one) => namesItsPods(one, state))) this.#pods ??= manifestPods(this.records.all());
    return serviceHosts(currentPod(record), { objects: this.catalog, state, pods: this.#pods ?? [] }, this.domain);
  }

  /** Returns the Services for which a new container of the pod gets variables: those of its namespace with an address. */
  linkedTo({ metadata: { namespace }, spec }: Pod): LinkedService[] {
    const { allocations, namesOnly } = this.services.state;
    if (spec.enableServiceLinks === false || namesOnly) return [];
    const near = this.catalog.services().filter((one) => one.metadata.namespace === namespace && wantsAddress(one));
    return sortedByName(near).flatMap(({ metadata, spec }) => {
      const ip = allocations[fullName(metadata)]?.address;
      return ip ? { name: metadata.name, ip, ports: spec?.ports ?? [] } : [];
    });
  }
}

/** Returns the parts of a record that a Service depends on. */
function endpointOf(record: PodRecord | undefined): unknown[] | undefined {
  const status = record?.status;
  return status?.podIP ? [status.podIP, status.phase, isReady(status), record?.deletion !== undefined] : undefined;
}

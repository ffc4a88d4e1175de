import { currentPod, manifestPods } from "../lifecycle/pod-view";
import type { LinkedService } from "../model/manifest";
import { fullName, isReady, type Pod } from "../model/pod";
import type { HostEntry } from "../model/pod-setup";
import type { PodRecord } from "../model/record";
import { definesServices, wantsAddress } from "../model/service";
import type { Catalog } from "../sources/catalog";
import type { PodRecords } from "../store/pod-records";
import { namesItsPods, serviceHosts, sortedByName } from "./endpoints";
import type { NodeServices } from "./node-services";
import { selectorsAmong } from "./selection";

interface NamingServices {
  any: boolean;
  selecting(pod: Pod): unknown[];
}

/** ServiceDirectory tells pods what Services' names resolve to, and says when that may have changed. */
export class ServiceDirectory {
  #pods: Pod[] | undefined;
  /** These two follow from the Services and their addresses, and are dropped when those change. */
  #naming: NamingServices | undefined;
  readonly #linked = new Map<string, LinkedService[]>();

  constructor(
    private readonly catalog: Catalog,
    private readonly records: PodRecords,
    private readonly services: Pick<NodeServices, "state" | "changes">,
    private readonly domain: string | undefined,
    onChange: () => void,
  ) {
    const servicesChanged = (): void => {
      this.#naming = undefined;
      this.#linked.clear();
      onChange();
    };
    catalog.changes.listen((objects) => {
      if (objects.some(definesServices)) servicesChanged();
    });
    services.changes.listen(servicesChanged);
    records.changes.listen(({ before, after }) => {
      if (Bun.deepEquals(endpointOf(before), endpointOf(after))) return;
      this.#pods = undefined;
      const pod = (after ?? before)?.pod;
      if (pod && this.#namingServices().selecting(pod).length > 0) onChange();
    });
  }

  hostsFor(record: PodRecord): HostEntry[] {
    if (this.#namingServices().any) this.#pods ??= manifestPods(this.records.all());
    const known = { objects: this.catalog, state: this.services.state, pods: this.#pods ?? [] };
    return serviceHosts(currentPod(record), known, this.domain);
  }

  /** Returns the Services for which a new container of the pod gets variables: those of its namespace with an address. */
  linkedTo({ metadata: { namespace }, spec }: Pod): LinkedService[] {
    const { allocations, namesOnly } = this.services.state;
    if (spec.enableServiceLinks === false || namesOnly) return [];
    return this.#linked.getOrInsertComputed(namespace, () => {
      const near = this.catalog.services().filter((one) => one.metadata.namespace === namespace && wantsAddress(one));
      return sortedByName(near).flatMap(({ metadata, spec }) => {
        const ip = allocations[fullName(metadata)]?.address;
        return ip ? { name: metadata.name, ip, ports: spec?.ports ?? [] } : [];
      });
    });
  }

  /** Returns the Services whose names resolve to their pods' addresses. */
  #namingServices(): NamingServices {
    if (this.#naming) return this.#naming;
    const naming = this.catalog.services().filter((one) => namesItsPods(one, this.services.state));
    this.#naming = { any: naming.length > 0, selecting: selectorsAmong(naming.map((service) => ({ service }))) };
    return this.#naming;
  }
}

/** Returns the parts of a record that a Service depends on. */
function endpointOf(record: PodRecord | undefined): unknown[] | undefined {
  const status = record?.status;
  return status?.podIP ? [status.podIP, status.phase, isReady(status), record?.deletion !== undefined] : undefined;
}

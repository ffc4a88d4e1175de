import { currentPod } from "../lifecycle/pod-view";
import type { Service } from "../model/manifest";
import { fullName, type Pod } from "../model/pod";
import type { PodRecord } from "../model/record";
import { protocolOf, resolveTarget, type ServicesState, targetPortOf, wantsAddress } from "../model/service";
import { traitsOf } from "../model/source-traits";
import { endpointsOf, hostnameIn, sortedByName } from "../services/endpoints";
import { type EndpointObjects, type NamedEndpoint, publishedOutside } from "../services/outside-endpoints";
import { selectorsAmong } from "../services/selection";
import type { RecordChange } from "../store/pod-records";
import { serviceRecords, versionRecord } from "./records";
import type { ZoneFile } from "./zone-file";

/** A Section is one Service's part of the zone. */
interface Section {
  service: Service;
  address?: string;
  outside: NamedEndpoint[];
  /** The keys are the pods' UIDs. */
  pods: Map<string, NamedEndpoint>;
  /** This is the JSON of its records, with no brackets. It is absent after a change. */
  json?: string;
}

/**
 * A Zone has the DNS records for one set of Services and addresses. When a pod changes, it looks only at the Services
 * that select it.
 */
export class Zone {
  readonly #sections: Section[];
  readonly #selecting: (pod: Pod) => Section[];

  constructor(
    objects: EndpointObjects,
    { allocations }: ServicesState,
    records: PodRecord[],
    private readonly domain: string,
  ) {
    this.#sections = sortedByName(objects.all("Service")).map((service) => ({
      service,
      address: allocations[fullName(service.metadata)]?.address,
      outside: publishedOutside(service, objects),
      pods: new Map(),
    }));
    this.#selecting = selectorsAmong(this.#sections);
    for (const after of records) this.update({ after });
  }

  /** Returns whether the change has altered any DNS record. */
  update({ before, after }: RecordChange): boolean {
    const pod = (after ?? before)?.pod;
    if (!pod) return false;
    const { metadata } = pod;
    let changed = false;
    for (const section of this.#selecting(pod)) {
      const endpoint = after && endpointIn(section.service, after);
      if (Bun.deepEquals(endpoint, section.pods.get(metadata.uid))) continue;
      if (endpoint) section.pods.set(metadata.uid, endpoint);
      else section.pods.delete(metadata.uid);
      section.json = undefined;
      changed = true;
    }
    return changed;
  }

  /** Returns the text of a ZoneFile. Equal contents give equal text. */
  text(network: Pick<ZoneFile, "ranges" | "clients">): string {
    const { domain } = this;
    for (const section of this.#sections) {
      if (section.json !== undefined) continue;
      const pods = [...section.pods].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, endpoint]) => endpoint);
      const records = serviceRecords({ ...section, endpoints: [...section.outside, ...pods] }, domain);
      section.json = JSON.stringify(records).slice(1, -1);
    }
    const records = [JSON.stringify(versionRecord(domain)), ...this.#sections.flatMap(({ json }) => json || [])];
    return `${JSON.stringify({ domain, ...network }).slice(0, -1)},"records":[${records.join(",\n")}]}\n`;
  }
}

/** Returns undefined if the pod is in none of the Service's records. */
function endpointIn(service: Service, record: PodRecord): NamedEndpoint | undefined {
  const { pod } = record;
  const hostname = hostnameIn(service, pod);
  // Of the pods behind a Service with an address, only those with a name of their own have records.
  if ((wantsAddress(service) && !hostname) || traitsOf(record).objects !== "catalog") return undefined;
  const [endpoint] = endpointsOf([currentPod(record)]);
  if (!endpoint || !(endpoint.ready || service.spec?.publishNotReadyAddresses)) return undefined;
  const ports = (service.spec?.ports ?? []).flatMap((one) => {
    const port = resolveTarget(pod, targetPortOf(one), protocolOf(one));
    return port === undefined ? [] : { name: one.name, protocol: one.protocol, port };
  });
  return { ip: endpoint.ip, hostname, ports };
}

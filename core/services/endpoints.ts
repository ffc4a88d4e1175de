import { DEFAULT_DOMAIN, usesClusterNames } from "../model/dns";
import type { Service } from "../model/manifest";
import { fullName, isFinished, isReady, type Pod } from "../model/pod";
import type { HostEntry } from "../model/pod-setup";
import { requestedAddress, type ServicesState, wantsAddress } from "../model/service";
import { type EndpointObjects, publishedOutside } from "./outside-endpoints";
import { selectionAmong } from "./selection";

export interface Endpoint {
  pod: Pod;
  ip: string;
  ready: boolean;
}

/** Tells whether the Service's names resolve to its pods' addresses, and not to an address of its own. */
export function namesItsPods(service: Service, { namesOnly }: ServicesState): boolean {
  return namesOnly !== undefined || !wantsAddress(service);
}

/** Returns the names that a cluster's DNS would answer for this pod, as lines for its hosts file. */
export function serviceHosts(
  pod: Pod,
  { objects, state, pods }: { objects: EndpointObjects; state: ServicesState; pods: Pod[] },
  domain = DEFAULT_DOMAIN,
): HostEntry[] {
  const services = objects.all("Service");
  if (services.length === 0 || !usesClusterNames(pod)) return [];
  const selectedBy = selectionAmong(services.some((one) => namesItsPods(one, state)) ? endpointsOf(pods) : []);
  return sortedByName(services).flatMap((service) => {
    const { namespace, name } = service.metadata;
    const spellings = (host: string): string[] => [
      `${host}.${namespace}.svc.${domain}`,
      `${host}.${namespace}.svc`,
      `${host}.${namespace}`,
      ...(namespace === pod.metadata.namespace ? [host] : []),
    ];
    if (!namesItsPods(service, state)) {
      const ip = state.allocations[fullName(service.metadata)]?.address;
      return ip ? [{ ip, names: spellings(name) }] : [];
    }
    const selected = selectedBy(service)
      .filter(({ ready }) => ready || service.spec?.publishNotReadyAddresses)
      .map(({ ip, pod }) => ({ ip, hostname: hostnameIn(service, pod) }));
    return [...selected, ...publishedOutside(service, objects)].flatMap(({ ip, hostname }) => {
      // The endpoint's own name comes first, which makes it the answer to a reverse lookup.
      const hosts = hostname && requestedAddress(service) === "None" ? [`${hostname}.${name}`, name] : [name];
      return hosts.map((host) => ({ ip, names: spellings(host) }));
    });
  });
}

/** Returns the pod's own name under the Service's, if it has one. */
export function hostnameIn({ metadata }: Service, { spec }: Pod): string | undefined {
  return (spec.subdomain === metadata.name && spec.hostname) || undefined;
}

export function endpointsOf(pods: Pod[]): Endpoint[] {
  return sortedByName(pods).flatMap((pod) => {
    const ip = pod.status?.podIP;
    if (!ip || isFinished(pod.status)) return [];
    return [{ pod, ip, ready: isReady(pod.status) && !pod.metadata.deletionTimestamp }];
  });
}

export function sortedByName<T extends Pod | Service>(objects: T[]): T[] {
  return objects
    .map((object) => ({ object, key: fullName(object.metadata) }))
    .sort((a, b) => Number(a.key > b.key) - Number(a.key < b.key))
    .map(({ object }) => object);
}

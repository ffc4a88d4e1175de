import { DEFAULT_DOMAIN, usesClusterNames } from "../model/dns";
import type { Service } from "../model/manifest";
import { fullName, isFinished, isReady, type Pod } from "../model/pod";
import type { HostEntry } from "../model/pod-setup";
import type { ServiceAddress, ServiceView } from "../model/view";

interface Endpoint {
  pod: Pod;
  ip: string;
  ready: boolean;
}

export function serviceViews(services: Service[], pods: Pod[]): ServiceView[] {
  const endpoints = endpointsOf(pods);
  const address = ({ ip, pod }: Endpoint): ServiceAddress => ({ ip, pod: pod.metadata.name });
  return sortedByName(services).map((service) => {
    const selected = selectedBy(service, endpoints);
    return {
      namespace: service.metadata.namespace,
      name: service.metadata.name,
      ports: (service.spec?.ports ?? []).map(({ port, protocol }) => `${port}/${protocol ?? "TCP"}`),
      ready: selected.filter(({ ready }) => ready).map(address),
      notReady: selected.filter(({ ready }) => !ready).map(address),
    };
  });
}

/** The names that a cluster's DNS would answer for this pod, as lines for its hosts file. */
export function serviceHosts(pod: Pod, services: Service[], pods: Pod[], domain = DEFAULT_DOMAIN): HostEntry[] {
  if (services.length === 0 || !usesClusterNames(pod)) return [];
  const endpoints = endpointsOf(pods);
  return sortedByName(services).flatMap((service) => {
    const { namespace, name } = service.metadata;
    const spellings = (host: string): string[] => [
      `${host}.${namespace}.svc.${domain}`,
      `${host}.${namespace}.svc`,
      `${host}.${namespace}`,
      ...(namespace === pod.metadata.namespace ? [host] : []),
    ];
    return selectedBy(service, endpoints)
      .filter(({ ready }) => ready || service.spec?.publishNotReadyAddresses)
      .flatMap(({ ip, pod: { spec } }) => {
        const hasOwnName = service.spec?.clusterIP === "None" && spec.hostname && spec.subdomain === name;
        // The pod's own name comes first, which makes it the answer to a reverse lookup.
        const hosts = hasOwnName ? [`${spec.hostname}.${name}`, name] : [name];
        return hosts.map((host) => ({ ip, names: spellings(host) }));
      });
  });
}

function endpointsOf(pods: Pod[]): Endpoint[] {
  return sortedByName(pods).flatMap((pod) => {
    const ip = pod.status?.podIP;
    if (!ip || isFinished(pod.status)) return [];
    return [{ pod, ip, ready: isReady(pod.status) && !pod.metadata.deletionTimestamp }];
  });
}

function selectedBy({ metadata, spec }: Service, endpoints: Endpoint[]): Endpoint[] {
  const selector = Object.entries(spec?.selector ?? {});
  if (selector.length === 0 || spec?.type === "ExternalName") return [];
  return endpoints.filter(
    ({ pod }) =>
      pod.metadata.namespace === metadata.namespace &&
      selector.every(([label, value]) => pod.metadata.labels?.[label] === value),
  );
}

function sortedByName<T extends Pod | Service>(objects: T[]): T[] {
  return objects
    .map((object) => ({ object, key: fullName(object.metadata) }))
    .sort((a, b) => Number(a.key > b.key) - Number(a.key < b.key))
    .map(({ object }) => object);
}

import { isIPv4 } from "node:net";
import type { ServicePort } from "kubernetes-types/core/v1";
import type { EndpointSlice, Endpoints, Service } from "../model/manifest";
import { protocolOf, SERVICE_NAME_LABEL, usesOutsideEndpoints } from "../model/service";
import type { Catalog } from "../sources/catalog";

export type EndpointObjects = Pick<Catalog, "all">;

/** A NamedEndpoint is one address behind a Service, as DNS tells of it. */
export interface NamedEndpoint {
  ip: string;
  hostname?: string;
  /** Each has the name of one of the Service's ports, and the endpoint's own number for it. */
  ports: { name?: string; port: number; protocol?: string }[];
}

/** An OutsideEndpoint is an address that an EndpointSlice or an Endpoints object lists. */
export interface OutsideEndpoint extends NamedEndpoint {
  ready: boolean;
}

/** Returns the IPv4 endpoints of a Service with no selector. Any other Service has none. */
export function outsideEndpoints(service: Service, objects: EndpointObjects): OutsideEndpoint[] {
  if (!usesOutsideEndpoints(service)) return [];
  const { namespace, name } = service.metadata;
  const inNamespace = ({ metadata }: Endpoints | EndpointSlice): boolean => metadata.namespace === namespace;
  const slices = objects.all("EndpointSlice").filter(({ metadata }) => metadata.labels?.[SERVICE_NAME_LABEL] === name);
  const lists = objects.all("Endpoints").filter(({ metadata }) => metadata.name === name);
  return [...slices.filter(inNamespace).flatMap(inSlice), ...lists.filter(inNamespace).flatMap(inEndpoints)].filter(
    ({ ip }) => isIPv4(ip),
  );
}

/** Returns the outside endpoints that get a Service's connections and are in its DNS records. */
export function publishedOutside(service: Service, objects: EndpointObjects): OutsideEndpoint[] {
  return outsideEndpoints(service, objects).filter(({ ready }) => ready || service.spec?.publishNotReadyAddresses);
}

/**
 * Returns where one port of a Service with no selector leads. As in Kubernetes, the endpoints' port of the same name and
 * protocol decides, and `targetPort` has no say.
 */
export function outsideBackends(
  service: Service,
  servicePort: Pick<ServicePort, "name" | "protocol">,
  objects: EndpointObjects,
): { ip: string; port: number }[] {
  const backends = publishedOutside(service, objects).flatMap(({ ip, ports }) =>
    ports
      .filter((port) => (port.name ?? "") === (servicePort.name ?? "") && protocolOf(port) === protocolOf(servicePort))
      .map(({ port }) => ({ ip, port })),
  );
  // An export has each endpoint twice: in the Endpoints, and in the slice that mirrors them.
  return [...new Map(backends.map((backend) => [`${backend.ip}:${backend.port}`, backend])).values()];
}

function inSlice({ addressType, endpoints, ports: written = [] }: EndpointSlice): OutsideEndpoint[] {
  const ports = written.flatMap(({ name, port, protocol }) => (port ? { name, port, protocol } : []));
  return (addressType === "IPv4" ? endpoints : []).map(({ addresses: [ip = ""], hostname, conditions }) => ({
    ip,
    hostname: hostname || undefined,
    ports,
    ready: conditions?.ready ?? true,
  }));
}

function inEndpoints({ subsets = [] }: Endpoints): OutsideEndpoint[] {
  return subsets.flatMap(({ addresses = [], notReadyAddresses = [], ports = [] }) =>
    [...addresses, ...notReadyAddresses].map(({ ip, hostname }, index) => ({
      ip,
      hostname: hostname || undefined,
      ports,
      ready: index < addresses.length,
    })),
  );
}

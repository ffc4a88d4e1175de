import type { ServicePort } from "kubernetes-types/core/v1";
import type { Service } from "./manifest";
import type { Pod } from "./pod";

export interface ProxySettings {
  mode: "iptables" | "none";
  /** A free range is chosen if none is given. */
  serviceCIDR?: string;
  /** Ports open on the node's addresses in these ranges, or on all of them if the list is empty. */
  nodePortAddresses: string[];
  /** A LoadBalancer with a `loadBalancerClass` opens on the node's addresses in its class's ranges, and no others. */
  loadBalancerClasses?: { name: string; range: string }[];
}

export const DEFAULT_PROXY_SETTINGS: ProxySettings = { mode: "iptables", nodePortAddresses: [] };

/** An OpenPort is a port that answers from outside the pods' network. */
export interface OpenPort {
  port: number;
  protocol: string;
  /** The port is open on this address or, by default, on all of the node's. */
  address?: string;
  /** A process has since taken the port on these addresses of the node. */
  except?: string[];
  /** Connections go to this `port` of the Service. */
  servicePort: number;
}

/**
 * A ServiceAllocation is the address and ports that a Service has been given. It keeps them until it asks for others.
 */
export interface ServiceAllocation {
  /** The address is absent when the range is full. */
  address?: string;
  /** The keys come from `portKey`. */
  nodePorts: Record<string, number>;
  open: OpenPort[];
  /** These messages say what the Service asks for and cannot have. */
  problems: string[];
  /** These messages say why a LoadBalancer is not open yet. Unlike problems, they do not fail a sync. */
  notes?: string[];
}

export interface ServicesState {
  range?: string;
  /** The keys are `namespace/name`. */
  allocations: Record<string, ServiceAllocation>;
  /** When this is set, Services are only names for their pods, and this says why. */
  namesOnly?: string;
  /** This says why the last change has not reached the firewall. */
  error?: string;
}

export const NO_SERVICES: ServicesState = { allocations: {} };

export function namesOnlyNote(reason: string): string {
  const lacking = "no address, mapped port, balancing, NodePort, LoadBalancer or external IP";
  return `${reason}, so a Service is only a name for its ready pods, with ${lacking}`;
}

/** Every Service wants an address, except a headless one and an ExternalName. */
export function wantsAddress({ spec }: Service): boolean {
  return spec?.type !== "ExternalName" && requestedAddress({ spec }) !== "None";
}

/** An EndpointSlice names its Service with this label. */
export const SERVICE_NAME_LABEL = "kubernetes.io/service-name";

/** A Service with no selector leads to the addresses in its EndpointSlices and Endpoints. */
export function usesOutsideEndpoints({ spec }: Service): boolean {
  return spec?.type !== "ExternalName" && Object.keys(spec?.selector ?? {}).length === 0;
}

/** Tells whether objects of this kind say where Services lead. */
export function definesServices({ kind }: { kind: string }): boolean {
  return kind === "Service" || kind === "Endpoints" || kind === "EndpointSlice";
}

/** Returns an ExternalName's target in lower case and with no final dot, or undefined if it is not a valid name. */
export function externalNameOf({ spec }: Pick<Service, "spec">): string | undefined {
  const name = (spec?.externalName ?? "").toLowerCase().replace(/\.$/, "");
  return name.length <= 253 && name.split(".").every((label) => /^[\w-]{1,63}$/.test(label)) ? name : undefined;
}

export function requestedAddress({ spec }: Pick<Service, "spec">): string | undefined {
  return spec?.clusterIP || spec?.clusterIPs?.[0] || undefined;
}

export function protocolOf({ protocol }: Pick<ServicePort, "protocol">): string {
  return protocol || "TCP";
}

/** A system Service has this, to say how its user can settle a clash of ports. */
export const PORT_ADVICE_ANNOTATION = "podwright.io/port-advice";

export const SOURCE_RANGES_ANNOTATION = "service.beta.kubernetes.io/load-balancer-source-ranges";

/** Returns the items of an annotation that is a list with commas. */
export function annotationItems({ metadata }: Pick<Service, "metadata">, key: string): string[] {
  return (metadata.annotations?.[key] ?? "").split(",").flatMap((item) => item.trim() || []);
}

/** Returns text such as `80/TCP`. */
export function portText(port: Pick<ServicePort, "port" | "protocol">): string {
  return `${port.port}/${protocolOf(port)}`;
}

/** portKey identifies a port across edits, by its name. Only a Service's sole port may lack a name. */
export function portKey({ name = "" }: ServicePort): string {
  return `:${name}`;
}

export function targetPortOf({ port, targetPort }: ServicePort): number | string {
  return targetPort || port;
}

/** Returns the pod's port number for a Service's targetPort. A name matches only a port of the same protocol. */
export function resolveTarget({ spec }: Pod, target: number | string, protocol: string): number | undefined {
  if (typeof target === "number") return target;
  return [...spec.containers, ...(spec.initContainers ?? []).filter(({ restartPolicy }) => restartPolicy === "Always")]
    .flatMap(({ ports = [] }) => ports)
    .find((port) => port.name === target && protocolOf(port) === protocol)?.containerPort;
}

/** An empty selector matches no pod. */
export function selectorOf({ metadata, spec }: Pick<Service, "metadata" | "spec">): (pod: Pod) => boolean {
  const labels = Object.entries(spec?.selector ?? {});
  if (labels.length === 0 || spec?.type === "ExternalName") return () => false;
  return (pod) =>
    pod.metadata.namespace === metadata.namespace &&
    labels.every(([label, value]) => pod.metadata.labels?.[label] === value);
}

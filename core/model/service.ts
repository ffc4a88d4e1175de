import type { ServicePort } from "kubernetes-types/core/v1";
import type { Service } from "./manifest";
import type { Pod } from "./pod";

export interface ProxySettings {
  mode: "iptables" | "none";
  /** With none, a free range is chosen. */
  serviceCIDR?: string;
  /** The ranges of the node's addresses on which ports open. Empty for all. */
  nodePortAddresses: string[];
}

export const DEFAULT_PROXY_SETTINGS: ProxySettings = { mode: "iptables", nodePortAddresses: [] };

/** A port that answers from outside the pods' network. */
export interface OpenPort {
  port: number;
  protocol: string;
  /** An external IP. With none, it is open on the node's addresses. */
  address?: string;
  /** The Service's `port` that it leads to. */
  servicePort: number;
}

/** What a Service has been given. It keeps these for as long as it asks for nothing else. */
export interface ServiceAllocation {
  /** Absent when the range is full. */
  address?: string;
  /** By `portKey`. */
  nodePorts: Record<string, number>;
  open: OpenPort[];
  /** What it asks for and cannot have. */
  problems: string[];
}

export interface ServicesState {
  range?: string;
  /** By `namespace/name`. */
  allocations: Record<string, ServiceAllocation>;
  /** Why Services are only names for their pods, if so. */
  namesOnly?: string;
  /** Why the last change has not reached the firewall. */
  error?: string;
}

export const NO_SERVICES: ServicesState = { allocations: {} };

export function namesOnlyNote(reason: string): string {
  const lacking = "no address, mapped port, balancing, NodePort, LoadBalancer or external IP";
  return `${reason}, so a Service is only a name for its ready pods, with ${lacking}`;
}

/** False for a headless Service and for an ExternalName. */
export function wantsAddress({ spec }: Service): boolean {
  return spec?.type !== "ExternalName" && requestedAddress({ spec }) !== "None";
}

export function requestedAddress({ spec }: Pick<Service, "spec">): string | undefined {
  return spec?.clusterIP || spec?.clusterIPs?.[0] || undefined;
}

export function protocolOf({ protocol }: Pick<ServicePort, "protocol">): string {
  return protocol || "TCP";
}

/** `80/TCP`. */
export function portText(port: Pick<ServicePort, "port" | "protocol">): string {
  return `${port.port}/${protocolOf(port)}`;
}

/** What a port is known by across edits. Only a Service's sole port may lack a name. */
export function portKey({ name = "" }: ServicePort): string {
  return `:${name}`;
}

export function targetPortOf({ port, targetPort }: ServicePort): number | string {
  return targetPort || port;
}

/** The pod's port that a Service's port leads to. A name counts only on a port of the same protocol. */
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

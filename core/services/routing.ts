import { isIPv4 } from "node:net";
import type { Service } from "../model/manifest";
import { allContainers, type Container, fullName, isReady, type Pod, type Probe } from "../model/pod";
import type { PodRecord } from "../model/record";
import { isProxy } from "../model/route";
import type { Backend, OwnName, PodNetwork, ServiceRoute } from "../model/routing-table";
import {
  protocolOf,
  resolveTarget,
  type ServicesState,
  selectorOf,
  targetPortOf,
  usesOutsideEndpoints,
} from "../model/service";
import { traitsOf } from "../model/source-traits";
import { hostnamesOf } from "../podspec/sandbox-config";
import { allowedClients } from "./load-balancer";
import { type EndpointObjects, outsideBackends } from "./outside-endpoints";

const AFFINITY_SECONDS = { usual: 10_800, most: 86_400 };

/** A RoutedPod is all that routing takes from a pod's record. */
export interface RoutedPod {
  pod: Pod;
  network: PodNetwork;
  state: "ready" | "not-ready" | "stopping";
}

/** Returns undefined unless the record is a manifest's pod with a running sandbox. */
export function routedPod(record: PodRecord | undefined): RoutedPod | undefined {
  if (record?.sandbox?.state !== "running" || traitsOf(record).objects !== "catalog") return undefined;
  const { pod, sandbox, status, stage, deletion } = record;
  const hostNetwork = pod.spec.hostNetwork ?? false;
  const ip = status?.podIP;
  if (!ip || !sandbox.pid || !(hostNetwork || isIPv4(ip))) return undefined;
  const network: PodNetwork = {
    uid: pod.metadata.uid,
    ip,
    hostNetwork,
    sandbox: { id: sandbox.id.id, pid: sandbox.pid },
  };
  if (isProxy(record)) network.isProxy = true;
  if (deletion || (stage !== "active" && stage !== "waiting")) return { pod, network, state: "stopping" };
  return { pod, network, state: isReady(status) ? "ready" : "not-ready" };
}

/** Returns undefined if the Service has no address. */
export function serviceRoute(
  service: Service,
  { allocations }: ServicesState,
  selected: RoutedPod[],
  objects: EndpointObjects,
): ServiceRoute | undefined {
  const { metadata, spec = {} } = service;
  const { address, open = [] } = allocations[fullName(metadata)] ?? {};
  if (!address) return undefined;
  const serving = selected.filter(
    ({ state }) => state === "ready" || (state === "not-ready" && spec.publishNotReadyAddresses),
  );
  const ports = (spec.ports ?? []).map((port) => ({
    port: port.port,
    protocol: protocolOf(port),
    backends: serving.flatMap(({ pod, network }): Backend[] => {
      const target = resolveTarget(pod, targetPortOf(port), protocolOf(port));
      return target === undefined ? [] : [{ pod: network, port: target }];
    }),
    ...(usesOutsideEndpoints(service) && { outside: outsideBackends(service, port, objects) }),
  }));
  const seconds = spec.sessionAffinityConfig?.clientIP?.timeoutSeconds ?? AFFINITY_SECONDS.usual;
  return {
    name: fullName(metadata),
    address,
    ports,
    otherPorts: serving.map(({ network }) => ({ pod: network })),
    members: selected.map(({ network }) => network),
    open,
    sourceRanges: allowedClients({ metadata, spec }),
    affinitySeconds:
      spec.sessionAffinity === "ClientIP" ? Math.max(1, Math.min(seconds, AFFINITY_SECONDS.most)) : undefined,
  };
}

/** Returns undefined unless the pod is named like one of `selecting`, the Services that select it. */
export function ownNameOf(
  { pod, network }: RoutedPod,
  selecting: Service[],
  state: ServicesState,
): OwnName | undefined {
  const service = selecting.find(({ metadata }) => metadata.name === hostnamesOf(pod).short);
  const address = service && state.allocations[fullName(service.metadata)]?.address;
  if (!service || !address || network.hostNetwork) return undefined;
  const used = new Set([...(service.spec?.ports ?? []).map(targetPortOf), ...allContainers(pod).flatMap(portsUsedBy)]);
  const ports = (service.spec?.ports ?? [])
    .filter(({ port }) => !used.has(port))
    .map((port) => ({ port: port.port, protocol: protocolOf(port) }));
  return ports.length > 0 ? { pod: network, address, ports } : undefined;
}

/**
 * Returns the ports that a container declares or probes. Probes and hooks connect to the pod's address from inside it.
 */
function portsUsedBy({
  ports = [],
  startupProbe,
  livenessProbe,
  readinessProbe,
  lifecycle,
}: Container): (number | string | undefined)[] {
  const handlers: (Probe | undefined)[] = [
    startupProbe,
    livenessProbe,
    readinessProbe,
    lifecycle?.postStart,
    lifecycle?.preStop,
  ];
  return [
    ...ports.map(({ containerPort }) => containerPort),
    ...handlers.map((handler) => (handler?.httpGet ?? handler?.tcpSocket ?? handler?.grpc)?.port),
  ];
}

/** Returns the pod's TCP ports that Services lead to, or undefined if no Service selects it. */
export function servedPorts(pod: Pod, services: Service[]): number[] | undefined {
  const selecting = services.filter((service) => selectorOf(service)(pod));
  if (selecting.length === 0) return undefined;
  return selecting
    .flatMap(({ spec }) => spec?.ports ?? [])
    .flatMap((port) => (protocolOf(port) === "TCP" ? (resolveTarget(pod, targetPortOf(port), "TCP") ?? []) : []));
}

import type { ServicePort } from "kubernetes-types/core/v1";
import { POD_INDEX_LABEL, POD_NAME_LABEL } from "../manifests/workload-pods";
import type { Service } from "../model/manifest";
import { allContainers, type Pod, roleOf } from "../model/pod";
import {
  protocolOf,
  resolveTarget,
  selectorOf,
  targetPortOf,
  usesOutsideEndpoints,
  wantsAddress,
} from "../model/service";
import type { Entry } from "../sources/entry";
import { type EndpointObjects, outsideBackends, outsideEndpoints, publishedOutside } from "./outside-endpoints";

export function noPodProblem({ metadata, spec }: Service): string {
  const labels = Object.entries(spec?.selector ?? {}).map(([label, value]) => `${label}=${value}`);
  return `its selector ${labels.join(",")} matches no pod in namespace ${metadata.namespace}`;
}

/** namedPortProblems tells of each targetPort that is a name which none of the Service's pods has. */
export function namedPortProblems({ spec }: Service, pods: Pod[]): string[] {
  return (spec?.ports ?? [])
    .filter((port) => pods.every((pod) => resolveTarget(pod, targetPortOf(port), protocolOf(port)) === undefined))
    .map(
      (port) =>
        `none of its pods has a ${protocolOf(port)} port named "${port.targetPort}", the targetPort of ${port.port}`,
    );
}

/** outsideProblems says why a Service with no selector leads nowhere, or one of its ports does. */
export function outsideProblems(service: Service, objects: EndpointObjects): string[] {
  if (outsideEndpoints(service, objects).length === 0)
    return ["it has no selector, and no EndpointSlice or Endpoints object gives it an IPv4 address to lead to"];
  if (publishedOutside(service, objects).length === 0) return ["none of its endpoints is ready"];
  return (wantsAddress(service) ? (service.spec?.ports ?? []) : [])
    .filter((port) => outsideBackends(service, port, objects).length === 0)
    .map((port) => {
      const named = port.name ? `named "${port.name}"` : "with no name";
      return `its endpoints have no ${protocolOf(port)} port ${named}, to match port ${port.port}`;
    });
}

/** declaredProblems says why a Service would lead nowhere, judged by the manifests alone. `others` are a cluster's pods. */
export function declaredProblems(service: Service, entries: Entry[], others: Pod[]): string[] {
  const { spec = {} } = service;
  if (spec.type === "ExternalName" || usesOutsideEndpoints(service)) return [];
  const pods = [...entries.flatMap((entry) => selectedIn(entry, service)), ...others.filter(selectorOf(service))];
  if (pods.length === 0) return [noPodProblem(service)];
  // A headless Service's clients choose the port themselves.
  const mapped = wantsAddress(service) ? (spec.ports ?? []) : [];
  return [...namedPortProblems(service, pods), ...mapped.flatMap((port) => numberedPortProblem(port, pods) ?? [])];
}

/** selectedIn returns the pods of an entry that a Service selects. The template stands for replicas that are not there now. */
export function selectedIn({ object, pods, template }: Entry, service: Service): Pod[] {
  if (!template) return [];
  const { [POD_NAME_LABEL]: podName, [POD_INDEX_LABEL]: index } = service.spec?.selector ?? {};
  const ordinal = index ?? /\d+$/.exec(podName ?? "")?.[0];
  const own: Record<string, string> =
    object.kind === "StatefulSet" && ordinal !== undefined
      ? { [POD_NAME_LABEL]: `${object.metadata.name}-${ordinal}`, [POD_INDEX_LABEL]: ordinal }
      : {};
  const replica = { ...template, metadata: { ...template.metadata, labels: { ...template.metadata.labels, ...own } } };
  return [...pods, replica].filter(selectorOf(service));
}

/** A pod need not declare its ports, so one that declares none may listen on any. */
function numberedPortProblem(port: ServicePort, pods: Pod[]): string | undefined {
  const target = targetPortOf(port);
  const mayListen = (pod: Pod): boolean =>
    declaredPorts(pod).length === 0 || [...declaredPorts(pod), ...probedPorts(pod)].includes(target);
  if (typeof target !== "number" || pods.some(mayListen)) return undefined;
  const declared = [...new Set(pods.flatMap(declaredPorts))].join(", ");
  const mismatch = `none of its pods declares port ${target}, the targetPort of ${port.port}. They declare ${declared}`;
  return `${mismatch}, so it works only if the program listens on ${target} anyway`;
}

function declaredPorts(pod: Pod): number[] {
  return allContainers(pod)
    .filter((container) => roleOf(pod, container) !== "init")
    .flatMap(({ ports = [] }) => ports.map(({ containerPort }) => containerPort));
}

function probedPorts(pod: Pod): (number | string)[] {
  return allContainers(pod)
    .flatMap(({ readinessProbe, livenessProbe, startupProbe }) => [readinessProbe, livenessProbe, startupProbe])
    .flatMap((probe) => (probe?.httpGet ?? probe?.tcpSocket ?? probe?.grpc)?.port ?? []);
}

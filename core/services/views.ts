import type { Service } from "../model/manifest";
import { fullName, type Pod } from "../model/pod";
import {
  portKey,
  portText,
  protocolOf,
  resolveTarget,
  type ServicesState,
  selectorOf,
  targetPortOf,
  wantsAddress,
} from "../model/service";
import type { ServiceAddress, ServiceView } from "../model/view";
import { type Endpoint, endpointsOf, sortedByName } from "./endpoints";
import { selectionAmong } from "./selection";

export function serviceViews(services: Service[], state: ServicesState, pods: Pod[]): ServiceView[] {
  const selectedBy = selectionAmong(endpointsOf(pods));
  const address = ({ ip, pod }: Endpoint): ServiceAddress => ({ ip, pod: pod.metadata.name });
  return sortedByName(services).map((service) => {
    const { metadata, spec = {} } = service;
    const selected = selectedBy(service);
    const allocation = state.namesOnly ? undefined : state.allocations[fullName(metadata)];
    const { namesOnly, error } = wantsAddress(service) ? state : { namesOnly: undefined, error: undefined };
    return {
      namespace: metadata.namespace,
      name: metadata.name,
      ports: (spec.ports ?? []).map(portText),
      ready: selected.filter(({ ready }) => ready).map(address),
      notReady: selected.filter(({ ready }) => !ready).map(address),
      type: spec.type || "ClusterIP",
      clusterIP: wantsAddress(service) || spec.type === "ExternalName" ? allocation?.address : "None",
      selector: spec.selector ?? {},
      portMappings: (spec.ports ?? []).map((port) => ({
        name: port.name,
        port: port.port,
        protocol: protocolOf(port),
        targetPort: targetPortOf(port),
        nodePort: allocation?.nodePorts[portKey(port)],
      })),
      openPorts: allocation?.open ?? [],
      problems: [
        ...(error ? [error] : []),
        ...(allocation?.problems ?? []),
        ...endpointProblems(service, selected, pods),
      ],
      namesOnly,
    };
  });
}

/** Explains why connections to the Service find no pod. */
function endpointProblems(service: Service, selected: Endpoint[], pods: Pod[]): string[] {
  const { metadata, spec = {} } = service;
  const labels = Object.entries(spec.selector ?? {}).map(([label, value]) => `${label}=${value}`);
  if (spec.type === "ExternalName") return ["an ExternalName does not resolve. Use the outside name, or hostAliases"];
  if (labels.length === 0) return ["it has no selector, so it leads to no pod"];
  const serving = selected.filter(({ ready }) => ready || spec.publishNotReadyAddresses);
  if (serving.length === 0) {
    const matching = pods.filter(selectorOf(service)).map((pod) => pod.metadata.name);
    if (matching.length === 0)
      return [`its selector ${labels.join(",")} matches no pod in namespace ${metadata.namespace}`];
    return [`none of its pods is ready. See why with \`podwright status -n ${metadata.namespace} ${matching[0]}\``];
  }
  return (spec.ports ?? [])
    .filter((port) =>
      serving.every(({ pod }) => resolveTarget(pod, targetPortOf(port), protocolOf(port)) === undefined),
    )
    .map(
      (port) =>
        `none of its pods has a ${protocolOf(port)} port named "${port.targetPort}", the targetPort of ${port.port}`,
    );
}

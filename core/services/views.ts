import { KUBE_DNS } from "../model/dns";
import type { Service } from "../model/manifest";
import { fullName, type Pod } from "../model/pod";
import {
  externalNameOf,
  portKey,
  portText,
  protocolOf,
  type ServicesState,
  selectorOf,
  targetPortOf,
  usesOutsideEndpoints,
  wantsAddress,
} from "../model/service";
import type { ServiceAddress, ServiceView } from "../model/view";
import { type Endpoint, endpointsOf, sortedByName } from "./endpoints";
import { type EndpointObjects, outsideEndpoints } from "./outside-endpoints";
import { selectionAmong } from "./selection";
import { namedPortProblems, noPodProblem, outsideProblems } from "./target-problems";

export function serviceViews(objects: EndpointObjects, state: ServicesState, pods: Pod[]): ServiceView[] {
  const selectedBy = selectionAmong(endpointsOf(pods));
  const hasNameServer = !state.namesOnly && state.allocations[fullName(KUBE_DNS)] !== undefined;
  return sortedByName(objects.all("Service")).map((service) => {
    const { metadata, spec = {} } = service;
    const selected = selectedBy(service);
    const addresses = (ready: boolean): ServiceAddress[] => [
      ...selected.flatMap((one) => (one.ready === ready ? { ip: one.ip, pod: one.pod.metadata.name } : [])),
      ...[...new Set(outsideEndpoints(service, objects).flatMap((one) => (one.ready === ready ? one.ip : [])))].map(
        (ip) => ({ ip }),
      ),
    ];
    const allocation = state.namesOnly ? undefined : state.allocations[fullName(metadata)];
    const { namesOnly, error } = wantsAddress(service) ? state : { namesOnly: undefined, error: undefined };
    return {
      namespace: metadata.namespace,
      name: metadata.name,
      ports: (spec.ports ?? []).map(portText),
      ready: addresses(true),
      notReady: addresses(false),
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
        ...(allocation?.notes ?? []),
        ...(spec.type === "ExternalName"
          ? externalNameProblems(service, hasNameServer)
          : usesOutsideEndpoints(service)
            ? outsideProblems(service, objects)
            : endpointProblems(service, selected, pods)),
      ],
      namesOnly,
    };
  });
}

function externalNameProblems(service: Service, hasNameServer: boolean): string[] {
  if (!externalNameOf(service)) return ["its externalName is not a host's name"];
  if (hasNameServer) return [];
  return ["an ExternalName needs podwright's name server, which this node does not run. Use the outside name"];
}

/** Explains why connections to the Service find no pod. */
function endpointProblems(service: Service, selected: Endpoint[], pods: Pod[]): string[] {
  const { metadata, spec = {} } = service;
  const serving = selected.filter(({ ready }) => ready || spec.publishNotReadyAddresses);
  if (serving.length === 0) {
    const matching = pods.filter(selectorOf(service)).map((pod) => pod.metadata.name);
    if (matching.length === 0) return [noPodProblem(service)];
    return [`none of its pods is ready. See why with \`podwright status -n ${metadata.namespace} ${matching[0]}\``];
  }
  return namedPortProblems(
    service,
    serving.map(({ pod }) => pod),
  );
}

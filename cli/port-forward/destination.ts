import { Failure } from "../../core/lib/errors";
import type { PodView, ServiceView, Snapshot } from "../../core/model/view";
import { findPod, findService, type OnNotice } from "../pod-names";
import { remotePortOf } from "./arguments";

export interface Destination {
  view: PodView;
  /**
   * The name to look up for each connection: a Service's, so that it can move to another pod, or else the chosen pod's.
   */
  name: string;
  /** Translates a typed port into the pod's port number. */
  portOf(remote: number | string): number;
  /** The local port if none is typed. */
  usualLocalPort(remote: number | string): number;
}

export function findDestination(
  snapshot: Snapshot,
  namespace: string,
  typed: string,
  onNotice?: OnNotice,
): Destination {
  const view = findPod(snapshot, namespace, typed, onNotice);
  const service = findService(snapshot, namespace, typed);
  const inPod = (remote: number | string): number => remotePortOf(view.pod, remote);
  if (!service) return { view, name: view.pod.metadata.name, portOf: inPod, usualLocalPort: inPod };
  return {
    view,
    name: typed,
    portOf: (remote) => inPod(mappingOf(service, remote).targetPort),
    usualLocalPort: (remote) => mappingOf(service, remote).port,
  };
}

/**
 * Finds a Service's port by number or name. An unlisted number passes unchanged, as it does at the Service's address.
 */
function mappingOf(service: ServiceView, remote: number | string): { port: number; targetPort: number | string } {
  const named = service.portMappings.filter(({ port, name }) => port === remote || name === remote);
  const mapping = named.find(({ protocol }) => protocol === "TCP");
  if (mapping) return mapping;
  if (named[0]) throw new Failure("usage", `port "${remote}" is ${named[0].protocol}, and only TCP can be forwarded`);
  if (typeof remote === "number") return { port: remote, targetPort: remote };
  const ports = service.portMappings.map(({ name, port }) => name ?? port).join(", ");
  throw new Failure("not-found", `service ${service.name} has no port named "${remote}". It has: ${ports || "none"}`);
}

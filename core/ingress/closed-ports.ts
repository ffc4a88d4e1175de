import { allContainers, type Pod } from "../model/pod";
import type { PodNetwork } from "../model/routing-table";
import type { Server } from "./backends";

/** closedPorts returns a test for whether a server is known to refuse connections. It reads each pod's ports once. */
export function closedPorts(listeningPorts: (pod: PodNetwork) => number[] | undefined): (server: Server) => boolean {
  const known = new Map<string, number[] | undefined>();
  return ({ pod, network, port }) => {
    if (!pod || !network || mayRedirectPorts(pod)) return false;
    return known.getOrInsertComputed(network.uid, () => listeningPorts(network))?.includes(port) === false;
  };
}

/** Firewall rules of the host, or of the pod itself, may answer on a port that no socket listens on. */
function mayRedirectPorts(pod: Pod): boolean {
  const hasFirewall = allContainers(pod).some(
    ({ securityContext: context }) =>
      context?.privileged || context?.capabilities?.add?.some((name) => /^((CAP_)?NET_ADMIN|ALL)$/i.test(name)),
  );
  return hasFirewall || (pod.spec.hostNetwork ?? false);
}

import { type Target, targetsOf } from "../../firewall/service-rules";
import type { UdpFlow } from "../../host/conntrack";
import type { RoutingTable } from "../../model/routing-table";

/**
 * UdpTargets maps a destination to its backends. The key is `ADDRESS:PORT` for a listed port, `:PORT` for a port on the
 * node, and `ADDRESS:` for any other port.
 */
export type UdpTargets = Map<string, Target[]>;

export function udpTargets({ services }: Pick<RoutingTable, "services">): UdpTargets {
  return new Map(
    services.flatMap(({ address, ports, open, otherPorts }): [string, Target[]][] => [
      [`${address}:`, targetsOf({ backends: otherPorts })],
      ...ports
        .filter(({ protocol }) => protocol === "UDP")
        .flatMap(({ port, ...route }) =>
          [
            `${address}:${port}`,
            ...open
              .filter(({ protocol, servicePort }) => protocol === "UDP" && servicePort === port)
              .map((one) => `${one.address ?? ""}:${one.port}`),
          ].map((key): [string, Target[]] => [key, targetsOf(route)]),
        ),
    ]),
  );
}

/** Tells whether a change can leave a flow stale. A backend that joins others cannot. */
export function mayLeaveStaleFlows(before: UdpTargets, after: UdpTargets): boolean {
  const textOf = ({ ip, port }: Target): string => `${ip}:${port}`;
  return (
    before.size !== after.size ||
    [...before].some(([key, was]) => {
      const is = new Set(after.get(key)?.map(textOf));
      return !after.has(key) || (was.length === 0 ? is.size > 0 : was.some((target) => !is.has(textOf(target))));
    })
  );
}

/**
 * Returns a test for stale flows: those that were sent to a current or former Service, and reach none of its backends.
 */
export function staleFlowTest(
  before: UdpTargets,
  after: UdpTargets,
  nodeAddresses: string[],
): (flow: UdpFlow) => boolean {
  return ({ asked, reached }) => {
    const keys = [`${asked.address}:${asked.port}`, `${asked.address}:`];
    if (nodeAddresses.includes(asked.address)) keys.push(`:${asked.port}`);
    const backends = keys.map((key) => after.get(key)).find(Boolean);
    if (!backends) return keys.some((key) => before.has(key));
    return !backends.some(
      ({ ip, hostNetwork, port = asked.port }) =>
        port === reached.port && (hostNetwork ? nodeAddresses.includes(reached.address) : ip === reached.address),
    );
  };
}

import { Failure } from "../lib/errors";
import { printable } from "../lib/text";
import type { PortMapping } from "../model/container-config";
import type { Network, Plugin } from "./config";

/** Each of these words, given as a `subnet`, stands for the node's pod range of one IP family. */
const PLACEHOLDERS = new Map([
  ["usePodCidr", (cidr: string) => !cidr.includes(":")],
  ["usePodCidrIPv6", (cidr: string) => cidr.includes(":")],
]);

/** Returns the network for one pod: each plugin gets the `runtimeConfig` that its capabilities ask for. */
export function networkFor(network: Network, podCIDRs: string[], ports: PortMapping[]): Network {
  const refuse = (why: string): never => {
    throw new Failure("failed", `the CNI network "${network.name}" ${why}`);
  };
  const lackRange = (): never =>
    refuse(
      podCIDRs.length > 0
        ? `asks for an IP family that the node's podCIDR (${printable(podCIDRs.join(", "))}) lacks`
        : "needs the node's podCIDR, and there is none yet: have the cluster allocate one (--allocate-node-cidrs), or name a subnet",
    );
  if (ports.length > 0 && !network.plugins.some(({ capabilities }) => capabilities?.portMappings === true)) {
    refuse(`cannot serve a hostPort: add {"type": "portmap", "capabilities": {"portMappings": true}} to its plugins`);
  }

  const offered: Record<string, unknown[]> = {
    portMappings: ports,
    ipRanges: podCIDRs.map((subnet) => [{ subnet }]),
  };
  const fill = (key: string, value: unknown): unknown => {
    const fits = key === "subnet" && typeof value === "string" && PLACEHOLDERS.get(value);
    return fits ? (podCIDRs.find(fits) ?? lackRange()) : value;
  };
  const plugins = network.plugins.map((plugin): Plugin => {
    const { capabilities = {}, ipam } = plugin;
    if (capabilities.ipRanges === true && podCIDRs.length === 0 && !ipam?.subnet && !ipam?.ranges) lackRange();
    const wanted = Object.entries(offered).filter(([name, values]) => capabilities[name] === true && values.length > 0);
    const filled: Plugin = JSON.parse(JSON.stringify(plugin, fill));
    return wanted.length > 0 ? { ...filled, runtimeConfig: Object.fromEntries(wanted) } : filled;
  });
  return { ...network, plugins };
}

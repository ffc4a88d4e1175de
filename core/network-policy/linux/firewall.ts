import { chainPrefix } from "../../firewall/chains";
import { otherNodesRules } from "../../firewall/iptables";
import { BRIDGED_CHAIN } from "../../firewall/policy-rules";
import { RuleWriter } from "../../firewall/writer";
import { filtersAllBridges, loadBridgeFilter, setBridgeFilter } from "../../host/bridge-filter";
import { readKernelFile } from "../../host/kernel-files";
import { isInContainer, sharesNetworkWithEngine } from "../../host/processes";
import { readCable } from "../../host/routes";
import { type Family, ipv6Text } from "../../lib/address-range";
import type { Clock } from "../../lib/clock";
import type { PolicyTable, Wiring } from "../../model/network-policy";
import { NO_ISOLATION, type PolicyFirewall } from "../policy-firewall";

/** Removes all that a node's NetworkPolicies have put in the kernel. */
export function removePolicyRules(owner: string, clock: Clock): Promise<void> {
  return new LinuxPolicyFirewall(owner, clock).apply(NO_ISOLATION);
}

/** LinuxPolicyFirewall implements NetworkPolicies as iptables and ip6tables chains, apart from those of Services. */
export class LinuxPolicyFirewall implements PolicyFirewall {
  readonly #writers = new Map<Family, RuleWriter>();
  #engineSeen = false;
  /** The firewall has been made to see these bridges since the last survey. */
  #filtered: string[] = [];

  constructor(
    owner: string,
    private readonly clock: Clock,
  ) {
    const families: Family[] = readKernelFile("/proc/sys/net/ipv6/conf/all/disable_ipv6") ? [4, 6] : [4];
    const prefix = chainPrefix(`${owner} policies`);
    for (const family of families) this.#writers.set(family, new RuleWriter(prefix, clock, family));
  }

  async survey(): Promise<void> {
    this.#engineSeen ||= sharesNetworkWithEngine();
    if (!this.#engineSeen) throw new Error("the engine is rootless, or runs in another network or PID namespace");
    const listings = await Promise.all(this.#writers.values().map((writer) => writer.read()));
    if (listings.some(({ unlisted }) => unlisted?.includes("mangle")))
      throw new Error("the firewall's table mangle has an nft rule that iptables cannot list");
    this.#filtered = [];
  }

  async apply(table: PolicyTable): Promise<void> {
    const bridges = table.isolations.length > 0 ? table.bridges : [];
    if (bridges.length > 0) await loadBridgeFilter(this.clock);
    const unseen = bridges.filter((bridge) => !this.#filtered.includes(bridge));
    this.#filtered = [];
    for (const [family, writer] of this.#writers) {
      await releaseBridges(writer, family, bridges);
      const wasUnfiltered = !filtersAllBridges(family);
      await writer.write(
        table.isolations.length > 0 ? { kind: "policies", table, family, wasUnfiltered } : { kind: "nothing" },
      );
      for (const bridge of unseen) setBridgeFilter(bridge, family, true);
    }
    this.#filtered = bridges;
  }

  wiringOf({ id, pid }: { id: string; pid: number }, ip: string): Wiring | undefined {
    const cable = readCable(pid);
    const ipv6 = readKernelFile(`/proc/${pid}/net/if_inet6`).matchAll(/^(\w{32}) .* eth0$/gm);
    // The PID is checked last, so that what was read is the sandbox's.
    if (!isInContainer(pid, id)) return undefined;
    const addresses = [ip, ...ipv6.map(([, digits = ""]) => ipv6Text(digits))];
    return { addresses, veth: cable?.hostDevice, bridge: cable?.bridge };
  }
}

/** Lets the traffic of the bridges that are not `wanted` pass the firewall by again, unless another node needs it there. */
async function releaseBridges(writer: RuleWriter, family: Family, wanted: string[]): Promise<void> {
  const bridgesIn = (rules: string[]): string[] => rules.flatMap((rule) => /^-i (\S+)/.exec(rule)?.[1] ?? []);
  const known = await writer.known();
  const released = bridgesIn(known.filter.get(writer.prefix + BRIDGED_CHAIN) ?? []).filter(
    (one) => !wanted.includes(one),
  );
  if (released.length === 0) return;
  const shared = bridgesIn(otherNodesRules((await writer.listing()).filter, writer.prefix, BRIDGED_CHAIN));
  for (const bridge of released) if (!shared.includes(bridge)) setBridgeFilter(bridge, family, false);
}

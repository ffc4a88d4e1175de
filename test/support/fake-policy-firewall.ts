import type { PolicyTable } from "../../core/model/network-policy";
import type { PolicyFirewall, PolicyHost } from "../../core/network-policy/policy-firewall";
import type { FakeRuntime } from "./fake-runtime";

/** The kernel's side of NetworkPolicies, which outlives agents. Give an agent its `host()`. */
export class FakePolicyFirewall implements PolicyFirewall {
  /** What connections follow now. */
  table: PolicyTable | undefined;
  /** While set, `apply` fails with it and changes nothing. */
  failure: string | undefined;
  /** `apply` takes effect when this resolves. */
  delay: () => Promise<unknown> = async () => {};
  calls = 0;

  constructor(private readonly runtime: Pick<FakeRuntime, "running">) {}

  host(whyUnenforced?: string): PolicyHost {
    return { whyUnenforced: () => whyUnenforced, openFirewall: async () => this };
  }

  /** The addresses of the pods that are isolated, and of those that are their peers. */
  get addresses() {
    const { isolations = [] } = this.table ?? {};
    return {
      isolated: isolations.flatMap(({ pods }) => pods.flatMap(({ addresses }) => addresses)),
      peers: isolations.flatMap(({ grants }) => grants.flatMap(({ pod }) => pod?.addresses ?? [])),
    };
  }

  async survey() {
    this.calls++;
  }

  async apply(table: PolicyTable) {
    this.calls++;
    await this.delay();
    if (this.failure) throw new Error(this.failure);
    this.table = table.isolations.length > 0 ? table : undefined;
  }

  wiringOf(sandbox: { id: string }, ip: string) {
    const runs = this.runtime.running().some(({ id }) => id.id === sandbox.id);
    return runs ? { addresses: [ip], veth: `veth-${sandbox.id}`, bridge: "docker0" } : undefined;
  }
}

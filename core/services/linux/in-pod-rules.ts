import { emptyRuleset } from "../../firewall/chains";
import { readFirewall, restoreScript, writeFirewall } from "../../firewall/iptables";
import { type Purpose, rulesFor } from "../../firewall/rules";
import type { PodLinks } from "../../firewall/service-rules";
import type { Clock } from "../../lib/clock";
import type { PodNetwork, RoutingTable } from "../../model/routing-table";

/** A PodPurpose says what the rules in one pod's own network are for. */
export interface PodPurpose {
  pod: PodNetwork;
  purpose: Purpose;
}

/** Lists the pods that need rules of their own: those that are named like their Service, and the front door. */
export function podPurposes({ ownNames, pods }: RoutingTable, { cables, seesPorts }: PodLinks): PodPurpose[] {
  const ofProxy = (pod: PodNetwork): PodPurpose => {
    const { bridge } = cables.get(pod.ip) ?? {};
    const neighbours = [...cables].filter(([ip, cable]) => ip !== pod.ip && bridge && cable.bridge === bridge);
    // The machine's own rules do this where they see the bridge's traffic.
    const senders = seesPorts ? [] : neighbours.map(([ip, { mac }]) => ({ ip, mac }));
    return { pod, purpose: { kind: "senders", senders } };
  };
  return [
    ...ownNames.map((name): PodPurpose => ({ pod: name.pod, purpose: { kind: "own name", name } })),
    ...pods.filter(({ isProxy }) => isProxy).map(ofProxy),
  ];
}

/** InPodRules keeps the iptables rules inside pods. */
export class InPodRules {
  /** The keys are sandbox IDs. */
  readonly #written = new Map<string, PodPurpose>();

  constructor(
    private readonly prefix: string,
    private readonly clock: Clock,
    private readonly isAlive: (pod: PodNetwork) => boolean,
  ) {}

  async apply(purposes: PodPurpose[]): Promise<void> {
    const wanted = new Map(purposes.map((one) => [one.pod.sandbox.id, one]));
    for (const [id, old] of this.#written) {
      if (wanted.has(id)) continue;
      await this.#write({ ...old, purpose: { kind: "nothing" } });
      this.#written.delete(id);
    }
    for (const [id, one] of wanted) {
      if (Bun.deepEquals(one, this.#written.get(id))) continue;
      await this.#write(one);
      this.#written.set(id, one);
    }
  }

  async #write({ pod, purpose }: PodPurpose): Promise<void> {
    if (!this.isAlive(pod)) return;
    if (!Bun.which("nsenter", { PATH: process.env.PATH })) {
      const who =
        purpose.kind === "own name"
          ? `a pod that is named like its Service (${purpose.name.address})`
          : "the front door";
      throw new Error(`nsenter is not installed, and ${who} needs it. Install util-linux`);
    }
    const { prefix, clock } = this;
    const { pid } = pod.sandbox;
    const wanted = rulesFor(prefix, purpose);
    try {
      const found = await readFirewall(clock, { pid });
      if (this.isAlive(pod))
        await writeFirewall(clock, restoreScript({ prefix, wanted, written: emptyRuleset(), found }), { pid });
    } catch (error) {
      if (this.isAlive(pod)) throw error;
    }
  }
}

import type { Clock } from "../../lib/clock";
import type { OwnName, PodNetwork } from "../dataplane";
import { emptyRuleset, readFirewall, restoreScript, writeFirewall } from "./firewall";
import { portMatch } from "./rules";

/** OwnNameRules keeps the iptables rules inside each pod that has a Service's name as its hostname. See `OwnName`. */
export class OwnNameRules {
  /** The keys are sandbox IDs. */
  readonly #written = new Map<string, OwnName>();

  constructor(
    private readonly prefix: string,
    private readonly clock: Clock,
    private readonly isAlive: (pod: PodNetwork) => boolean,
  ) {}

  async apply(names: OwnName[]): Promise<void> {
    const wanted = new Map(names.map((name) => [name.pod.sandbox.id, name]));
    for (const [id, old] of this.#written) {
      if (wanted.has(id)) continue;
      await this.#write({ ...old, ports: [] });
      this.#written.delete(id);
    }
    for (const [id, name] of wanted) {
      if (Bun.deepEquals(name, this.#written.get(id))) continue;
      await this.#write(name);
      this.#written.set(id, name);
    }
  }

  async #write({ pod, address, ports }: OwnName): Promise<void> {
    if (!this.isAlive(pod)) return;
    if (!Bun.which("nsenter", { PATH: process.env.PATH })) {
      const need = `a pod that is named like its Service (${address}) needs it`;
      throw new Error(`nsenter is not installed, and ${need}. Install util-linux, or rename the pod`);
    }
    const { prefix, clock } = this;
    const { pid } = pod.sandbox;
    const wanted = emptyRuleset();
    const rules = ports.map((port) => `-d ${pod.ip} ${portMatch(port)} -j DNAT --to-destination ${address}`);
    if (rules.length > 0) wanted.nat.set(`${prefix}SERVICES`, rules);
    try {
      const found = await readFirewall(clock, pid);
      if (this.isAlive(pod))
        await writeFirewall(clock, restoreScript({ prefix, wanted, written: emptyRuleset(), found }), pid);
    } catch (error) {
      if (this.isAlive(pod)) throw error;
    }
  }
}

import { emptyRuleset } from "../../firewall/chains";
import { readFirewall, restoreScript, writeFirewall } from "../../firewall/iptables";
import { rulesFor } from "../../firewall/rules";
import type { Clock } from "../../lib/clock";
import type { OwnName, PodNetwork } from "../../model/routing-table";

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

  async #write(name: OwnName): Promise<void> {
    const { pod, address } = name;
    if (!this.isAlive(pod)) return;
    if (!Bun.which("nsenter", { PATH: process.env.PATH })) {
      const need = `a pod that is named like its Service (${address}) needs it`;
      throw new Error(`nsenter is not installed, and ${need}. Install util-linux, or rename the pod`);
    }
    const { prefix, clock } = this;
    const { pid } = pod.sandbox;
    const wanted = rulesFor(prefix, { kind: "own name", name });
    try {
      const found = await readFirewall(clock, { pid });
      if (this.isAlive(pod))
        await writeFirewall(clock, restoreScript({ prefix, wanted, written: emptyRuleset(), found }), { pid });
    } catch (error) {
      if (this.isAlive(pod)) throw error;
    }
  }
}

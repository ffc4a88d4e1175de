import type { Family } from "../lib/address-range";
import type { Clock } from "../lib/clock";
import { emptyRuleset, HOOKS, type Ruleset } from "./chains";
import { type Listing, readFirewall, restoreScript, writeFirewall } from "./iptables";
import { type Purpose, rulesFor } from "./rules";

/** A RuleWriter keeps the chains of one prefix, and writes only those that differ. Make one call at a time. */
export class RuleWriter {
  #written = emptyRuleset();
  /** The firewall was read in this state. It is forgotten at the next write. */
  #found: Listing | undefined;
  /** This is false while it is not known which chains the firewall has. */
  #inStep = false;

  constructor(
    readonly prefix: string,
    private readonly clock: Clock,
    private readonly family: Family = 4,
  ) {}

  /** Returns the rules as they were last read or written. It reads them if that is not known. */
  async known(): Promise<Ruleset> {
    return this.#inStep ? (this.#found ?? this.#written) : this.listing();
  }

  /** Reads the whole firewall. The next `write` puts back any rules that are missing. */
  async read(): Promise<Listing> {
    this.#found = await readFirewall(this.clock, { family: this.family });
    return this.#found;
  }

  /** Reads the whole firewall, unless that was done since the last write. */
  async listing(): Promise<Listing> {
    return this.#found ?? this.read();
  }

  /** Returns whether anything had to change. */
  async write(purpose: Purpose): Promise<boolean> {
    const wanted = rulesFor(this.prefix, purpose);
    // The second try is for when someone has changed the firewall since it was read.
    return this.#write(wanted).catch(() => this.#write(wanted));
  }

  async #write(wanted: Ruleset): Promise<boolean> {
    // A jump can be added or removed only with a listing, which says where it stands.
    const changesHooks = HOOKS.some(
      ({ table, to }) => wanted[table].has(this.prefix + to) !== this.#written[table].has(this.prefix + to),
    );
    const found = this.#inStep && !changesHooks ? this.#found : await this.listing();
    const script = restoreScript({ prefix: this.prefix, wanted, written: this.#written, found });
    this.#found = undefined;
    this.#written = emptyRuleset();
    this.#inStep = false;
    await writeFirewall(this.clock, script, { family: this.family });
    this.#written = wanted;
    this.#inStep = true;
    return script !== "";
  }
}

import type { Clock } from "../lib/clock";
import { messageOf, quietly } from "../lib/errors";
import type { Logger } from "../lib/logger";
import { Notifier } from "../lib/notifier";
import type { DerivedState } from "../model/derived-state";
import { fullName, type Pod } from "../model/pod";
import { SetupError } from "../model/pod-setup";
import type { PodRecord, Refusal } from "../model/record";
import { traitsOf } from "../model/source-traits";
import type { Store } from "../model/store";
import type { Catalog } from "../sources/catalog";
import type { PodRecords } from "../store/pod-records";
import type { Enforcer } from "./enforcer";
import { NO_ISOLATION, type PolicyHost } from "./policy-firewall";
import { isolates, unenforcedNote } from "./selection";

const REASON = "NetworkPolicyNotEnforced";

interface NodePoliciesDeps {
  policyHost?: PolicyHost;
  catalog: Catalog;
  records: PodRecords;
  store: Pick<Store, "setting" | "putSetting">;
  clock: Clock;
  logger: Logger;
}

/** NodePolicies is what the rest of the agent knows of NetworkPolicies. It loads the enforcer when first needed. */
export class NodePolicies implements DerivedState {
  /** A pod that was held back may be able to start now, or the other way round. */
  readonly changes = new Notifier();
  #enforcer: Enforcer | undefined;
  #loading: Promise<void> | undefined;
  #mayHaveRules = false;
  #logged: string | undefined;
  #stopped = false;

  constructor(private readonly deps: NodePoliciesDeps) {}

  /** Begins to follow the policies. `attach` is called with the first, so that a node with none waits for nothing. */
  start(attach: (derived: DerivedState) => void): void {
    const { catalog, records, store, policyHost } = this.deps;
    this.#mayHaveRules = store.setting("policyRules") ?? false;
    const follow = (): void => {
      if (!this.#loading && (this.#hasPolicies || this.#mayHaveRules)) {
        attach(this);
        this.#loading = this.#load();
      } else if (!this.#enforcer && this.#mayHaveRules && policyHost?.whyUnenforced()) {
        this.#loading = this.#loading?.then(() => this.#removeRules(policyHost));
      } else this.#enforcer?.objectsChanged();
    };
    catalog.changes.listen((objects) => {
      follow();
      if (objects.some(({ kind }) => kind === "NetworkPolicy")) this.#changed();
    });
    records.changes.listen((change) => this.#enforcer?.recordChanged(change));
    follow();
    this.#changed();
  }

  stop(): void {
    this.#stopped = true;
    this.#enforcer?.stop();
  }

  /** Returns why policies cannot be enforced, or why their last change has not reached the firewall. */
  whyUnenforced(): string | undefined {
    const { policyHost } = this.deps;
    return policyHost ? (policyHost.whyUnenforced() ?? this.#enforcer?.error) : "this node has no firewall";
  }

  /** Says that the node has policies which are not in force, if so. */
  get problem(): string | undefined {
    const reason = this.#hasPolicies && this.whyUnenforced();
    const effect = "Pods that they isolate do not start, and those that run may not be protected";
    return reason ? `NetworkPolicies are not enforced: ${reason}. ${effect}` : undefined;
  }

  /** Returns why a new pod must wait: a policy isolates it, and cannot be enforced. */
  checkAdmission(pod: Pod): Refusal | undefined {
    const policy = this.#isolating(pod);
    const reason = policy && this.whyUnenforced();
    return reason ? { reason: REASON, message: unenforcedNote(policy, reason), waits: true } : undefined;
  }

  async settled(): Promise<void> {
    await this.#loading;
    await this.#enforcer?.settled();
  }

  /** A new pod takes an ended pod's address over in the rules before it starts, so there is nothing to do yet. */
  async beforeNewAddress(): Promise<void> {}

  /** Every pod waits for the rules, since it may be another's peer. An isolated one does not start unless they hold. */
  async beforeStart(record: PodRecord): Promise<void> {
    await this.settled();
    const policy = traitsOf(record).objects === "catalog" && this.#isolating(record.pod);
    if (!policy) return;
    await (this.#enforcer?.error ? this.#enforcer.sync() : this.settled());
    const reason = this.#enforcer ? this.#enforcer.whyNotInForce(record) : (this.whyUnenforced() ?? "the agent stops");
    if (reason) throw new SetupError(REASON, unenforcedNote(policy, reason));
  }

  get #hasPolicies(): boolean {
    return this.deps.catalog.all("NetworkPolicy").length > 0;
  }

  /** Returns the name of a policy that isolates the pod. */
  #isolating(pod: Pod): string | undefined {
    const policy = this.deps.catalog.all("NetworkPolicy").find((one) => isolates(one, pod));
    return policy && fullName(policy.metadata);
  }

  async #load(): Promise<void> {
    const { policyHost } = this.deps;
    if (!policyHost) return;
    if (policyHost.whyUnenforced()) return this.#removeRules(policyHost);
    const [{ Enforcer }, firewall] = await Promise.all([import("./enforcer"), policyHost.openFirewall()]);
    if (this.#stopped) return;
    const noteRules = (mayHaveRules: boolean): void => this.#noteRules(mayHaveRules);
    this.#enforcer = new Enforcer({ ...this.deps, firewall, noteRules, onErrorChange: () => this.#changed() });
    this.#enforcer.objectsChanged();
    void this.#enforcer.sync();
  }

  /** An earlier process has written rules that this one cannot keep up. They stay while there is a policy. */
  async #removeRules(policyHost: PolicyHost): Promise<void> {
    if (!this.#mayHaveRules || this.#hasPolicies) return;
    try {
      await (await policyHost.openFirewall()).apply(NO_ISOLATION);
      this.#noteRules(false);
    } catch (error) {
      this.deps.logger.warn(`cannot remove the rules of NetworkPolicies: ${messageOf(error)}`, { reason: REASON });
    }
  }

  /** The setting tells the next process to look for rules. A store that fails must not keep them from being written. */
  #noteRules(mayHaveRules: boolean): void {
    if (mayHaveRules === this.#mayHaveRules) return;
    quietly(() => {
      this.deps.store.putSetting("policyRules", mayHaveRules);
      this.#mayHaveRules = mayHaveRules;
    });
  }

  #changed(): void {
    const { problem } = this;
    if (problem && problem !== this.#logged) this.deps.logger.warn(problem, { reason: REASON });
    this.#logged = problem;
    this.changes.notify();
  }
}

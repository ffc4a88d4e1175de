import { type Cancel, type Clock, SECOND } from "../lib/clock";
import { messageOf } from "../lib/errors";
import { Passes } from "../lib/passes";
import { anyRunning, isBeforeStop, type PodRecord } from "../model/record";
import { traitsOf } from "../model/source-traits";
import { portsOf } from "../podspec/sandbox-config";
import type { Catalog } from "../sources/catalog";
import type { PodRecords, RecordChange } from "../store/pod-records";
import { NO_ISOLATION, type PolicyFirewall } from "./policy-firewall";
import { type Member, PolicyIndex } from "./policy-index";
import { PolicySet, policyObjectsIn } from "./policy-set";

/** This often, the firewall is checked for lost rules. */
const SURVEY_MS = 5 * SECOND;

export interface EnforcerDeps {
  firewall: PolicyFirewall;
  clock: Clock;
  catalog: Pick<Catalog, "all" | "contents">;
  records: Pick<PodRecords, "all">;
  /** The enforcer calls this with true before it writes any rule, and with false once it has removed the last. */
  noteRules(mayHaveRules: boolean): void;
  /** The enforcer calls this when its `error` has changed. */
  onErrorChange(): void;
}

/** The Enforcer keeps the kernel's rules in line with the NetworkPolicies and the pods' records, one pass at a time. */
export class Enforcer {
  /** This says why the last pass has failed. The rules are then as they were before it. */
  error: string | undefined;
  /** The index is absent while there is no policy. */
  #index: PolicyIndex | undefined;
  /** The keys of these two are pods' UIDs and their addresses. */
  readonly #members = new Map<string, Member>();
  readonly #holders = new Map<string, Member>();
  readonly #passes = new Passes(() => this.#pass());
  #surveyDue = true;
  #cancelTimer: Cancel | undefined;
  #stopped = false;

  constructor(private readonly deps: EnforcerDeps) {}

  /** Resolves when the rules follow all that has happened so far, or have failed to. */
  settled(): Promise<void> {
    return this.#passes.settled();
  }

  /** Call objectsChanged after any change to the catalog. It does nothing unless a policy or a Namespace has changed. */
  objectsChanged(): void {
    const objects = policyObjectsIn(this.deps.catalog);
    const isSame = this.#index ? Bun.deepEquals(objects, this.#index.policies.objects) : objects.policies.length === 0;
    if (isSame) return;
    this.#index = objects.policies.length > 0 ? new PolicyIndex(new PolicySet(objects)) : undefined;
    this.#members.clear();
    this.#holders.clear();
    for (const record of this.deps.records.all()) this.#join(record);
    this.#surveyDue = true;
    void this.sync();
  }

  recordChanged({ before, after }: RecordChange): void {
    if (!this.#index || Bun.deepEquals(networkOf(before), networkOf(after))) return;
    this.#leave(before && this.#members.get(before.pod.metadata.uid));
    if (after) this.#join(after);
    void this.sync();
  }

  /** Returns why the rules may not hold for a pod, if so. Ask once the enforcer has settled. */
  whyNotInForce({ pod }: PodRecord): string | undefined {
    const member = this.#members.get(pod.metadata.uid);
    if (this.error || member?.wiring.veth) return this.error;
    return member && !member.isLeaving ? "the pod's eth0 is no veth of this machine" : "the pod's sandbox has ended";
  }

  /** Asks for a pass. All requests that come before it begins share that one pass. */
  sync(): Promise<void> {
    return this.#passes.request();
  }

  /** Stops the enforcer, and leaves the rules as they are. */
  stop(): void {
    this.#stopped = true;
    this.#cancelTimer?.();
  }

  #join(record: PodRecord): void {
    const network = this.#index && networkOf(record);
    if (!network) return;
    const { id, pid, ip, pluginNetwork } = network;
    const wiring = pid ? this.deps.firewall.wiringOf({ id, pid }, ip) : undefined;
    // The engine takes a dead sandbox's network away. That of a CNI plugin lasts while the pod's containers do.
    if (!wiring && (!pluginNetwork || this.#holders.has(ip))) return;
    // An earlier holder of the address has ended, though its record may not say so yet.
    this.#leave(this.#holders.get(ip));
    const proxied = pluginNetwork ? [] : portsOf(record.pod);
    const member: Member = {
      pod: record.pod,
      wiring: wiring ?? { addresses: [ip] },
      isLeaving: !wiring,
      proxiedPorts: proxied.map((port) => ({ ...port, protocol: port.protocol.toUpperCase() })),
    };
    this.#members.set(record.pod.metadata.uid, member);
    this.#holders.set(ip, member);
    this.#index?.add(member);
  }

  #leave(member: Member | undefined): void {
    if (!member) return;
    this.#members.delete(member.pod.metadata.uid);
    for (const address of member.wiring.addresses) this.#holders.delete(address);
    this.#index?.remove(member);
  }

  async #pass(): Promise<void> {
    if (this.#stopped) return;
    const { firewall, clock, noteRules, onErrorChange } = this.deps;
    const [surveying, before] = [this.#surveyDue || this.error !== undefined, this.error];
    this.#surveyDue = false;
    try {
      if (surveying) await firewall.survey();
      if (this.#stopped) return;
      const index = this.#index;
      if (index) noteRules(true);
      await firewall.apply(index?.table() ?? NO_ISOLATION);
      if (!index) noteRules(false);
      this.error = undefined;
    } catch (error) {
      this.error = messageOf(error);
    }
    if (this.#stopped) return;
    if (this.error !== before) onErrorChange();
    if (!surveying) return;
    this.#cancelTimer?.();
    if (!this.#index && !this.error) return;
    this.#cancelTimer = clock.after(SURVEY_MS, () => {
      this.#surveyDue = true;
      void this.sync();
    });
  }
}

/**
 * Returns what the rules take from a record, or undefined if the pod has no place in them. A pod leaves them once its
 * containers have stopped. Its drain waits for that, so the sandbox gives its address up only afterwards.
 */
function networkOf(record: PodRecord | undefined) {
  if (!record?.sandbox?.ip || record.pod.spec.hostNetwork || traitsOf(record).objects !== "catalog") return undefined;
  const { id, pid, ip, state, pluginNetwork } = record.sandbox;
  if (!anyRunning(record) && !(isBeforeStop(record) && state === "running")) return undefined;
  return { id: id.id, pid, ip, pluginNetwork, labels: record.pod.metadata.labels };
}

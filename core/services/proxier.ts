import { hostPortsOf } from "../admission/admit";
import { type Cancel, type Clock, SECOND } from "../lib/clock";
import { messageOf } from "../lib/errors";
import { parseSubnet } from "../lib/ipv4";
import { Passes } from "../lib/passes";
import type { Service } from "../model/manifest";
import type { Pod } from "../model/pod";
import { anyRunning, type PodRecord } from "../model/record";
import type { PodNetwork } from "../model/routing-table";
import { NO_SERVICES, type ProxySettings, type ServicesState, wantsAddress } from "../model/service";
import type { PodRecords, RecordChange } from "../store/pod-records";
import { allocate, previewAllocation } from "./allocation";
import type { Dataplane, MachineNetwork } from "./dataplane";
import { awaitDelivery, awaitRequests, type Drain } from "./drain";
import type { EndpointObjects } from "./outside-endpoints";
import { Router } from "./router";
import { routedPod, servedPorts } from "./routing";

/** This often, the firewall is checked for lost rules, and the machine for ports that were taken or freed. */
const SURVEY_MS = 5 * SECOND;

export interface ProxierDeps {
  owner: string;
  settings: ProxySettings;
  dataplane: Dataplane;
  clock: Clock;
  records: Pick<PodRecords, "all" | "get">;
  catalog: EndpointObjects & { services(): Service[]; pods(): { pod: Pod }[] };
  /** The proxier starts from this stored state. */
  state: ServicesState;
  /** The proxier calls `store` before it writes the rules for a state. */
  store(state: ServicesState): void;
  /** The proxier calls `publish` once it has written the rules for a state. */
  publish(state: ServicesState): void;
}

/**
 * The Proxier keeps the kernel's rules in line with the Services and the pods' records. Each pass takes all records as
 * they are at one moment, so a new pod that has turned Ready enters the rules no later than the old pod leaves them.
 */
export class Proxier {
  #state: ServicesState;
  #machine: MachineNetwork | undefined;
  #surveyError: string | undefined;
  #surveyDue = true;
  readonly #passes = new Passes(() => this.#pass());
  #cancelTimer: Cancel | undefined;
  /** The last survey found these Services. One that has come since has no address yet. */
  #services: Service[] = [];
  #router: Router | undefined;
  /** These pods' records have changed since the router last had them. */
  readonly #changed = new Set<string>();
  #checkDue = false;
  readonly #stopping = new AbortController();

  constructor(private readonly deps: ProxierDeps) {
    this.#state = deps.state;
  }

  /** Resolves when the rules follow all that has happened so far, or have failed to. */
  settled(): Promise<void> {
    return this.#passes.settled();
  }

  isAlive(pod: PodNetwork): boolean {
    return this.deps.dataplane.isAlive(pod);
  }

  listeningPorts(pod: PodNetwork): number[] | undefined {
    return this.deps.dataplane.listeningPorts(pod);
  }

  servicesChanged(): void {
    this.#surveyDue = true;
    void this.#passes.request();
  }

  recordChanged({ before, after }: RecordChange): void {
    const [was, is] = [routedPod(before), routedPod(after)];
    if (Bun.deepEquals(was, is)) return;
    // A pod has freed its hostPorts, and a Service may be waiting for one.
    if (was && !is && hostPortsOf(was.pod).length > 0 && this.#services.length > 0) this.#surveyDue = true;
    if (this.#router) this.#changed.add((before ?? after)?.pod.metadata.uid ?? "");
    void this.#passes.request();
  }

  /** Resolves once the rules have no sandbox that has ended, whatever its record says. */
  dropEndedPods(): Promise<void> {
    this.#checkDue = true;
    return this.#passes.request();
  }

  /** Stops the proxier, and leaves the rules as they are. */
  stop(): void {
    this.#stopping.abort();
    this.#cancelTimer?.();
  }

  /**
   * Resolves when a stopping pod is out of the rules and has served its clients. While its containers run, that means their
   * requests. Once they have ended, it means the replies that are still on their way. `left` resolves when
   * nothing sends it new requests, and `morePorts` are those that it serves apart from the rules.
   */
  async drain(record: PodRecord, left: Promise<void>, morePorts: number[]): Promise<void> {
    const { clock, dataplane, records } = this.deps;
    const ofServices = servedPorts(record.pod, this.#services);
    const ports = morePorts.length > 0 ? [...morePorts, ...(ofServices ?? [])] : ofServices;
    await left;
    const network = routedPod(record)?.network;
    if (!network || !ports || this.#state.namesOnly) return;
    const drain: Drain = {
      clock,
      signal: this.#stopping.signal,
      record: () => records.get(record.pod.metadata.uid),
      connections: () => dataplane.connections(network, ports),
    };
    if (anyRunning(record)) return awaitRequests(drain);
    // The host's network outlasts the pod.
    if (!network.hostNetwork) await awaitDelivery(drain);
    dataplane.forgetClosedConnections(network);
  }

  /**
   * Returns what the Services would be given once `pods` have replaced the manifests' current pods. It changes nothing.
   */
  preview(services: Service[], pods: Pod[]): ServicesState {
    if (!this.#machine) return { ...this.#state, namesOnly: this.#surveyError };
    const { owner, settings, records } = this.deps;
    return previewAllocation(
      { owner, settings, services, pods, machine: this.#machine, before: this.#state },
      records.all(),
    );
  }

  /** Surveys the machine for a `preview`, even if there is no Service yet. */
  look(): Promise<void> {
    return this.#passes.between(async () => {
      try {
        this.#machine = await this.deps.dataplane.survey();
      } catch (error) {
        this.#surveyError = messageOf(error);
      }
    });
  }

  async #pass(): Promise<void> {
    if (this.#stopping.signal.aborted) return;
    const { store, publish } = this.deps;
    const surveying = this.#surveyDue;
    this.#surveyDue = false;
    let state = this.#state;
    try {
      if (surveying) state = await this.#survey();
      if (this.#stopping.signal.aborted) return;
      // A stored range tells the next agent that there may be rules. So it is stored before them, and cleared after
      // them.
      if (surveying && state.range) store(state);
      if (!state.namesOnly) await this.#apply(state);
      if (surveying) store(state);
    } catch (error) {
      // If rules are already in place they still work, so Services keep their addresses and only report the error.
      const works = this.#machine?.hasRules ?? (state.range !== undefined && !state.namesOnly);
      state = { ...state, [works ? "error" : "namesOnly"]: messageOf(error) };
      this.#surveyDue = true;
      store(state);
    }
    if (this.#stopping.signal.aborted) return;
    this.#state = state;
    publish(state);
    if (surveying || this.#surveyDue) this.#planSurvey();
  }

  async #survey(): Promise<ServicesState> {
    const { owner, settings, dataplane, catalog, records } = this.deps;
    const machine = await dataplane.survey();
    this.#machine = machine;
    this.#services = catalog.services().filter(wantsAddress);
    this.#router = undefined;
    if (this.#services.length === 0) return NO_SERVICES;
    const running = records.all().filter(({ sandbox }) => sandbox?.state === "running");
    const pods = [...catalog.pods(), ...running].map(({ pod }) => pod);
    return allocate({ owner, settings, services: this.#services, pods, machine, before: this.#state });
  }

  async #apply(state: ServicesState): Promise<void> {
    const { dataplane, settings } = this.deps;
    const range = parseSubnet(state.range ?? "");
    if (!range) {
      if (this.#machine?.hasRules || this.#state.range) await dataplane.clear();
      return this.#noteRules(false);
    }
    await dataplane.apply({
      range,
      nodePortAddresses: settings.nodePortAddresses.flatMap((text) => parseSubnet(text) ?? []),
      ...this.#routerFor(state).routes(),
    });
    this.#noteRules(true);
  }

  /** Returns a router that has all changes so far. */
  #routerFor(state: ServicesState): Router {
    const { catalog, records } = this.deps;
    if (this.#router?.state === state) {
      for (const uid of this.#changed) this.#router.update(uid, records.get(uid));
      if (this.#checkDue) this.#router.dropEnded();
    } else {
      this.#router = new Router(this.#services, state, catalog, (pod) => this.isAlive(pod));
      for (const record of records.all()) this.#router.update(record.pod.metadata.uid, record);
    }
    this.#changed.clear();
    this.#checkDue = false;
    return this.#router;
  }

  #noteRules(hasRules: boolean): void {
    this.#machine &&= { ...this.#machine, hasRules };
  }

  #planSurvey(): void {
    this.#cancelTimer?.();
    const { clock, catalog } = this.deps;
    const needed = this.#state.error !== undefined || catalog.services().some(wantsAddress);
    this.#cancelTimer = needed ? clock.after(SURVEY_MS, () => this.servicesChanged()) : undefined;
  }
}

import { backoffMs } from "../../lib/backoff";
import { MINUTE } from "../../lib/clock";
import type { CertificatesState, OrderState } from "../../model/certificates";
import { type Order, withDomainsJoined } from "./orders";
import type { LoggedFailure } from "./proxy-log";

/** Let's Encrypt allows a name five failures in an hour. With this first wait, the first hour has four tries. */
const FIRST_WAIT_MS = 5 * MINUTE;
const LONGEST_WAIT_MS = 24 * 60 * MINUTE;
/** An order with no result in the proxy's log or storage counts as failed after this long. */
const ORDER_TIMEOUT_MS = 15 * MINUTE;

/** A Need is a name that should have a certificate from a resolver. */
export interface Need {
  resolver: string;
  name: string;
}

export function keyOfNeed({ resolver, name }: Need): string {
  return `${resolver} ${name}`;
}

export function retryTimeOf({ failedAt = 0, failures }: OrderState): number {
  return failedAt + backoffMs(failures, FIRST_WAIT_MS, LONGEST_WAIT_MS);
}

/**
 * An OrderBook decides when a name is ordered. Traefik orders every missing name of its file again at each reload, and a
 * rollout is about seven reloads. So an order is in the file for one reload, and a name that fails backs off.
 */
export class OrderBook {
  /** The book changes `states` in place. */
  constructor(private readonly states: CertificatesState["orders"]) {}

  get isWaiting(): boolean {
    return Object.values(this.states).some(({ placedAt }) => placedAt !== undefined);
  }

  get retryTimes(): number[] {
    return Object.values(this.states).map(retryTimeOf);
  }

  stateOf(need: Need): OrderState | undefined {
    return this.states[keyOfNeed(need)];
  }

  /**
   * place returns the orders that the proxy should begin. A new proxy tries at once: it may have new credentials, and a
   * restart is how the user says that the cause is fixed.
   */
  place(needs: Need[], proxy: string, now: number): Order[] {
    const orders = needs.flatMap((need) => {
      const deadline = (this.stateOf(need)?.placedAt ?? now) + ORDER_TIMEOUT_MS;
      if (now > deadline) this.#fail(need, deadline, "the proxy's log has no result of it");
      const last = this.stateOf(need);
      const isSameProxy = last?.proxy === proxy;
      if (isSameProxy && (last.isBegun || (last.placedAt === undefined && now < retryTimeOf(last)))) return [];
      const placedAt = isSameProxy ? Math.min(last.placedAt ?? now, now) : now;
      this.states[keyOfNeed(need)] = { failures: 0, ...last, proxy, placedAt, isBegun: undefined };
      return { resolver: need.resolver, names: [need.name], placedAt };
    });
    return withDomainsJoined(orders);
  }

  noteBegun({ resolver, names, placedAt }: Order): void {
    for (const state of names.map((name) => this.stateOf({ resolver, name })))
      if (state?.placedAt !== undefined && state.placedAt <= placedAt) state.isBegun = true;
  }

  /** noteNewProcess lets the tries be made again that ended with a proxy's process. */
  noteNewProcess(proxy: string): void {
    for (const state of Object.values(this.states)) if (state.proxy === proxy) delete state.isBegun;
  }

  /** noteFailure ends the tries that a log line tells of, and returns their names. A line may be read twice. */
  noteFailure({ resolver, names, at, reason }: LoggedFailure): string[] {
    const ended = names.filter((name) => at >= (this.stateOf({ resolver, name })?.placedAt ?? Infinity));
    for (const name of ended) this.#fail({ resolver, name }, at, reason);
    return ended;
  }

  /** keepOnly forgets the names that are done with. One that is taken out and put back while it backs off still waits. */
  keepOnly(missing: Need[], held: Need[], now: number): void {
    const [isMissing, isHeld] = [new Set(missing.map(keyOfNeed)), new Set(held.map(keyOfNeed))];
    for (const [key, state] of Object.entries(this.states)) {
      const isBackingOff = !isHeld.has(key) && state.placedAt === undefined && now < retryTimeOf(state);
      if (!isMissing.has(key) && !isBackingOff) delete this.states[key];
    }
  }

  #fail(need: Need, failedAt: number, reason: string): void {
    const { proxy = "", failures = 0 } = this.stateOf(need) ?? {};
    this.states[keyOfNeed(need)] = { proxy, failures: failures + 1, failedAt, reason };
  }
}

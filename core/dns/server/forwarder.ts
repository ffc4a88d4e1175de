import { type Cancel, type Clock, SECOND } from "../../lib/clock";
import type { Client } from "./responder";
import { RCODES, rcodeOf, type Transport, withId } from "./wire";

/** If a server has not answered by then, the next one is asked too. */
const NEXT_SERVER_MS = SECOND;
/** This is a little less than the 5 s for which most clients wait. */
const GIVE_UP_MS = 4.5 * SECOND;
/** Each open query holds a socket. One client may take only half of them. */
export const MOST_OPEN = { all: 2000, ofOneClient: 1000 };

/** Exchange sends one query, and calls `done` later with the reply, or with nothing if the server cannot be reached. */
export type Exchange = (query: Buffer, server: string, transport: Transport, done: (reply?: Buffer) => void) => Cancel;

/** The Forwarder passes queries to the node's own name servers. It begins with the one that answered last. */
export class Forwarder {
  #preferred: string | undefined;
  #open = 0;
  readonly #openByClient = new Map<string, number>();

  constructor(
    private readonly servers: string[],
    private readonly exchange: Exchange,
    private readonly clock: Clock,
  ) {}

  /** Resolves with undefined if no server answers, or too many queries are open. */
  async forward(query: Buffer, { address, transport }: Client): Promise<Buffer | undefined> {
    if (this.#open >= MOST_OPEN.all || (this.#openByClient.get(address) ?? 0) >= MOST_OPEN.ofOneClient)
      return undefined;
    this.#count(address, 1);
    // A random ID and a changing source port make a reply hard to forge, whatever the client chose.
    const [id = 0] = crypto.getRandomValues(new Uint16Array(1));
    const reply = await this.#ask(withId(query, id), transport);
    this.#count(address, -1);
    return reply && withId(reply, query.readUInt16BE(0));
  }

  #count(client: string, change: number): void {
    const count = (this.#openByClient.get(client) ?? 0) + change;
    this.#open += change;
    if (count > 0) this.#openByClient.set(client, count);
    else this.#openByClient.delete(client);
  }

  #ask(query: Buffer, transport: Transport): Promise<Buffer | undefined> {
    const waiting = this.servers.toSorted((a, b) => Number(b === this.#preferred) - Number(a === this.#preferred));
    const { promise, resolve } = Promise.withResolvers<Buffer | undefined>();
    let unanswered = waiting.length;
    /** A server's own error is passed on if no other server does better. */
    let refusal: Buffer | undefined;
    let cancelNext: Cancel | undefined;
    const cancels = [this.clock.after(GIVE_UP_MS, () => finish(refusal))];
    const finish = (reply: Buffer | undefined): void => {
      cancelNext?.();
      for (const cancel of cancels) cancel();
      resolve(reply);
    };
    const askNext = (): void => {
      cancelNext?.();
      if (unanswered === 0) finish(refusal);
      const server = waiting.shift();
      if (server === undefined) return;
      cancelNext = waiting.length > 0 ? this.clock.after(NEXT_SERVER_MS, askNext) : undefined;
      const done = (reply?: Buffer): void => {
        unanswered--;
        if (reply && rcodeOf(reply) !== RCODES.failed && rcodeOf(reply) !== RCODES.refused) {
          this.#preferred = server;
          finish(reply);
        } else {
          refusal = reply ?? refusal;
          askNext();
        }
      };
      cancels.push(this.exchange(query, server, transport, done));
    };
    askNext();
    return promise;
  }
}

import { closeSync, fstatSync, openSync, readFileSync } from "node:fs";
import { type Cancel, systemClock } from "../../lib/clock";
import { Failure, messageOf } from "../../lib/errors";
import { Authority } from "./authority";
import { Forwarder } from "./forwarder";
import { type Handler, type ListenAddress, listenTcp, listenUdp } from "./listeners";
import { respond } from "./responder";
import { socketExchange } from "./upstream-sockets";

export interface NameServerOptions {
  zonePath: string;
  listen: ListenAddress;
  upstream: { servers: string[]; port: number };
  /** These are the subnets of the server's own pod. */
  ownSubnets: string[];
  warn(message: string): void;
}

/** startNameServer serves the zone file, and follows it when it is replaced. It resolves once both ports are open. */
export async function startNameServer(options: NameServerOptions): Promise<Cancel> {
  const { listen, upstream } = options;
  using cleanUp = new DisposableStack();
  const zone = cleanUp.use(new FollowedZone(options));
  const forwarder = new Forwarder(upstream.servers, socketExchange(upstream.port), systemClock);
  const forward = forwarder.forward.bind(forwarder);
  const handler: Handler = {
    serves: (address) => zone.latest().serves(address),
    respond: (message, client) => respond(message, client, zone.latest(), forward),
  };
  cleanUp.defer(await listenUdp(listen, handler));
  // TCP comes last, because the pod's probe takes an open TCP port to mean that the server is ready.
  cleanUp.defer(listenTcp(listen, handler));
  const running = cleanUp.move();
  return () => running.dispose();
}

/**
 * A FollowedZone keeps the zone file open, and checks before each reply whether another has taken its name. So no reply
 * is older than the file, and whoever writes it need not wait for the server.
 */
class FollowedZone {
  #descriptor: number | undefined;
  #authority: Authority;
  #problem: string | undefined;

  constructor(private readonly options: Pick<NameServerOptions, "zonePath" | "ownSubnets" | "warn">) {
    this.#authority = this.#read();
  }

  latest(): Authority {
    if (this.#descriptor !== undefined && fstatSync(this.#descriptor).nlink > 0) return this.#authority;
    try {
      this.#authority = this.#read();
      this.#problem = undefined;
    } catch (error) {
      if (messageOf(error) !== this.#problem) this.options.warn(`${messageOf(error)}. The last good one is served`);
      this.#problem = messageOf(error);
    }
    return this.#authority;
  }

  #read(): Authority {
    const { zonePath, ownSubnets } = this.options;
    this[Symbol.dispose]();
    try {
      this.#descriptor = openSync(zonePath, "r");
      return new Authority(JSON.parse(readFileSync(this.#descriptor, "utf8")), ownSubnets);
    } catch (error) {
      throw new Failure("failed", `cannot read the zone in ${zonePath}: ${messageOf(error)}`);
    }
  }

  [Symbol.dispose](): void {
    if (this.#descriptor !== undefined) closeSync(this.#descriptor);
    this.#descriptor = undefined;
  }
}

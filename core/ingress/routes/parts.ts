import { digest } from "../../lib/digest";
import type { Backend } from "../plan";
import { checkReadable } from "./problem";

/** NO_ANSWER is the key of a service with no servers, for which Traefik answers 503. */
export const NO_ANSWER = "no-answer";

const GUARDS = ["basicAuth", "digestAuth", "forwardAuth", "ipAllowList"];

/** keyFor returns a name that is valid in Traefik's file. It stays the same while the label and the identity do. */
export function keyFor(label: string[], identity: unknown): string {
  const readable = label.join("-").toLowerCase().replaceAll(".", "-").slice(0, 100);
  return `${readable}-${digest(JSON.stringify([label, identity])).slice(0, 10)}`;
}

/** Parts collects what one route needs in Traefik's file. If the route is closed, none of it is written. */
export class Parts {
  readonly middlewares: Record<string, object> = {};
  readonly services: Record<string, object> = {};
  readonly serversTransports: Record<string, object> = {};
  readonly backends: Record<string, Backend> = {};

  /** The route authenticates its clients, or has a list of those that it allows. */
  get hasGuard(): boolean {
    return Object.values(this.middlewares).some((middleware) => GUARDS.some((type) => type in middleware));
  }

  include(other: Parts): void {
    Object.assign(this.middlewares, other.middlewares);
    Object.assign(this.services, other.services);
    Object.assign(this.serversTransports, other.serversTransports);
    Object.assign(this.backends, other.backends);
  }

  /** Give an `identity` if the settings hold a Secret's values, so that the key does not depend on those. */
  middleware(type: string, settings: object, identity: unknown = settings): string {
    return add(this.middlewares, keyFor([type], identity), { [type]: settings });
  }

  service(label: string[], service: object): string {
    return add(this.services, keyFor(label, service), service);
  }

  transport(transport: object, identity: unknown = transport): string {
    return add(this.serversTransports, keyFor(["transport"], identity), transport);
  }

  backend(backend: Backend): string {
    const { namespace, name } = backend.service;
    return add(this.backends, keyFor(["service", namespace, name, String(backend.port)], backend), backend);
  }
}

function add<Value>(section: Record<string, Value>, key: string, value: Value): string {
  checkReadable(value);
  section[key] = value;
  return key;
}

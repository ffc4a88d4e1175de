import type { ObjectRef } from "../../model/manifest";
import type { FrontDoorSettings } from "../../model/route";
import type { TolerantObject } from "../../model/route-objects";
import type { RouteObjects, TlsRequest } from "../plan";
import { EVERY_PATH, type HostMatch, type Match, type PathMatch, pathsAround, ruleOf } from "./match";
import type { Parts } from "./parts";
import { checkReadable, closeRoute, problemOf } from "./problem";

export type EntryPoint = "web" | "websecure";
export const BOTH_ENTRY_POINTS: readonly EntryPoint[] = ["web", "websecure"];

/** RouteContext is what the translation of one object reads, and where it reports. */
export interface RouteContext {
  objects: RouteObjects;
  settings: FrontDoorSettings;
  owner: ObjectRef;
  note(message: string): void;
  /** The request is the owner's own, unless it names another. */
  requestTls(request: Omit<TlsRequest, "owner"> & Partial<Pick<TlsRequest, "owner">>): void;
  /** It tells whether some route has this host. Call it only from `build`, when all routes have been drafted. */
  isOwnHost(host: string): boolean;
}

/** A Handler is what a route does with its requests. Its texts are keys that `Parts` gave out. */
export interface Handler {
  service: string;
  middlewares: string[];
  /** This middleware comes before the others, on plain HTTP only. */
  redirectToHttps?: string;
  /** A request for which a condition holds passes the first such middleware as well, before or after the others. */
  exceptions?: { condition: string; middleware: string; position: "first" | "last" }[];
}

/** A Draft is one host and path of an object, before it is known whether another route has them. */
export interface Draft {
  match: Match;
  entryPoints: readonly EntryPoint[];
  secure: boolean;
  /** Among routes with the same host and path, these numbers decide. The first that differs counts, and higher wins. */
  precedence?: number[];
  /** This is the priority that Traefik's own Kubernetes provider would give the route. */
  priority?: number;
  /** The route comes before every route of its app with a lower `priority`, whatever their hosts and paths. */
  insistsOnPriority?: boolean | "unless guarded";
  /** The route gives way, with no conflict, to any other that has its host and path. */
  isFallback?: boolean;
  /** This says why the route is kept off the public ports. */
  notServed?: string;
  /** It throws a RouteProblem if the route must answer 503. */
  build(parts: Parts): Handler;
}

/** A Matching is the part of a draft that follows from reading its match. */
export type Matching = Pick<Draft, "match"> & Partial<Pick<Draft, "build" | "notServed">>;

/**
 * matching reads a draft's match, and is spread over the rest of the draft. If the path or a condition is unusable, the
 * draft closes all that it could have meant. If the host is, no request could have matched, and it is not served.
 */
export function matching(
  written: { host: string | undefined; path: string },
  read: { host(): HostMatch; path(): PathMatch; conditions?(): string[] },
): Matching {
  let host: HostMatch | undefined;
  let path: PathMatch | undefined;
  try {
    host = read.host();
    const readPath = read.path();
    checkReadable(readPath.rule);
    path = readPath;
    const match = { host, path, conditions: read.conditions?.() ?? [] };
    checkReadable(ruleOf(match));
    return { match };
  } catch (error) {
    const problem = problemOf(error);
    if (host) {
      return {
        match: { host, path: path ?? pathsAround(written.path), conditions: [] },
        build: () => closeRoute(problem),
      };
    }
    const match = { host: { name: written.host }, path: { ...EVERY_PATH, written: written.path }, conditions: [] };
    return { match, notServed: problem };
  }
}

/**
 * checkKnownFields closes a route whose object has an unknown field, which may be a misspelt guard. If `rule` is given,
 * as in `spec.rules[2]`, the fields of the object's other rules do not count.
 */
export function checkKnownFields({ kind, metadata, unknownFields }: TolerantObject<string, unknown>, rule = ""): void {
  const rules = rule.replace(/\d+\]$/, "");
  const field = unknownFields?.find((path) => path.startsWith(rule) || !path.startsWith(rules));
  if (field)
    closeRoute(`${field} of the ${kind} ${metadata.name} is unknown, and may be a guard. Correct or remove it`);
}

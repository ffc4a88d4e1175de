import type { Draft, EntryPoint, Handler } from "./draft";
import type { OwnedDraft } from "./drafts";
import { coversHost, hostRank, ruleOf } from "./match";
import { keyFor, NO_ANSWER } from "./parts";

/** A ServedRoute is a draft that has its host and path. It answers 503 if it has no handler. */
export interface ServedRoute extends OwnedDraft {
  handler: Handler | undefined;
  isGuarded: boolean;
  /** `routersOf` adds the keys of the route's routers. */
  routers: string[];
}

/** A Placement is one rule that leads to a route. Of two that match a request, the one with the higher rank gets it. */
interface Placement {
  route: ServedRoute;
  rule: string;
  rank: number[];
}

const PATH_RANKS = { exact: 2, regexp: 1, prefix: 0, "text-prefix": 0 };
const PRECEDENCE_LENGTH = 3;

/** rankOf puts the host first and the path second, so that no priority or condition can take what another app has. */
function rankOf({ draft, handler }: ServedRoute): number[] {
  const {
    match: { host, path },
    precedence = [],
    priority = 0,
  } = draft;
  const padded = Array.from({ length: PRECEDENCE_LENGTH }, (_, index) => precedence[index] ?? 0);
  return [hostRank(host.name), path.literal.length, PATH_RANKS[path.type], ...padded, priority, Number(!handler)];
}

function compareRanks(a: number[], b: number[]): number {
  const at = a.findIndex((number, index) => number !== b[index]);
  return at < 0 || at >= b.length ? a.length - b.length : (a[at] ?? 0) - (b[at] ?? 0);
}

function mayOverlap({ match: a }: Draft, { match: b }: Draft): boolean {
  if (!coversHost(a.host.name, b.host.name)) return false;
  const [first, second] = [a.path.literal.toLowerCase(), b.path.literal.toLowerCase()];
  return first.startsWith(second) || second.startsWith(first);
}

/**
 * overrides apply priorities within each app. Say that `PathPrefix(/admin)` has priority 100 and `Host(a)` has 10. The
 * second ranks higher by its host, so the first gets one more rule, `PathPrefix(/admin) && Host(a)`, just above it.
 */
function overrides(placements: Placement[]): Placement[] {
  return [...Map.groupBy(placements, ({ route }) => route.app).values()].flatMap((ofApp) => {
    const byHost = Map.groupBy(ofApp, ({ route }) => route.draft.match.host.name);
    return ofApp.flatMap((urgent) => {
      const { draft } = urgent.route;
      const {
        priority = 0,
        insistsOnPriority,
        match: { host },
      } = draft;
      if (!insistsOnPriority) return [];
      const rivals = host.name === undefined || host.name.startsWith("*") ? ofApp : (byHost.get(host.name) ?? []);
      // A route of the Gateway API has no priority, and gives way only to a guard.
      const unranked = urgent.route.isGuarded ? 0 : priority;
      return rivals
        .filter(({ route }) => (route.draft.priority ?? unranked) < priority && mayOverlap(draft, route.draft))
        .filter(({ route }) => insistsOnPriority === true || !route.isGuarded)
        .filter(({ rank }) => compareRanks(rank, urgent.rank) > 0)
        .map(({ rule, rank }) => ({
          route: urgent.route,
          rule: `${urgent.rule} && ${rule}`,
          rank: [...rank, priority],
        }));
    });
  });
}

/** variantsOf returns the rules and middlewares of a route on one entry point, from the first to be tried to the last. */
function variantsOf(handler: Handler, rule: string, entryPoint: EntryPoint): { rule: string; middlewares: string[] }[] {
  const redirects = entryPoint === "web" && handler.redirectToHttps ? [handler.redirectToHttps] : [];
  const middlewares = [...redirects, ...handler.middlewares];
  const exceptions = (handler.exceptions ?? []).map(({ condition, middleware, position }) => ({
    rule: `${rule} && ${condition}`,
    middlewares: position === "first" ? [middleware, ...middlewares] : [...middlewares, middleware],
  }));
  return [...exceptions, { rule, middlewares }];
}

/**
 * routersOf returns Traefik's routers, each with a priority of its own. Traefik drops a router whose middleware or
 * service it cannot build, and its requests go to the next one. So such a router has a twin below it that answers 503.
 */
export function routersOf(routes: ServedRoute[], isPlainService: (key: string) => boolean): Record<string, object> {
  const own = routes.map((route) => ({ route, rule: ruleOf(route.draft.match, route.isGuarded), rank: rankOf(route) }));
  const placements = [...own, ...overrides(own)].sort((a, b) => compareRanks(b.rank, a.rank));
  const routers: [key: string, router: object][] = [];
  const taken = new Set<string>();
  for (const { route, rule } of placements) {
    const { draft, owner, handler = { service: NO_ANSWER, middlewares: [] } } = route;
    const name = keyFor([owner.kind, owner.namespace, owner.name], rule);
    for (const entryPoint of draft.entryPoints) {
      const common = { entryPoints: [entryPoint], ...(entryPoint === "websecure" && { tls: {} }) };
      let key = `${name}-${entryPoint}`;
      for (let count = 2; taken.has(key); count++) key = `${name}-${entryPoint}-again${count}`;
      taken.add(key);
      const variants = variantsOf(handler, rule, entryPoint);
      const needsTwin = !isPlainService(handler.service) || variants.some(({ middlewares }) => middlewares.length > 0);
      for (const [index, { rule, middlewares }] of variants.entries()) {
        const variantKey = index === variants.length - 1 ? key : `${key}-${index}`;
        route.routers.push(variantKey);
        routers.push([
          variantKey,
          { ...common, rule, service: handler.service, ...(middlewares.length > 0 && { middlewares }) },
        ]);
        if (needsTwin) routers.push([`${variantKey}-twin`, { ...common, rule, service: NO_ANSWER }]);
      }
    }
  }
  return Object.fromEntries(
    routers.map(([key, router], index) => [key, { ...router, priority: routers.length - index }]),
  );
}

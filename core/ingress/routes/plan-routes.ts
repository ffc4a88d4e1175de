import { printable } from "../../lib/text";
import type { FrontDoorSettings } from "../../model/route";
import { describeObject, keyOf } from "../../sources/entry";
import type { PlannedRoute, RouteObjects, RoutePlan } from "../plan";
import { byClaim, claimOf, takenBy } from "./claims";
import { type Drafts, draftAll, type OwnedDraft } from "./drafts";
import { isEmpty } from "./fields";
import { ruleOf } from "./match";
import { NO_ANSWER, Parts } from "./parts";
import { problemOf } from "./problem";
import { routersOf, type ServedRoute } from "./routers";

/** An Outcome is what becomes of a draft. It has no `served` if the route is kept off the public ports. */
interface Outcome extends OwnedDraft {
  served?: ServedRoute;
  parts?: Parts;
  problem?: string;
}

function serve(route: OwnedDraft): Outcome {
  const parts = new Parts();
  try {
    const handler = route.draft.build(parts);
    return { ...route, parts, served: { ...route, handler, isGuarded: parts.hasGuard, routers: [] } };
  } catch (error) {
    return {
      ...route,
      problem: problemOf(error),
      served: { ...route, handler: undefined, isGuarded: true, routers: [] },
    };
  }
}

/** sameAs finds an earlier route for the very same requests. */
function sameAs(route: OwnedDraft, rivals: OwnedDraft[]): OwnedDraft | undefined {
  const { match, entryPoints } = route.draft;
  return rivals
    .slice(0, rivals.indexOf(route))
    .find(
      ({ draft }) =>
        draft.entryPoints.some((one) => entryPoints.includes(one)) && ruleOf(draft.match) === ruleOf(match),
    );
}

function outcomesOf({ drafts, notes }: Drafts): Outcome[] {
  const claims = byClaim(drafts);
  return drafts.flatMap((route): Outcome | [] => {
    const { draft, owner, app } = route;
    if (draft.notServed) return draft.isFallback ? [] : { ...route, problem: draft.notServed };
    const rivals = claims.get(claimOf(route)) ?? [];
    const [holder = route] = rivals;
    if (holder.app !== app) return draft.isFallback ? [] : { ...route, problem: takenBy(holder) };
    const same = sameAs(route, rivals);
    if (same && draft.isFallback) return [];
    if (same && same.owner !== owner && same.draft.priority === draft.priority) {
      const message = `the ${describeObject(same.owner)} has ${printable(claimOf(route))} too, and only one of them gets its requests`;
      notes.set(`${keyOf(owner)} ${message}`, { owner, message });
    }
    return serve(route);
  });
}

/** plannedRoutes joins the drafts of an object that differ only in their conditions, such as a method or a header. */
function plannedRoutes(outcomes: Outcome[]): PlannedRoute[] {
  const routes = new Map<string, PlannedRoute>();
  for (const { draft, owner, app, served, parts, problem } of outcomes) {
    const [host, path] = [draft.match.host.name, draft.match.path.written];
    const key = JSON.stringify([keyOf(owner), host, path, problem]);
    const known = routes.get(key);
    const routers = [...(known?.routers ?? []), ...(served?.routers ?? [])];
    const backends = [...new Set([...(known?.backends ?? []), ...Object.keys(parts?.backends ?? {})])];
    routes.set(key, { owner, app, host, path, secure: draft.secure, routers, backends, problem });
  }
  return [...routes.values()];
}

/** planRoutes translates all routes into Traefik's terms. It never throws: a route that is wrong gets a `problem`. */
export function planRoutes(objects: RouteObjects, settings: FrontDoorSettings): RoutePlan {
  const drafts = draftAll(objects, settings);
  const outcomes = outcomesOf(drafts);
  const all = new Parts();
  for (const { parts } of outcomes) if (parts) all.include(parts);
  const { backends, middlewares, serversTransports } = all;
  const routers = routersOf(
    outcomes.flatMap(({ served }) => served ?? []),
    (service) => service === NO_ANSWER || service in backends,
  );
  const services = { ...all.services, [NO_ANSWER]: { loadBalancer: { passHostHeader: true } } };
  // Traefik refuses a file with an empty section.
  const sections = Object.entries({ routers, middlewares, services, serversTransports }).filter(
    ([, one]) => !isEmpty(one),
  );
  return {
    routes: plannedRoutes(outcomes),
    config: isEmpty(routers) ? {} : { http: Object.fromEntries(sections) },
    backends,
    tls: [...drafts.tls.values()],
    notes: [...drafts.notes.values()],
  };
}

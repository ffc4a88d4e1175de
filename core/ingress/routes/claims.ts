import { printable } from "../../lib/text";
import type { FrontDoorSettings, RouteConflict } from "../../model/route";
import { describeObject } from "../../sources/entry";
import type { RouteObjects } from "../plan";
import { draftAll, type OwnedDraft } from "./drafts";

/**
 * claimOf returns the host and path that a route claims. Routes of different apps may not have the same claim, whatever
 * their path types, conditions and priorities. A regular expression claims the text that it begins with.
 */
export function claimOf({ draft: { match } }: OwnedDraft): string {
  return `${match.host.name ?? "*"}${match.path.literal.toLowerCase().replace(/\/$/, "") || "/"}`;
}

/** byClaim groups the routes that are for the public ports. The first of each group is of the app that has the claim. */
export function byClaim(drafts: OwnedDraft[]): Map<string, OwnedDraft[]> {
  const served = drafts.filter(({ draft }) => !draft.notServed);
  const ranked = served.sort((a, b) => Number(a.draft.isFallback ?? false) - Number(b.draft.isFallback ?? false));
  return Map.groupBy(ranked, claimOf);
}

export function takenBy(holder: OwnedDraft): string {
  const place = `${printable(claimOf(holder))} belongs to the app ${holder.app}, whose ${describeObject(holder.owner)} has it`;
  return `${place}. Use another host or path, or first remove that route`;
}

function takenInOtherNamespace(holder: OwnedDraft): string {
  const place = `${printable(claimOf(holder))} belongs to ${describeObject(holder.owner)}, which is the same app in another namespace`;
  const cause = `The likely cause is a missing or wrong -n: to update that copy, use -n ${holder.owner.namespace}`;
  return `${place}. ${cause}. A second copy needs another host or path`;
}

/** Within one app, a route for HTTP may be in another namespace than the one for HTTPS, as a Gateway's redirect often is. */
function competesAcrossNamespaces(a: OwnedDraft, b: OwnedDraft): boolean {
  return (
    a.owner.namespace !== b.owner.namespace && a.draft.entryPoints.some((one) => b.draft.entryPoints.includes(one))
  );
}

/**
 * routeConflicts returns the routes that a change would give a claim of another app, or of their own app in another
 * namespace. Such a change is refused before it is stored. That is why an app keeps its hosts after a restart, though
 * nothing records who came first.
 */
export function routeConflicts(
  before: RouteObjects,
  after: RouteObjects,
  settings: FrontDoorSettings,
): RouteConflict[] {
  const claimsIn = (objects: RouteObjects): Map<string, OwnedDraft[]> =>
    byClaim(draftAll(objects, settings).drafts.filter(({ draft }) => !draft.isFallback));
  const contested = [...claimsIn(after)].filter(([, routes]) => routes.length > 1);
  const earlier = contested.length > 0 ? claimsIn(before) : undefined;
  return contested.flatMap(([claim, routes]) => {
    const had = earlier?.get(claim) ?? [];
    return [...conflictsOfApps(routes, had), ...conflictsOfNamespaces(routes, had)];
  });
}

/** `routes` have one claim after the change, and `had` had it before. */
function conflictsOfApps(routes: OwnedDraft[], had: OwnedDraft[]): RouteConflict[] {
  const hadIt = ({ app }: OwnedDraft): boolean => had.some((one) => one.app === app);
  const holder = routes.find(hadIt) ?? routes[0];
  const newcomers = routes.filter((route) => route.app !== holder?.app && !hadIt(route));
  return holder ? newcomers.map(({ owner }) => ({ owner, message: takenBy(holder) })) : [];
}

function conflictsOfNamespaces(routes: OwnedDraft[], had: OwnedDraft[]): RouteConflict[] {
  const hadIt = ({ owner }: OwnedDraft): boolean => had.some((one) => one.owner.namespace === owner.namespace);
  return routes
    .filter((route) => !hadIt(route))
    .flatMap((route) => {
      const holder = routes.find((one) => one.app === route.app && hadIt(one) && competesAcrossNamespaces(one, route));
      return holder ? { owner: route.owner, message: takenInOtherNamespace(holder) } : [];
    });
}

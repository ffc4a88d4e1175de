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

/**
 * routeConflicts returns the routes that a change would give a claim of another app. Such a change is refused before it
 * is stored. That is why an app keeps its hosts after a restart, though nothing records who came first.
 */
export function routeConflicts(
  before: RouteObjects,
  after: RouteObjects,
  settings: FrontDoorSettings,
): RouteConflict[] {
  const claimsIn = (objects: RouteObjects): Map<string, OwnedDraft[]> =>
    byClaim(draftAll(objects, settings).drafts.filter(({ draft }) => !draft.isFallback));
  const contested = [...claimsIn(after)].filter(([, routes]) => routes.some(({ app }) => app !== routes[0]?.app));
  const earlier = contested.length > 0 ? claimsIn(before) : undefined;
  return contested.flatMap(([claim, routes]) => {
    const hadIt = ({ app }: OwnedDraft): boolean => !!earlier?.get(claim)?.some((one) => one.app === app);
    const holder = routes.find(hadIt) ?? routes[0];
    const newcomers = routes.filter((route) => route.app !== holder?.app && !hadIt(route));
    return holder ? newcomers.map(({ owner }) => ({ owner, message: takenBy(holder) })) : [];
  });
}

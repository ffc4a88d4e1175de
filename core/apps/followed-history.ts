import type { App, AppUpdate } from "../model/app";
import type { Catalog } from "../sources/catalog";
import { type DataFacts, entriesOfApp, forgetApp, keptClaimsAfter, withRevision } from "./revisions";

/**
 * followedReleaseUpdate returns what to store of a followed Helm release after its files have changed. Git is its history,
 * but git does not have its generated passwords. So a revision is made when a Secret goes, and stays while the data does.
 */
export function followedReleaseUpdate(facts: DataFacts, after: Catalog, app: App, now: number): AppUpdate {
  const kept = { ...app, keptClaims: keptClaimsAfter(facts, after, app) };
  if (entriesOfApp(after, app.name).length === 0 && !kept.keptClaims) return forgetApp(app);
  const before = entriesOfApp(facts.catalog, app.name);
  const gone = before.find(({ key, object }) => object.kind === "Secret" && !after.entries.has(key));
  if (!gone) return { name: app.name, app: kept, revisions: [] };
  return withRevision(
    kept,
    { at: now, cause: `as it was before secret/${gone.declaration.name} left its files` },
    before,
  );
}

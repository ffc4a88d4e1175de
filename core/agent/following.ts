import { FollowedApps } from "../apps/followed-apps";
import { appFacts } from "../control/app-facts";
import type { NodeObjects } from "../control/node-objects";
import { conflictsOfRoutes } from "../ingress/part";
import { Notifier } from "../lib/notifier";
import { locationOf, NOTHING_FOLLOWED, Sources } from "../sources/sources";
import type { AgentOptions } from "./options";

/** createFollowing connects the followed files and URLs to the catalog. `start` begins to read them. */
export function createFollowing(options: AgentOptions, objects: NodeObjects) {
  const { followed = NOTHING_FOLLOWED, setup, loops, clock } = options;
  const followedApps = new FollowedApps(
    appFacts(objects, setup.claims),
    clock,
    (source) => locationOf(followed, source),
    (after) => conflictsOfRoutes(objects.catalog, after, options.frontDoor),
  );
  const sources = new Sources(followed, { ...options, catalog: objects.catalog, target: followedApps });

  function start(signal: AbortSignal): void {
    sources.start();
    const progress = new Notifier();
    for (const cause of [objects.records.changes, objects.workloads.activity]) cause.listen(() => progress.notify());
    loops.keep("runs the hooks of followed releases", signal, async () => {
      for await (const _ of progress.ticks(signal)) followedApps.advance();
    });
    loops.keep("applies followed files whose routes have become free", signal, async () => {
      for await (const _ of objects.catalog.changes.ticks(signal)) followedApps.retryRoutes();
    });
  }
  return { sources, followedApps, start };
}

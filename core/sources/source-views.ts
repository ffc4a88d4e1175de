import { isSystem, type Source } from "../model/manifest";
import type { SourceView } from "../model/view";
import type { Catalog } from "./catalog";

/** Lists each followed location, then each other place that pods came from, with its number of pods. */
export function sourceViews(
  catalog: Catalog,
  following: { location: string; error?: string }[] = [],
  locationOf: (source: Source) => string | undefined = () => undefined,
): SourceView[] {
  const views = new Map<string, SourceView>(
    following.map(({ location, error }) => [
      location,
      { location, error, state: error ? "failing" : "following", pods: 0 },
    ]),
  );
  for (const { template, pods, source } of catalog.entries.values()) {
    if (!template || isSystem({ source })) continue;
    const synced = source.kind === "sync";
    const location = locationOf(source) ?? (synced ? `sync of ${source.origin}` : source.origin);
    views.getOrInsert(location, { location, state: synced ? "synced" : "idle", pods: 0 }).pods += pods.length;
  }
  return [...views.values()];
}

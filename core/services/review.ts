import { Failure } from "../lib/errors";
import { isSystem, type Service } from "../model/manifest";
import { fullName, type Pod } from "../model/pod";
import { namesOnlyNote, type ServicesState, wantsAddress } from "../model/service";
import type { SyncRequest } from "../model/sync";
import type { Catalog } from "../sources/catalog";
import { declarationsIn } from "../sources/entry";

/**
 * A ServicesReview checks the catalog that a sync would leave, and returns notes. It throws if a Service cannot have
 * what it newly asks for.
 */
export type ServicesReview = (after: Catalog) => string[];

/** Returns the Services of a request that want an address. */
export function servicesNamedIn({ files, mode }: SyncRequest): Service[] {
  return declarationsIn(mode === "delete" ? [] : files).flatMap(({ object }) =>
    object?.kind === "Service" && wantsAddress(object) ? object : [],
  );
}

/** Tells whether a request names an object for which a system part may open ports. */
export function needsSystemParts({ files, mode }: SyncRequest, catalog: Catalog): boolean {
  const objects = declarationsIn(mode === "delete" ? [] : files).flatMap(({ object }) => object ?? []);
  return catalog.systemParts.some((part) => objects.some((object) => part.serves(object, catalog)));
}

export function reviewOf(
  request: SyncRequest,
  before: ServicesState,
  preview: (services: Service[], pods: Pod[]) => ServicesState,
): ServicesReview {
  return (after) => {
    const planned = preview(
      after.services(),
      after.pods().map(({ pod }) => pod),
    );
    if (planned.namesOnly) return [namesOnlyNote(planned.namesOnly)];
    const system = [...after.entries.values()].filter((entry) => isSystem(entry) && entry.object.kind === "Service");
    const named = [...servicesNamedIn(request), ...system.map(({ object }) => object)];
    const names = named.map(({ metadata }) => fullName(metadata));
    const problems = new Set(problemsOf(planned, names));
    // A problem that a Service already had must not keep the rest of its manifest from being edited.
    const fresh = problems.difference(new Set(problemsOf(before, names)));
    if (fresh.size > 0) throw new Failure("failed", [...fresh].join("\n"));
    return [...problems, ...notesOf(planned, names), ...(planned.error ? [planned.error] : [])];
  };
}

export function notesOf({ allocations }: ServicesState, names = Object.keys(allocations)): string[] {
  return names.flatMap((name) => (allocations[name]?.notes ?? []).map((note) => `Service ${name}: ${note}`));
}

export function problemsOf({ allocations }: ServicesState, names = Object.keys(allocations)): string[] {
  return names.flatMap((name) => (allocations[name]?.problems ?? []).map((problem) => `Service ${name}: ${problem}`));
}

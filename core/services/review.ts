import { Failure } from "../lib/errors";
import type { NodeObject, Service } from "../model/manifest";
import { fullName, type Pod } from "../model/pod";
import { namesOnlyNote, type ServicesState, wantsAddress } from "../model/service";
import type { SyncRequest } from "../model/sync";
import type { Contents } from "../sources/precedence";

/**
 * A ServicesReview checks the manifests that a sync would leave, and returns notes. It throws if a Service cannot have
 * what it newly asks for.
 */
export type ServicesReview = (after: Contents[]) => string[];

function objectsIn(manifests: Pick<Contents, "declarations">[]): NodeObject[] {
  return manifests.flatMap(({ declarations }) => declarations.flatMap(({ objects }) => objects));
}

/** Returns the Services in a sync that want an address. */
export function servicesNamedIn({ files, mode }: SyncRequest): Service[] {
  return objectsIn(mode === "delete" ? [] : files)
    .filter((object) => object.kind === "Service")
    .filter(wantsAddress);
}

export function reviewOf(
  named: Service[],
  before: ServicesState,
  preview: (services: Service[], pods: Pod[]) => ServicesState,
): ServicesReview {
  return (after) => {
    const objects = objectsIn(after);
    const services = [...objects.filter((object) => object.kind === "Service"), ...named];
    const byName = new Map(services.map((service) => [fullName(service.metadata), service]));
    const planned = preview(
      [...byName.values()],
      objects.filter((object) => object.kind === "Pod"),
    );
    if (planned.namesOnly) return [namesOnlyNote(planned.namesOnly)];
    const names = named.map(({ metadata }) => fullName(metadata));
    const problems = new Set(problemsOf(planned, names));
    // A problem that a Service already had must not keep the rest of its manifest from being edited.
    const fresh = problems.difference(new Set(problemsOf(before, names)));
    if (fresh.size > 0) throw new Failure("failed", [...fresh].join("\n"));
    return [...problems, ...(planned.error ? [planned.error] : [])];
  };
}

export function problemsOf({ allocations }: ServicesState, names = Object.keys(allocations)): string[] {
  return names.flatMap((name) => (allocations[name]?.problems ?? []).map((problem) => `Service ${name}: ${problem}`));
}

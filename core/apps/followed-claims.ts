import { templatePodOf } from "../manifests/workload-pods";
import type { Declaration, Diagnostic } from "../model/manifest";
import { fullName } from "../model/pod";
import { isWorkload } from "../model/workload";
import { claimsOf } from "../podspec/references";
import { type Catalog, claimsIn } from "../sources/catalog";
import { type Contents, declarationsIn, describeObject, type Entry, keyOf } from "../sources/entry";

/**
 * claimConflicts finds the followed files that would share a claim with a synced app, by declaring a claim of the same name.
 * Files that also declare the claim's users are a handover, and no conflict. Nor is what a file has had in force already.
 */
export function claimConflicts(catalog: Catalog, files: Contents[]): [Contents, Diagnostic][] {
  const followed = new Set(declarationsIn(files).map(keyOf));
  const syncedUser = (claim: string, app: string | undefined): Entry | undefined => {
    const { source, declaration } = catalog.claims.get(claim)?.entry ?? {};
    if (source?.kind !== "sync" || !declaration?.app || declaration.app === app) return undefined;
    return [...catalog.entries.values()].find(
      (entry) =>
        entry.declaration.app === declaration.app &&
        !followed.has(entry.key) &&
        entry.object.kind !== "Job" &&
        mountedBy(entry.declaration).includes(claim),
    );
  };
  const taken = declarationsIn(files).flatMap((one) =>
    declaredBy(one).flatMap((claim) => {
      const user = syncedUser(claim, one.app);
      return user ? { claim, user, app: one.app } : [];
    }),
  );
  return taken.flatMap(({ claim, user, app }) =>
    files.flatMap((file): [Contents, Diagnostic][] => {
      const hasClaim = (one: Declaration): boolean => [...declaredBy(one), ...mountedBy(one)].includes(claim);
      const found = file.declarations.find((one) => one.app === app && hasClaim(one));
      if (!found || catalog.contentsOf(file.source)?.declarations.some(hasClaim)) return [];
      const owner = `belongs to the app ${user.declaration.app}, whose ${describeObject(user.declaration)} uses it`;
      const wayOut = "Give this one another name or namespace. To share it, remove the claim from the followed files";
      return [
        [file, { origin: file.source.origin, line: found.line, message: `the claim ${claim} ${owner}. ${wayOut}` }],
      ];
    }),
  );
}

function declaredBy({ object }: Declaration): string[] {
  return (object ? claimsIn(object) : []).map(({ metadata }) => fullName(metadata));
}

function mountedBy({ object, namespace }: Declaration): string[] {
  const pod = object && isWorkload(object) ? templatePodOf(object) : object;
  return (pod?.kind === "Pod" ? claimsOf(pod) : []).map((name) => fullName({ namespace, name }));
}

import { podOrTemplateOf } from "../manifests/workload-pods";
import { type Declaration, type Diagnostic, whereIs } from "../model/manifest";
import { fullName } from "../model/pod";
import { claimsOf } from "../podspec/references";
import { type Catalog, claimsIn } from "../sources/catalog";
import { type Contents, declarationsIn, describeObject, keyOf } from "../sources/entry";
import { appThatLeft } from "./ownership";
import type { DataFacts } from "./revisions";

/**
 * claimConflicts finds the followed files that would share a claim with another app, by declaring a claim of the same name.
 * Files that also declare the claim's users are a handover, and no conflict. Nor is what a file has had in force already.
 */
export function claimConflicts(catalog: Catalog, files: Contents[]): [Contents, Diagnostic][] {
  const synced = declarationsIn(catalog.contents.filter(({ source }) => source.kind === "sync"));
  const all = [...synced, ...declarationsIn(files)];
  const declarers = Map.groupBy(
    all.flatMap((one) => declaredBy(one).map((claim) => ({ claim, app: one.app }))),
    ({ claim }) => claim,
  );
  const taken = [...declarers].flatMap(([claim, declarations]) => {
    const apps = new Set(declarations.map(({ app }) => app));
    const stored = catalog.claims.get(claim)?.entry.declaration.app;
    const [owner] = stored && apps.has(stored) ? [stored] : apps;
    return [...apps].flatMap((app) => {
      if (!owner || app === owner) return [];
      const own = new Set(all.filter((one) => one.app === app).map(keyOf));
      const user = all.find(
        (one) => one.app === owner && !own.has(keyOf(one)) && one.kind !== "Job" && mountedBy(one).includes(claim),
      );
      return user ? { claim, user, app } : [];
    });
  });
  return taken.flatMap(({ claim, user, app }) =>
    files.flatMap((file): [Contents, Diagnostic][] => {
      const hasClaim = (one: Declaration): boolean => [...declaredBy(one), ...mountedBy(one)].includes(claim);
      const found = file.declarations.find((one) => one.app === app && hasClaim(one));
      if (!found || catalog.contentsOf(file.source)?.declarations.some(hasClaim)) return [];
      const owner = `belongs to the app ${user.app}, whose ${describeObject(user)} uses it`;
      const wayOut = "Give this one another name or namespace. To share it, declare the claim in only one app";
      return [[file, { ...whereIs(file.source.origin, found), message: `the claim ${claim} ${owner}. ${wayOut}` }]];
    }),
  );
}

/** leftClaimConflicts finds the followed files that declare a claim anew whose data another app has left. */
export function leftClaimConflicts(facts: DataFacts, files: Contents[]): [Contents, Diagnostic][] {
  return files.flatMap((file) =>
    file.declarations.flatMap(({ object, app, line }) =>
      (object ? claimsIn(object) : []).flatMap(({ metadata }): [Contents, Diagnostic][] => {
        const owner = facts.catalog.claim(metadata) ? undefined : appThatLeft(facts, metadata);
        if (!owner || owner === app) return [];
        const message = [
          `the claim ${fullName(metadata)} has data that the app ${owner} has left. Give this one another name or namespace`,
          `To use that data, sync this file once with --take-over --app ${app}`,
          `To remove it, run: podwright sync --delete --volumes -n ${metadata.namespace} pvc/${metadata.name}`,
        ].join(". ");
        return [[file, { origin: file.source.origin, line, message }]];
      }),
    ),
  );
}

function declaredBy({ object }: Declaration): string[] {
  return (object ? claimsIn(object) : []).map(({ metadata }) => fullName(metadata));
}

function mountedBy({ object, namespace }: Declaration): string[] {
  const pod = podOrTemplateOf(object);
  return (pod ? claimsOf(pod) : []).map((name) => fullName({ namespace, name }));
}

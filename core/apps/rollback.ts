import { Failure } from "../lib/errors";
import { nearest } from "../lib/text";
import type { Revision } from "../model/app";
import type { ImagesByName } from "../model/exact-image";
import { fullName } from "../model/pod";
import type { SyncFile, SyncRequest } from "../model/sync";
import { claimsOf } from "../podspec/references";
import { type Catalog, claimsIn } from "../sources/catalog";
import { declarationsIn, describeObject, type Entry, keyOf } from "../sources/entry";
import { appThatLeft } from "./ownership";
import { type DataFacts, entriesOfApp, isInRevisions } from "./revisions";
import { previousRevision } from "./way-back";

/** By image name or ID: the ID that the engine has for it. It is absent for a dry run that has no engine. */
export type EngineImages = Map<string, string | undefined>;

export interface Rollback {
  revision: Revision;
  /** These are the revision's objects, with its images pinned. */
  files: SyncFile[];
  /** The app has got these objects since. */
  removed: Entry[];
  notes: string[];
  /** By full name: the revision's claims that are another app's now, with that app. */
  lostClaims: Map<string, string>;
}

/** Throws a `not-found` Failure, which lists the apps, unless this one has objects or a history. */
export function requireApp(catalog: Catalog, name: string): void {
  const names = new Set([...catalog.apps.keys(), ...declarationsIn(catalog.contents).flatMap(({ app }) => app ?? [])]);
  if (names.has(name)) return;
  const [near] = nearest(name, [...names]);
  const hint = near ? `Did you mean ${near}?` : "`podwright status --apps` lists the apps.";
  throw new Failure("not-found", `app "${name}" not found. ${hint}`);
}

/** targetRevision finds the revision that a rollback returns to, or throws with the reason why there is none. */
export function targetRevision(catalog: Catalog, { app: name = "", revision: number }: SyncRequest): Revision {
  requireApp(catalog, name);
  const followed = entriesOfApp(catalog, name).find(({ source }) => source.kind !== "sync");
  if (followed) {
    const wayOut = "To go back, revert that file, for example with `git revert`";
    throw new Failure(
      "failed",
      `the app ${name} comes from ${followed.source.origin}, which the agent follows. ${wayOut}.`,
    );
  }
  const { revisions = [], releases } = catalog.apps.get(name) ?? {};
  const target =
    number === undefined ? previousRevision({ revisions, releases }) : revisions.find((one) => one.number === number);
  if (target) return target;
  if (number === undefined) throw new Failure("failed", `the app ${name} has no earlier revision to go back to.`);
  // A rollback to the oldest revision pushes that one out of the history, and may then be sent again.
  const last = revisions.at(-1);
  if (last?.restores === number) return last;
  const known = revisions.map((one) => one.number).join(", ") || "none";
  throw new Failure("not-found", `the app ${name} has no revision ${number}. It has: ${known}.`);
}

/** planRollback turns a rollback into the objects to apply and to remove. */
export function planRollback(facts: DataFacts, request: SyncRequest, engine: EngineImages | undefined): Rollback {
  const { catalog } = facts;
  const { app = "" } = request;
  const revision = targetRevision(catalog, request);
  const subject = `revision ${revision.number} of the app ${app}`;
  const contents = catalog.revision(app, revision.number);
  if (!contents)
    throw new Failure("failed", `${subject} is lost. Choose another with --to, or sync the old manifests.`);
  const lost = declarationsIn(contents).find(({ kind, object }) => kind === "Secret" && !object);
  if (lost)
    throw new Failure(
      "failed",
      `${subject} has ${describeObject(lost)}, whose key is lost. Sync the old manifests instead.`,
    );

  const notes = ["data is not rolled back: claims keep what has been written to them, and no Job runs again."];
  const lostClaims = new Map(
    declarationsIn(contents)
      .flatMap(({ object }) => (object ? claimsIn(object) : []))
      .flatMap(({ metadata }): [string, string][] => {
        const owner = catalog.claims.get(fullName(metadata))?.entry.declaration.app ?? appThatLeft(facts, metadata);
        return owner && owner !== app ? [[fullName(metadata), owner]] : [];
      }),
  );
  const files = contents.map(({ source, declarations }) => ({
    origin: source.origin,
    declarations: declarations.flatMap((declaration) => {
      const ofData = declaration.kind === "PersistentVolumeClaim" ? lostClaims.get(fullName(declaration)) : undefined;
      const owner = catalog.entries.get(keyOf(declaration))?.declaration.app ?? ofData ?? app;
      if (owner === app)
        return { ...declaration, pinnedImages: pinsOf(revision.images[keyOf(declaration)], engine, subject) };
      notes.push(`${describeObject(declaration)} is left as it is: it belongs to the app ${owner} now.`);
      return [];
    }),
  }));
  const named = new Set(declarationsIn(files).map(keyOf));
  const removed = entriesOfApp(catalog, app).filter(
    ({ key, declaration }) => !named.has(key) && isInRevisions(declaration),
  );
  return { revision, files, removed, notes, lostClaims };
}

/** refuseLostClaims throws if a rollback would give a workload a claim that was its app's, and is another's now. */
export function refuseLostClaims(
  { revision, lostClaims }: Rollback,
  changes: { before?: Entry; after?: Entry }[],
): void {
  const claimsUsedBy = (entry: Entry | undefined): string[] =>
    (entry?.template ? [entry.template, ...entry.pods] : []).flatMap((pod) =>
      claimsOf(pod).map((name) => fullName({ namespace: pod.metadata.namespace, name })),
    );
  for (const { before, after } of changes) {
    const claim = claimsUsedBy(after).find((one) => lostClaims.has(one) && !claimsUsedBy(before).includes(one));
    if (!after || !claim) continue;
    const use = `${describeObject(after.declaration)} of revision ${revision.number} would use the claim ${claim}`;
    const wayOut = "Choose another revision with --to, or take the claim back with `podwright sync --take-over`";
    throw new Failure("failed", `${use}, whose data belongs to the app ${lostClaims.get(claim)} now. ${wayOut}.`);
  }
}

function pinsOf(
  images: ImagesByName | undefined,
  engine: EngineImages | undefined,
  subject: string,
): ImagesByName | undefined {
  if (!images) return undefined;
  return Object.fromEntries(
    Object.entries(images).map(([name, { id, repoDigest }]) => {
      if (engine && !engine.get(id) && !repoDigest) {
        const wayOut = "Build or load that image again, or sync the old manifests to use what the name stands for now";
        throw new Failure(
          "failed",
          `${subject} ran ${name} as ${id}, which has been removed from the engine. ${wayOut}.`,
        );
      }
      return [name, { id, repoDigest, tagged: engine?.get(name) }];
    }),
  );
}

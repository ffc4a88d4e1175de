import { Failure } from "../lib/errors";
import type { ObjectLookup } from "../model/manifest";
import type { ObjectName } from "../model/pod";
import { STDIN, type SyncRequest } from "../model/sync";
import { workloadLabel } from "../model/workload";
import { missingReference, referencesOf } from "../podspec/references";
import type { Catalog } from "../sources/catalog";
import { declarationsIn, describeObject, type Entry, keyOf } from "../sources/entry";
import { isUnder } from "../sources/manifest-files";
import { isForPart, namedApps } from "./ownership";

const MOST_NAMED = 5;

export interface Unnamed {
  /** These belong to the request's apps and namespaces, so `--prune` removes them. */
  prunable: Entry[];
  /** These came from a file that is gone from a folder of the request, but are in another namespace. */
  elsewhere: Entry[];
  /**
   * The chart folders of these apps are gone. They may have been synced by themselves, so they stay. The objects of a
   * HelmChart or a HelmRelease that is gone are `prunable`.
   */
  lostCharts: string[];
}

/** unnamedObjects finds the synced objects that a request's apps have, and that the request does not name. */
export function unnamedObjects(catalog: Catalog, request: SyncRequest): Unnamed {
  const given = declarationsIn(request.files);
  const named = new Set([...given, ...request.files.flatMap(({ skippedHooks = [] }) => skippedHooks)].map(keyOf));
  const outright = [...namedApps(request)];
  const wholeApps = new Set(outright.filter((app) => request.app || !isForPart(request, catalog.apps.get(app))));
  const apps = new Set([...outright, ...given.map(({ app }) => app)]);
  const isOfLostChart = ({ source, declaration: { app, release, rendered } }: Entry): boolean =>
    !!rendered?.chart && app === release && !apps.has(app) && !request.app && wasRead(request, source.origin);
  const candidates = [...catalog.entries.values()].filter((entry) => {
    const {
      key,
      source,
      declaration: { app },
    } = entry;
    if (named.has(key) || source.kind !== "sync") return false;
    if (isOfLostChart(entry)) return entry.declaration.rendered?.by !== undefined;
    // Formats 1 and 2 stored no app, so only its file tells where such an object belongs.
    return (app && wholeApps.has(app)) || ((!app || apps.has(app)) && wasRead(request, source.origin));
  });
  const isInNamespaces = (entry: Entry): boolean => {
    const { app, namespace } = entry.declaration;
    if (isOfLostChart(entry)) return true;
    const own = given.filter((one) => one.namespace && (!app || one.app === app));
    return own.length > 0
      ? own.some((one) => one.namespace === namespace)
      : namespace === (request.namespace ?? "default");
  };
  const foreign = candidates.filter((entry) => entry.declaration.namespace && !isInNamespaces(entry));
  // A PersistentVolume is in no namespace, so it may be there for the app's objects in another one.
  const staysWithForeign = ({ declaration }: Entry): boolean =>
    !declaration.namespace && foreign.some((other) => other.declaration.app === declaration.app);
  const origins = new Set(request.files.map(({ origin }) => origin));
  const ofFolders = [...catalog.entries.values()].filter(
    (entry) => isOfLostChart(entry) && !entry.declaration.rendered?.by && !origins.has(entry.source.origin),
  );
  return {
    lostCharts: [...new Set(ofFolders.flatMap(({ declaration }) => declaration.app ?? []))],
    prunable: candidates.filter((entry) => !foreign.includes(entry) && !staysWithForeign(entry)),
    elsewhere: foreign.filter(({ source }) => wasRead(request, source.origin) && !origins.has(source.origin)),
  };
}

/** Tells whether a request has read this file, or the folder that it was in. */
export function wasRead({ files, folders = [] }: SyncRequest, origin: string): boolean {
  return (
    origin !== STDIN && (files.some((file) => file.origin === origin) || folders.some((one) => isUnder(one, origin)))
  );
}

/** A Secret is often piped in beside a folder so that it stays out of the repository. The folder says nothing about it. */
export function isPipedBeside({ files }: SyncRequest, { source, declaration: { kind } }: Entry): boolean {
  return (
    source.origin === STDIN &&
    (kind === "Secret" || kind === "ConfigMap") &&
    files.every(({ origin }) => origin !== STDIN)
  );
}

/** Stdin's app is only guessed from the current folder. With nothing in common, it is more likely another app. */
export function refuseBlindPrune(catalog: Catalog, request: SyncRequest, pruned: Entry[]): void {
  const given = declarationsIn(request.files);
  const isGuessed =
    !request.app && request.files.every(({ project }) => project?.piped) && given.every(({ release }) => !release);
  const app = pruned[0]?.declaration.app;
  if (!isGuessed || !app || given.some((one) => catalog.entries.has(keyOf(one)))) return;
  const wayOut = `If that is meant, add --app ${app}. If this is another app, name it with --app`;
  throw new Failure(
    "failed",
    `stdin has nothing of the app ${app}, so --prune would remove ${listObjects(pruned)}. ${wayOut}.`,
  );
}

/** userOf finds a workload or Pod among `staying` that cannot start without this ConfigMap, Secret or claim. */
export function userOf({ declaration }: Entry, staying: Entry[], objects: ObjectLookup): Entry | undefined {
  const unless = (kind: string, name: ObjectName): boolean => keyOf({ kind, ...name }) !== keyOf(declaration);
  const without: ObjectLookup = {
    configMap: (name) => (unless("ConfigMap", name) ? objects.configMap(name) : undefined),
    secret: (name) => (unless("Secret", name) ? objects.secret(name) : undefined),
    claim: (name) => (unless("PersistentVolumeClaim", name) ? objects.claim(name) : undefined),
  };
  return staying.find(({ template }) => {
    if (template?.metadata.namespace !== declaration.namespace) return false;
    const uses = referencesOf(template).filter(
      ({ kind, name }) => kind === declaration.kind && name === declaration.name,
    );
    if (uses.length === 0) return false;
    // A pod that lacks something else too says only that, so it counts as a user.
    return uses.some(({ use }) => use === "pull") || missingReference(template, without) !== undefined;
  });
}

export function listObjects(entries: Entry[]): string {
  const labels = entries.slice(0, MOST_NAMED).map(({ object }) => workloadLabel(object));
  return labels.join(", ") + (entries.length > MOST_NAMED ? ` and ${entries.length - MOST_NAMED} more` : "");
}

/** leftBehindNotes tells what a sync of whole folders leaves running, though the folders no longer have it. */
export function leftBehindNotes(request: SyncRequest, { prunable, elsewhere, lostCharts }: Unnamed): string[] {
  const isLasting = ({ declaration, object }: Entry): boolean => !declaration.hook && !object.metadata.generateName;
  const isFromFolder = ({ source }: Entry): boolean =>
    (request.folders ?? []).some((one) => isUnder(one, source.origin));
  const left = request.mode === "prune" ? [] : prunable.filter(isFromFolder).filter(isLasting);
  const notes =
    left.length > 0
      ? [`no longer in the folder, but left as it is: ${listObjects(left)}. To remove that, add --prune.`]
      : [];
  for (const { declaration, object } of elsewhere.filter(isLasting)) {
    const remove = `podwright sync --delete -n ${declaration.namespace} ${workloadLabel(object)}`;
    notes.push(
      `${describeObject(declaration)} is no longer in the folder, but is left as it is in its namespace. To remove it: ${remove}`,
    );
  }
  for (const app of lostCharts)
    notes.push(
      `the app ${app} is left as it is, though its chart is not among these. To remove it: podwright sync --delete --app ${app}`,
    );
  return notes;
}

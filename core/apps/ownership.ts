import { basename, dirname } from "node:path";
import { isWithin } from "../admission/one-writer";
import { Failure } from "../lib/errors";
import type { App, Project } from "../model/app";
import type { Declaration } from "../model/manifest";
import { fullName, type ObjectName } from "../model/pod";
import { STDIN, type SyncFile, type SyncRequest } from "../model/sync";
import { type Catalog, claimsIn } from "../sources/catalog";
import { declarationsIn, describeObject, type Entry, keyOf, placeOf } from "../sources/entry";
import { isUnder } from "../sources/manifest-files";
import { appNameFrom, DEFAULT_APP } from "./project";
import type { DataFacts } from "./revisions";

/**
 * withApps gives each object of a request its app. The first of these rules that applies decides:
 *
 *   1. `--app` names it.
 *   2. An object that was last synced from the same file stays in its app.
 *   3. The object is part of a Helm release.
 *   4. A file joins the app of its earlier objects, or of its neighbours if its folder is synced. Stdin that only edits
 *      objects of one app joins that app.
 *   5. The project's name.
 *
 * A path may be used for several apps in turn. So rules 2 and 4 skip what came from another repository or release, and
 * rule 4 what is in other namespaces.
 */
export function withApps(catalog: Catalog, request: SyncRequest): SyncFile[] {
  return withReleases(request.files).map((file) => {
    const isPiped = file.origin === STDIN;
    const ofThisRepository = (app: string | undefined): string | undefined =>
      app && !isOtherCheckout(catalog.apps.get(app)?.project, file.project) ? app : undefined;
    const inherited = isPiped ? editedApp(catalog, file) : ofThisRepository(appOfNeighbours(catalog, request, file));
    const declarations = file.declarations.map((declaration) => {
      const stored = catalog.entries.get(keyOf(declaration));
      const { app: owner, release = declaration.release } = stored?.declaration ?? {};
      const isSameRelease = release === (declaration.release ?? release);
      const isSame = !isPiped && stored?.source.origin === file.origin && isSameRelease;
      // A word like `pod/NAME` is meant for that object, whichever app has it.
      const earlier = !declaration.object ? owner : isSame ? ofThisRepository(owner) : undefined;
      const app = request.app ?? earlier ?? declaration.release ?? inherited;
      return { ...declaration, app: app ?? file.project?.name ?? DEFAULT_APP };
    });
    return { ...file, declarations };
  });
}

/**
 * Charts often leave objects without labels. Those join their file's only release, and a hook the only one of all. A chart
 * that podwright has rendered has given its release to all its objects already.
 */
export function withReleases<File extends Pick<SyncFile, "declarations">>(files: File[]): File[] {
  const onlyRelease = (declarations: Declaration[]): string | undefined =>
    onlyOne(declarations.flatMap(({ release, rendered }) => (!rendered?.chart && release) || []));
  const ofAll = onlyRelease(declarationsIn(files));
  if (declarationsIn(files).every(({ release }) => !release)) return files;
  return files.map((file) => {
    const ofFile = onlyRelease(file.declarations);
    const declarations = file.declarations.map((declaration) => {
      const release = declaration.release ?? ofFile ?? (declaration.hook && ofAll);
      return release ? { ...declaration, release: appNameFrom(release) } : declaration;
    });
    return { ...file, declarations };
  });
}

function onlyOne<T>(values: T[]): T | undefined {
  return new Set(values).size === 1 ? values[0] : undefined;
}

/** A CI runner may check out each repository in the same folder. One that only has a new owner is still the same. */
function isOtherCheckout(known: Project | undefined, project: Project | undefined): boolean {
  const [was, is] = [known, project].map((one) => (one?.identity?.includes("/") ? basename(one.identity) : undefined));
  return was !== undefined && is !== undefined && was !== is && known?.folder === project?.folder;
}

function appOfNeighbours(
  catalog: Catalog,
  { files, folders = [] }: SyncRequest,
  { origin }: SyncFile,
): string | undefined {
  const inFolder = folders.some((folder) => isUnder(folder, origin));
  const neighbours = catalog.contents.filter(
    ({ source }) => source.origin === origin || (inFolder && dirname(source.origin) === dirname(origin)),
  );
  const namespaces = new Set(declarationsIn(files).flatMap(({ namespace }) => namespace || []));
  const near = declarationsIn(neighbours).filter(({ namespace }) => namespaces.size === 0 || namespaces.has(namespace));
  return onlyOne(near.flatMap(({ app, release }) => (app && app !== release ? app : [])));
}

/** Stdin says nothing of its project. It edits an app if all its objects are that app's, unless it is typed in another project. */
function editedApp(catalog: Catalog, { declarations, project }: SyncFile): string | undefined {
  const owner = onlyOne(declarations.map((one) => catalog.entries.get(keyOf(one))?.declaration.app));
  const known = owner === undefined ? undefined : catalog.apps.get(owner)?.project;
  if (!project || !known || project.name === DEFAULT_APP || known.name === DEFAULT_APP) return owner;
  const isRelated = isWithin(known.folder, project.folder) || isWithin(project.folder, known.folder);
  return isRelated || !(project.hasManifests || known.piped) ? owner : undefined;
}

/** Returns the apps that a request names outright. It speaks for all of such an app, and otherwise only for its own files. */
export function namedApps({ app, files }: SyncRequest): Set<string> {
  if (app) return new Set([app]);
  return new Set(
    files.flatMap(({ declarations, project }) => {
      const own = project?.name ?? DEFAULT_APP;
      const apps = declarations.flatMap(({ app, release }) => (app && (app === release || app === own) ? app : []));
      return declarations.length === 0 ? own : apps;
    }),
  );
}

/** isForPart tells whether a request reads only sub-folders of those that an app was synced from. */
export function isForPart({ folders = [] }: SyncRequest, app: App | undefined): boolean {
  const isBelow = (path: string): boolean => !!app?.folders?.some((whole) => whole !== path && isWithin(path, whole));
  return folders.length > 0 && folders.every(({ path }) => isBelow(path));
}

/** appThatLeft returns the app that has removed this claim and kept its data. */
export function appThatLeft({ catalog, hasData }: DataFacts, claim: ObjectName): string | undefined {
  const app = [...catalog.apps.values()].find(({ keptClaims }) => keptClaims?.includes(fullName(claim)));
  return app && hasData(claim) ? app.name : undefined;
}

/** Returns the project that a request's files of this app are in, by preference one that was not piped. */
export function projectOfApp({ files }: SyncRequest, app: string): Project | undefined {
  const own = files.filter(({ declarations }) => declarations.some((one) => one.app === app));
  return (own.find(({ origin }) => origin !== STDIN) ?? own[0])?.project;
}

/** refuseOtherApps throws if a request would change an object of another app, or use data that another app has left. */
export function refuseOtherApps(facts: DataFacts, request: SyncRequest): void {
  const { catalog } = facts;
  refuseNamesakes(catalog, request);
  if (request.takeOver) return;
  const given = declarationsIn(request.files);
  const isFollowed = (entry: Entry | undefined): boolean => entry !== undefined && catalog.follows(entry.source);
  // A sync changes nothing that is followed, and may be of a copy. But what it adds must not get a followed app's data.
  const adds =
    !request.dryRun && request.mode !== "delete" && given.some((one) => !isFollowed(catalog.entries.get(keyOf(one))));
  const conflicts = given.flatMap((declaration) => {
    const claims = declaration.object ? claimsIn(declaration.object) : [];
    const isForeign = (entry: Entry | undefined): entry is Entry =>
      entry?.declaration.app !== undefined &&
      entry.declaration.app !== declaration.app &&
      (!isFollowed(entry) || (adds && claims.length > 0));
    const rivals = [
      catalog.entries.get(keyOf(declaration)),
      ...claims.map(({ metadata }) => catalog.claims.get(fullName(metadata))?.entry),
    ];
    const taken = rivals.filter(isForeign).map((entry) => {
      const owner = entry.declaration.app;
      return {
        owner,
        line: `${describeObject(entry.declaration)} belongs to the app ${owner}, and came from ${placeOf(entry)}`,
      };
    });
    const left = claims.flatMap(({ metadata }) => {
      const owner = appThatLeft(facts, metadata);
      const isLeft = owner && owner !== declaration.app;
      return isLeft ? { owner, line: `the claim ${fullName(metadata)} has data that the app ${owner} has left` } : [];
    });
    return [...taken, ...left].map((conflict) => ({ ...conflict, app: declaration.app }));
  });
  const [first] = conflicts;
  if (!first) return;
  const waysOut =
    request.mode === "delete"
      ? `To delete them anyway, add --app ${first.owner}.`
      : `Give it a namespace of its own with -n, or other names. To move them to it on purpose, add --take-over. If this is the app ${first.owner}, add --app ${first.owner}.`;
  const lines = new Set(conflicts.map(({ line }) => line));
  throw new Failure(
    "failed",
    [...lines, `nothing was changed, since this sync is for the app ${first.app}. ${waysOut}`].join("\n"),
  );
}

/** `shop/k8s/db` and `blog/k8s/db` would both be the app `db`, and so would the same folder of two repositories. */
function refuseNamesakes(catalog: Catalog, { app, files }: SyncRequest): void {
  for (const { project, declarations } of app ? [] : files) {
    const known = project && catalog.apps.get(project.name)?.project;
    if (!project?.identity || !known?.identity || known.identity === project.identity) continue;
    if (known.folder === project.folder && !isOtherCheckout(known, project)) continue;
    if (!declarations.some((one) => one.app === project.name && !one.release)) continue;
    const wayOut = `Give this one another name with --app. If it is the same app, say so once with --app ${project.name}`;
    throw new Failure(
      "failed",
      `the app ${project.name} came from ${known.folder} (${known.identity}), and ${project.folder} is another project. ${wayOut}.`,
    );
  }
}

import { existsSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { pipedProject, projectOf } from "../../core/apps/project";
import { Failure } from "../../core/lib/errors";
import { readBounded } from "../../core/lib/streams";
import { skipNote } from "../../core/manifests/advice";
import { kindNamed, namespaceFor } from "../../core/manifests/kinds";
import { MAX_MANIFEST_BYTES } from "../../core/manifests/limits";
import { withoutOwnedDeclarations } from "../../core/manifests/owned-objects";
import { type ReadOptions, readManifest } from "../../core/manifests/read";
import type { Project } from "../../core/model/app";
import { type Diagnostic, formatDiagnostic, type Manifest } from "../../core/model/manifest";
import { STDIN, type SyncChange, type SyncFile, type SyncRequest } from "../../core/model/sync";
import type { ChartOptions } from "../../core/render/render-job";
import {
  describeFileError,
  isUnder,
  type ManifestFolder,
  manifestsAt,
  readManifestBytes,
} from "../../core/sources/manifest-files";
import type { Survey } from "../../core/sources/renderer";
import { movesBelow, passedOverNote } from "../../core/sources/sub-folders";
import type { readingOptions } from "../flags/node";
import { renderFiles } from "./render";

type ReadingOptions = ReturnType<typeof readingOptions> & Pick<ReadOptions, "onlyNamespace">;

// It does not quote the URL, which may hold a token.
const URL_ADVICE =
  "sync reads no URL. Pipe it to `podwright sync -`, or follow it with `podwright run --manifest-url URL`.";

export interface Inputs extends Required<Pick<SyncRequest, "files" | "folders" | "skippedFiles">> {
  notes: Diagnostic[];
  /** Sub-folders with manifests. */
  passedOver: Diagnostic[];
  /** A tool could not render these. Only a dry run may go on without them. */
  failures: Diagnostic[];
}

export interface InputOptions {
  /** A word such as `pod/NAME` stands for a manifest. */
  byName: boolean;
  recursive: boolean;
  chart?: ChartOptions;
}

/** FoundIn says how a file came to be read. */
interface FoundIn {
  inFolder: boolean;
  project?: Project;
}

export function inputFailure(problems: Diagnostic[]): Failure {
  return new Failure("usage", problems.map(formatDiagnostic).join("\n"));
}

/** Reads and renders all that was named, and refuses it whole if any of it is bad. */
export async function readInputs(paths: string[], options: ReadingOptions, how: InputOptions): Promise<Inputs> {
  const inputs: Inputs = {
    files: [],
    folders: [],
    skippedFiles: [],
    notes: [],
    passedOver: [],
    failures: [],
  };
  const errors: Diagnostic[] = [];
  const found = findFiles(paths, options.namespace, how, inputs, errors);
  const reading = { ...options, ...(!how.byName && { nameSuffix }) };
  const { folders } = inputs;
  const { renderings, leftOut } = await renderFiles([...found.keys()], paths, {
    reading,
    paths: folders,
    chart: how.chart,
  });

  const add = (origin: string, manifest: Manifest, { inFolder, project }: FoundIn): void => {
    const { declarations, skippedHooks, upgrades, kept, other } = manifest;
    if (other && inFolder) {
      inputs.notes.push(skipNote(other, origin));
      inputs.skippedFiles.push(origin);
      return;
    }
    const obstacles = manifest.skipped?.flatMap(({ obstacle }) => obstacle ?? []);
    inputs.files.push({ origin, declarations, skippedHooks, obstacles, upgrades, kept, project });
    inputs.notes.push(...manifest.notes);
    errors.push(...manifest.errors);
  };
  for (const [origin, place] of found) {
    const rendering = renderings.get(origin);
    inputs.failures.push(...(rendering?.failures ?? []));
    inputs.notes.push(...[leftOut.get(origin) ?? []].flat());
    if (leftOut.has(origin)) continue;
    try {
      const read = async (): Promise<Uint8Array> =>
        origin === STDIN ? readBounded(Bun.stdin.stream(), MAX_MANIFEST_BYTES) : readManifestBytes(origin);
      add(origin, rendering ?? readManifest(await read(), { ...reading, origin }), place);
    } catch (error) {
      errors.push({ origin, message: describeFileError(error) });
    }
  }
  errors.push(...inputs.folders.flatMap((folder) => whyEmpty(folder, [...found.keys()], inputs, leftOut)));
  if (errors.length > 0) throw inputFailure([...inputs.failures, ...errors]);
  inputs.files = withoutOwnedDeclarations(inputs.files, ({ origin }, note) => inputs.notes.push({ origin, ...note }));
  const piped = inputs.files.find(({ origin }) => origin === STDIN);
  if (piped) piped.project = projectBeside(inputs.files) ?? pipedProject(process.cwd());
  return inputs;
}

/** Lists the files of the paths in their order. Folders and named objects go into `inputs`. */
function findFiles(
  paths: string[],
  namespace: string,
  { byName, recursive }: InputOptions,
  inputs: Inputs,
  errors: Diagnostic[],
): Map<string, FoundIn> {
  const found = new Map<string, FoundIn>();
  const addPath = (path: string): void => {
    const files = manifestsAt({ path, recursive });
    const inFolder = files[0] !== path;
    const project = projectOf(inFolder ? path : dirname(path));
    for (const file of files) found.getOrInsert(file, { inFolder, project });
    if (!inFolder) return;
    inputs.folders.push({ path, recursive });
    inputs.passedOver.push(...[(!recursive && passedOverNote(path)) || []].flat());
  };
  for (const path of new Set(paths)) {
    const named = byName && !existsSync(path) ? namedObject(path, namespace) : undefined;
    if (named) inputs.files.push(named);
    else if (path === "-") found.set(STDIN, { inFolder: false });
    else if (path === "") throw new Failure("usage", "a PATH is empty. For the current folder, write a dot.");
    else if (/^https?:\/\//.test(path)) throw new Failure("usage", URL_ADVICE);
    else if (byName && /^[a-z0-9-]+$/.test(path) && !existsSync(path))
      errors.push({
        origin: path,
        message: `no such file or folder. To name an object, add its kind: pod/${path}, deployment/${path}`,
      });
    else {
      try {
        addPath(resolve(path));
      } catch (error) {
        errors.push({ origin: path, message: describeFileError(error) });
      }
    }
  }
  return found;
}

/** With --prune, an empty reading would remove every pod. So a folder with no manifest is an error. */
function whyEmpty(folder: ManifestFolder, found: string[], inputs: Inputs, leftOut: Survey["leftOut"]): Diagnostic[] {
  const own = found.filter((file) => isUnder(folder, file));
  if (own.some((file) => !inputs.skippedFiles.includes(file) && !leftOut.get(file))) return [];
  return [
    ...inputs.notes.filter(({ origin }) => own.includes(origin)),
    ...inputs.passedOver.filter(({ origin }) => origin === folder.path),
    { origin: folder.path, message: own.length === 0 ? "it has no .yaml, .yml or .json file" : "it has no manifest" },
  ];
}

/** For objects that a sync removes while their manifests are in a sub-folder that it has not read. */
export function moveWarnings({ folders }: Inputs, changes: SyncChange[], options: ReadingOptions): Diagnostic[] {
  const lost = changes
    .filter(({ action }) => action === "delete")
    .map(({ kind, namespace, name, workload }) => ({ kind, namespace, name, ...workload, line: 1 }));
  const reader = (bytes: Uint8Array, origin: string): Manifest => readManifest(bytes, { ...options, origin });
  return folders.flatMap(({ path, recursive }) =>
    recursive ? [] : movesBelow(path, lost, reader).map(({ warning }) => warning),
  );
}

/** Stdin belongs to the project of the paths that are given with it, if they have only one. */
function projectBeside(files: SyncFile[]): Project | undefined {
  const projects = files.flatMap(({ project }) => project ?? []);
  return new Set(projects.map(({ name }) => name)).size === 1 ? projects[0] : undefined;
}

function namedObject(text: string, namespace: string): SyncFile | undefined {
  const [, word = "", name] = /^(\w+)(?:\.apps|\.batch|\.[a-z0-9.-]+\.io)?\/([a-z0-9][a-z0-9.-]*)$/.exec(text) ?? [];
  const kind = kindNamed(word);
  if (!kind || !name || /\.(ya?ml|json)$/.test(name)) return undefined;
  return {
    origin: text,
    declarations: [{ kind, namespace: namespaceFor(kind, namespace), name, line: 1 }],
  };
}

/** Five characters, as an API server adds to `generateName`. With no vowel they spell no word. */
function nameSuffix(): string {
  const letters = "bcdfghjklmnpqrstvwxz2456789";
  return Array.from(crypto.getRandomValues(new Uint8Array(5)), (byte) => letters[byte % letters.length]).join("");
}

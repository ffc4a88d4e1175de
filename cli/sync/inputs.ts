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
import { kustomizationProblem } from "../../core/sources/kustomization";
import { describeFileError, manifestsAt, readManifestBytes } from "../../core/sources/manifest-files";
import { movesBelow, passedOverNote } from "../../core/sources/sub-folders";
import type { readingOptions } from "../flags/node";

type ReadingOptions = ReturnType<typeof readingOptions> & Pick<ReadOptions, "onlyNamespace">;

// It does not quote the URL, which may hold a token.
const URL_ADVICE =
  "sync reads no URL. Pipe it to `podwright sync -`, or follow it with `podwright run --manifest-url URL`.";

export interface Inputs extends Required<Pick<SyncRequest, "files" | "folders" | "skippedFiles">> {
  notes: Diagnostic[];
  /** Sub-folders with manifests. */
  passedOver: Diagnostic[];
  /** Kustomizations whose folders, read as they are, are not what the user means to run. */
  refusals: Diagnostic[];
}

export function inputFailure(problems: Diagnostic[]): Failure {
  return new Failure("usage", problems.map(formatDiagnostic).join("\n"));
}

/** Reads all that was named, and refuses it whole if any of it is bad. With `byName`, `pod/NAME` stands for a manifest. */
export async function readInputs(
  paths: string[],
  options: ReadingOptions,
  { byName, recursive }: { byName: boolean; recursive: boolean },
): Promise<Inputs> {
  const inputs: Inputs = { files: [], folders: [], skippedFiles: [], notes: [], passedOver: [], refusals: [] };
  const errors: Diagnostic[] = [];
  const seen = new Set<string>();

  const add = (origin: string, bytes: Uint8Array, inFolder: boolean, project?: Project): void => {
    seen.add(origin);
    const manifest = readManifest(bytes, { ...options, origin, ...(!byName && { nameSuffix }) });
    const { declarations, skippedHooks, other } = manifest;
    if (other && (inFolder || (other.kind === "kustomization" && origin !== STDIN))) {
      const problem = kustomizationProblem(origin, other, { recursive, deletes: byName });
      if (problem) inputs.refusals.push({ origin, message: problem });
      else inputs.notes.push(skipNote(other, origin));
      inputs.skippedFiles.push(origin);
      return;
    }
    inputs.files.push({ origin, declarations, skippedHooks, project });
    inputs.notes.push(...manifest.notes);
    errors.push(...manifest.errors);
  };
  const attempt = (origin: string, read: () => void): void => {
    try {
      read();
    } catch (error) {
      errors.push({ origin, message: describeFileError(error) });
    }
  };
  const addPath = (path: string): void => {
    const found = manifestsAt({ path, recursive });
    const inFolder = found[0] !== path;
    const project = projectOf(inFolder ? path : dirname(path));
    for (const file of found)
      if (!seen.has(file)) attempt(file, () => add(file, readManifestBytes(file), inFolder, project));
    if (!inFolder) return;
    inputs.folders.push({ path, recursive });
    const passedOver = recursive ? undefined : passedOverNote(path);
    if (passedOver) inputs.passedOver.push(passedOver);
    if (found.some((file) => !inputs.skippedFiles.includes(file))) return;
    // With --prune, an empty reading would remove every pod.
    errors.push(...inputs.notes.filter(({ origin }) => found.includes(origin)), ...(passedOver ? [passedOver] : []));
    throw new Error(found.length === 0 ? "it has no .yaml, .yml or .json file" : "it has no manifest");
  };

  for (const path of new Set(paths)) {
    const named = byName && !existsSync(path) ? namedObject(path, options.namespace) : undefined;
    if (named) inputs.files.push(named);
    else if (path === "-") add(STDIN, await readBounded(Bun.stdin.stream(), MAX_MANIFEST_BYTES), false);
    else if (path === "") throw new Failure("usage", "a PATH is empty. For the current folder, write a dot.");
    else if (/^https?:\/\//.test(path)) throw new Failure("usage", URL_ADVICE);
    else if (byName && /^[a-z0-9-]+$/.test(path) && !existsSync(path))
      errors.push({
        origin: path,
        message: `no such file or folder. To name an object, add its kind: pod/${path}, deployment/${path}`,
      });
    else attempt(path, () => addPath(resolve(path)));
  }
  // A kustomization's patches are not whole manifests, and their errors would mislead.
  if (errors.length > 0) throw inputFailure(inputs.refusals.length > 0 ? inputs.refusals : errors);
  inputs.files = withoutOwnedDeclarations(inputs.files, ({ origin }, note) => inputs.notes.push({ origin, ...note }));
  const piped = inputs.files.find(({ origin }) => origin === STDIN);
  if (piped) piped.project = projectBeside(inputs.files) ?? pipedProject(process.cwd());
  return inputs;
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

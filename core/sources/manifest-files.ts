import { closeSync, openSync, readdirSync, readSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { codeOf, messageOf } from "../lib/errors";
import { CHART_NAME, KUSTOMIZATION_NAMES } from "../manifests/file-names";
import { MAX_MANIFEST_BYTES } from "../manifests/limits";

const CHUNK_BYTES = 64 * 1024;
/** They are all listed at each rescan. */
const MAX_FOLDERS = 1000;
const ADVICE_FOLDERS = 200;
const ADVICE_FILES = 500;
const NEVER_ENTERED = ["node_modules", "lost+found"];

/** Dot files and editors' backups do not count. */
function isManifestName(name: string): boolean {
  return /^[^.].*\.(ya?ml|json)$/is.test(name);
}

/** A folder that is read for manifests. */
export interface ManifestFolder {
  path: string;
  recursive: boolean;
}

export function isUnder({ path, recursive }: ManifestFolder, origin: string): boolean {
  return origin === path || dirname(origin) === path || (recursive && origin.startsWith(join(path, "/")));
}

/** Tells whether a file is one of these paths, or is right in one of them. */
export function isNamed(origin: string, paths: string[]): boolean {
  return paths.some((path) => isUnder({ path, recursive: false }, origin));
}

/** The manifests in a folder, or the path itself when it is not one. */
export function manifestsAt({ path, recursive }: ManifestFolder): string[] {
  if (!statSync(path).isDirectory()) return [path];
  const found: string[] = [];
  const folders = [path];
  for (const folder of folders) {
    if (folders.length > MAX_FOLDERS)
      throw new Error(`has more than ${MAX_FOLDERS} sub-folders. Name those that have manifests`);
    const { files, subFolders } = listFolder(folder);
    found.push(...files);
    if (recursive) folders.push(...subFolders);
  }
  return found.sort();
}

/** Some of what reading the sub-folders would add, nearest first. It is for advice, so it is brief and never fails. */
export function filesBelow(path: string): string[] {
  const found: string[] = [];
  const folders = [path];
  for (const [index, folder] of folders.entries()) {
    if (index > ADVICE_FOLDERS || found.length > ADVICE_FILES) break;
    try {
      const { files, subFolders } = listFolder(folder);
      if (index > 0) found.push(...files.filter((file) => statSync(file, { throwIfNoEntry: false })?.isFile()));
      folders.push(...subFolders);
    } catch {
      // It is not one of ours to read.
    }
  }
  return found.slice(0, ADVICE_FILES).sort();
}

/** A link to a folder is not entered, as by kubectl. A kustomization or a chart stands for its whole folder. */
function listFolder(folder: string): { files: string[]; subFolders: string[] } {
  const entries = readdirSync(folder, { withFileTypes: true });
  const whole = [...KUSTOMIZATION_NAMES, CHART_NAME].find((name) => entries.some((entry) => entry.name === name));
  if (whole) return { files: [join(folder, whole)], subFolders: [] };
  const isEntered = (name: string): boolean => !name.startsWith(".") && !NEVER_ENTERED.includes(name);
  const pathOf = ({ name }: { name: string }): string => join(folder, name);
  return {
    files: entries.filter((one) => isManifestName(one.name) && (one.isFile() || one.isSymbolicLink())).map(pathOf),
    subFolders: entries.filter((one) => one.isDirectory() && isEntered(one.name)).map(pathOf),
  };
}

/** Stops just past the size limit, which is enough for the reader to refuse the manifest. */
export function readManifestBytes(path: string): Uint8Array {
  const descriptor = openSync(path, "r");
  try {
    const chunks: Uint8Array[] = [];
    for (let total = 0; total <= MAX_MANIFEST_BYTES; ) {
      const chunk = Buffer.allocUnsafe(CHUNK_BYTES);
      const size = readSync(descriptor, chunk);
      if (size === 0) break;
      chunks.push(chunk.subarray(0, size));
      total += size;
    }
    return Buffer.concat(chunks);
  } finally {
    closeSync(descriptor);
  }
}

const FILE_ERRORS: Record<string, string> = {
  ENOENT: "no such file or folder",
  ENOTDIR: "no such file or folder",
  EACCES: "permission denied",
  EISDIR: "it is a folder",
  ELOOP: "its symbolic links form a loop",
};

export function describeFileError(error: unknown): string {
  return FILE_ERRORS[codeOf(error) ?? ""] ?? messageOf(error);
}

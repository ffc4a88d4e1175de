import { closeSync, openSync, readdirSync, readSync, statSync } from "node:fs";
import { join } from "node:path";
import { codeOf, messageOf } from "../lib/errors";
import { MAX_MANIFEST_BYTES } from "../manifests/limits";

const CHUNK_BYTES = 64 * 1024;

/** Dot files and editors' backups do not count. */
function isManifestName(name: string): boolean {
  return /^[^.].*\.(ya?ml|json)$/is.test(name);
}

/** The manifests in a folder, or the path itself when it is not one. Sub-folders are not entered. */
export function manifestsAt(path: string): string[] {
  if (!statSync(path).isDirectory()) return [path];
  return readdirSync(path, { withFileTypes: true })
    .filter((entry) => isManifestName(entry.name) && (entry.isFile() || entry.isSymbolicLink()))
    .map(({ name }) => join(path, name))
    .sort();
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

import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { Failure } from "../../core/lib/errors";
import { readBounded } from "../../core/lib/streams";
import { kindNamed } from "../../core/manifests/kinds";
import { MAX_MANIFEST_BYTES } from "../../core/manifests/limits";
import { readManifest } from "../../core/manifests/read";
import { type Diagnostic, formatDiagnostic } from "../../core/model/manifest";
import type { SyncRequest } from "../../core/model/sync";
import { describeFileError, manifestsAt, readManifestBytes } from "../../core/sources/manifest-files";
import type { readingOptions } from "../flags/node";

type ReadingOptions = ReturnType<typeof readingOptions>;
type File = SyncRequest["files"][number];

// It does not quote the URL, which may hold a token.
const URL_ADVICE =
  "sync reads no URL. Pipe it to `podwright sync -`, or follow it with `podwright run --manifest-url URL`.";

/** Reads all that was named, and refuses it whole if any of it is bad. With `byName`, `pod/NAME` stands for a manifest. */
export async function readInputs(
  paths: string[],
  options: ReadingOptions,
  byName: boolean,
): Promise<{ files: File[]; notes: Diagnostic[] }> {
  const files = new Map<string, File>();
  const notes: Diagnostic[] = [];
  const errors: Diagnostic[] = [];
  const add = (origin: string, bytes: Uint8Array): void => {
    const manifest = readManifest(bytes, { ...options, origin, ...(!byName && { nameSuffix }) });
    files.set(origin, { origin, declarations: manifest.declarations });
    notes.push(...manifest.notes);
    errors.push(...manifest.errors);
  };
  const attempt = (origin: string, read: () => void): void => {
    try {
      read();
    } catch (error) {
      errors.push({ origin, message: describeFileError(error) });
    }
  };

  for (const path of new Set(paths)) {
    const named = byName && !existsSync(path) ? namedObject(path, options.namespace) : undefined;
    if (named) files.set(path, named);
    else if (path === "-") add("stdin", await readBounded(Bun.stdin.stream(), MAX_MANIFEST_BYTES));
    else if (path === "") throw new Failure("usage", "a PATH is empty. For the current folder, write a dot.");
    else if (/^https?:\/\//.test(path)) throw new Failure("usage", URL_ADVICE);
    else if (byName && /^[a-z0-9-]+$/.test(path) && !existsSync(path))
      errors.push({ origin: path, message: `no such file or folder. To name an object, add its kind: pod/${path}` });
    else {
      attempt(path, () => {
        const found = manifestsAt(resolve(path));
        if (found.length === 0) throw new Error("it has no .yaml, .yml or .json file. Sub-folders are not entered.");
        for (const file of found) if (!files.has(file)) attempt(file, () => add(file, readManifestBytes(file)));
      });
    }
  }
  if (errors.length > 0) throw new Failure("usage", errors.map(formatDiagnostic).join("\n"));
  return { files: [...files.values()], notes };
}

function namedObject(text: string, namespace: string): File | undefined {
  const [, word = "", name] = /^(\w+)(?:\.apps|\.batch)?\/([a-z0-9][a-z0-9.-]*)$/.exec(text) ?? [];
  const kind = kindNamed(word);
  if (!kind || !name || /\.(ya?ml|json)$/.test(name)) return undefined;
  return { origin: text, declarations: [{ kind, namespace, name, line: 1, objects: [] }] };
}

/** Five characters, as an API server adds to `generateName`. With no vowel they spell no word. */
function nameSuffix(): string {
  const letters = "bcdfghjklmnpqrstvwxz2456789";
  return Array.from(crypto.getRandomValues(new Uint8Array(5)), (byte) => letters[byte % letters.length]).join("");
}

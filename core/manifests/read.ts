import type { Diagnostic, Manifest } from "../model/manifest";
import { formatBytes } from "../model/quantity";
import { adviceFor } from "./advice";
import { DNS_LABEL } from "./checks/rules";
import { declare } from "./declarations";
import { byLine, Diagnostics, ManifestError, quoted } from "./diagnostics";
import { isChartOutput, withoutIdleHooks } from "./helm-hooks";
import { MAX_MANIFEST_BYTES } from "./limits";
import { objectsIn } from "./objects";
import { recognise, recogniseUnparsed } from "./other-files";
import { withoutOwnedObjects } from "./owned-objects";
import type { Validation } from "./structure";
import { type Decoded, decode } from "./yaml/decode";
import { parseDocuments } from "./yaml/parse";
import { likelyCause } from "./yaml/syntax-errors";
import type { Node } from "./yaml/tree";

export interface ReadOptions {
  origin: string;
  /** For objects that name none. */
  namespace: string;
  /** An object that names another namespace is an error, as with `kubectl -n`. */
  onlyNamespace?: boolean;
  /** `warn` turns unknown and repeated keys into notes. */
  validate: Validation;
  /** Ends the name of a Pod or Job that has `generateName`. Without it, that is an error. */
  nameSuffix?(): string;
  /** Returns the documents to read in place of the file's own. */
  select?(documents: Node[]): Node[];
}

type Content = Pick<Manifest, "declarations" | "skippedHooks" | "other">;

/** What a YAML or JSON file declares. It never throws: whatever is wrong is among the errors. */
export function readManifest(bytes: Uint8Array, options: ReadOptions): Manifest {
  const { origin } = options;
  const diagnostics = new Diagnostics(origin);
  let source: Decoded | undefined;
  let content: Content = { declarations: [] };
  try {
    checkBounds(bytes, options);
    source = decode(bytes);
    content = readContent(source, diagnostics, options);
  } catch (error) {
    // The words of an unexpected error could hold anything, a Secret's value included.
    const fault = { message: "could not be read, which is a fault in podwright. Please report it" };
    diagnostics.errors.push({ origin, ...(error instanceof ManifestError ? error.finding : fault) });
    content.other = source && recogniseUnparsed(source.text, origin);
  }
  const { other } = content;
  if (other) return { declarations: [], notes: [], errors: [{ origin, message: adviceFor(other, origin) }], other };
  const { notes, skipped } = diagnostics;
  if (diagnostics.errors.length === 0)
    return { ...content, notes: notes.sort(byLine), errors: [], ...(skipped.length > 0 && { skipped }) };
  const lines = source?.text.split("\n") ?? [];
  return {
    declarations: [],
    notes: [],
    errors: diagnostics.errors.sort(byLine).map((error) => withCause(error, lines)),
  };
}

function checkBounds(bytes: Uint8Array, { namespace }: ReadOptions): void {
  if (bytes.length > MAX_MANIFEST_BYTES) {
    const limit = `${formatBytes(MAX_MANIFEST_BYTES)}B`;
    throw new ManifestError({ message: `is past the limit of ${limit} for a manifest. Split it into several files` });
  }
  // It becomes part of paths, like any name in the file.
  if (!DNS_LABEL.test(namespace)) {
    throw new ManifestError({ message: `the namespace ${quoted(namespace)} is not valid. Use ${DNS_LABEL.wanted}` });
  }
}

function readContent(source: Decoded, diagnostics: Diagnostics, options: ReadOptions): Content {
  const documents = parseDocuments(source);
  if (documents.length === 0) {
    const message = "is empty. To run nothing, remove the file or write {apiVersion: v1, kind: List, items: []}";
    throw new ManifestError({ line: 1, message });
  }
  const other = recognise(documents, options.origin);
  if (other) return { declarations: [], other };
  const validate = options.validate === "strict" && isChartOutput(source.text, documents) ? "chart" : options.validate;
  const written = (options.select?.(documents) ?? documents).flatMap((document) => [
    ...objectsIn(document, diagnostics, { ...options, validate }),
  ]);
  const unowned = withoutOwnedObjects(written, diagnostics, options.namespace);
  const { objects, skippedHooks } = withoutIdleHooks(unowned, diagnostics, options.namespace);
  const declarations = declare(objects, diagnostics, { ...options, validate });
  return { declarations, ...(skippedHooks.length > 0 && { skippedHooks }) };
}

function withCause(error: Diagnostic, lines: string[]): Diagnostic {
  const cause = likelyCause(lines[(error.line ?? 0) - 1] ?? "");
  if (!cause) return error;
  return { ...error, message: `${error.message}${error.message.endsWith("?") ? "" : "."} ${cause}` };
}

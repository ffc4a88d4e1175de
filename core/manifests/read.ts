import type { Declaration, Manifest, Remark } from "../model/manifest";
import { formatBytes } from "../model/quantity";
import { DNS_LABEL } from "./checks/rules";
import { declare } from "./declarations";
import { MAX_MANIFEST_BYTES } from "./limits";
import { objectsIn } from "./objects";
import { byLine, quoted, Remarks, Unreadable } from "./remarks";
import type { Validation } from "./structure";
import { type Decoded, decode } from "./yaml/decode";
import { parseDocuments } from "./yaml/parse";
import { likelyCause } from "./yaml/syntax-errors";

export interface ReadOptions {
  origin: string;
  /** For objects that name none. */
  namespace: string;
  /** `warn` turns unknown and repeated keys into notes. */
  validate: Validation;
}

/** What a YAML or JSON file declares. It never throws: whatever is wrong is among the errors. */
export function readManifest(bytes: Uint8Array, options: ReadOptions): Manifest {
  const { origin } = options;
  const remarks = new Remarks(origin);
  let source: Decoded | undefined;
  let declarations: Declaration[] = [];
  try {
    checkBounds(bytes, options);
    source = decode(bytes);
    declarations = readDeclarations(source, remarks, options);
  } catch (error) {
    // The words of an unexpected error could hold anything, a Secret's value included.
    const fault = { message: "could not be read, which is a fault in podwright. Please report it" };
    remarks.errors.push({ origin, ...(error instanceof Unreadable ? error.finding : fault) });
  }
  if (remarks.errors.length === 0) return { declarations, notes: remarks.notes.sort(byLine), errors: [] };
  const lines = source?.text.split("\n") ?? [];
  return { declarations: [], notes: [], errors: remarks.errors.sort(byLine).map((error) => withCause(error, lines)) };
}

function checkBounds(bytes: Uint8Array, { namespace }: ReadOptions): void {
  if (bytes.length > MAX_MANIFEST_BYTES) {
    const limit = `${formatBytes(MAX_MANIFEST_BYTES)}B`;
    throw new Unreadable({ message: `is past the limit of ${limit} for a manifest. Split it into several files` });
  }
  // It becomes part of paths, like any name in the file.
  if (!DNS_LABEL.test(namespace)) {
    throw new Unreadable({ message: `the namespace ${quoted(namespace)} is not valid. Use ${DNS_LABEL.wanted}` });
  }
}

function readDeclarations(source: Decoded, remarks: Remarks, options: ReadOptions): Declaration[] {
  const documents = parseDocuments(source);
  if (documents.length === 0) {
    const message = "is empty. To run nothing, remove the file or write {apiVersion: v1, kind: List, items: []}";
    throw new Unreadable({ line: 1, message });
  }
  const written = documents.flatMap((document) => [...objectsIn(document, remarks, options.validate)]);
  return declare(written, remarks, options);
}

function withCause(error: Remark, lines: string[]): Remark {
  const cause = likelyCause(lines[(error.line ?? 0) - 1] ?? "");
  if (!cause) return error;
  return { ...error, message: `${error.message}${error.message.endsWith("?") ? "" : "."} ${cause}` };
}

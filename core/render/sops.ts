import { MAX_MANIFEST_BYTES } from "../manifests/limits";
import { isCiphertext } from "../manifests/sops";
import { type Node, nodeAt, textAt } from "../manifests/yaml/tree";
import { formatBytes } from "../model/quantity";
import { describeFileError, readManifestBytes } from "../sources/manifest-files";
import { documentsIn, textsOf } from "./documents";
import { RenderFailure, type Tool, type Workspace } from "./workspace";

const SOPS: Tool = { commands: [["sops"]], source: "from https://getsops.io" };
/** sops may encrypt these too, but they say what an object is, and are no secret. */
const OPEN_KEYS = ["apiVersion", "kind", "metadata", "type"];

/** An InputFile is one of the user's files. */
export interface InputFile {
  path: string;
  /** This is the content, decrypted if need be. */
  bytes: Uint8Array;
  /** An encrypted file has this on disk. Its lines are those that the user sees. */
  encrypted?: Uint8Array;
}

/** Returns the format in which sops has encrypted a file, if it has. A SopsSecret is for an operator, and stays as it is. */
export function sopsFormatOf(path: string, bytes: Uint8Array): string | undefined {
  const text = Buffer.from(bytes).toString();
  if (!text.includes("ENC[AES256_GCM,") || /^kind: SopsSecret\b/m.test(text)) return undefined;
  if (/^sops:/m.test(text)) return "yaml";
  if (/^sops_mac=/m.test(text)) return "dotenv";
  if (/^\[sops\]/m.test(text)) return "ini";
  if (/"sops"\s*:/.test(text)) return path.endsWith(".json") ? "json" : "binary";
  return undefined;
}

/** readInput reads a file, and has sops decrypt it if it is encrypted. The result goes from a pipe into memory. */
export async function readInput(work: Workspace, path: string): Promise<InputFile> {
  const bytes = readBytes(work, path);
  const format = sopsFormatOf(path, bytes);
  if (!format) return { path, bytes };
  const args = ["--decrypt", "--input-type", format, "--output-type", format, path];
  const text = await work.run(SOPS, args, { origin: path });
  for (const value of decryptedValues(format, bytes, text)) {
    work.decrypted.add(value);
    work.secrets.add(value);
  }
  return { path, bytes: Buffer.from(text), encrypted: bytes };
}

function readBytes(work: Workspace, origin: string): Uint8Array {
  const kind = work.inputs.look(origin);
  // Reading a pipe or a device could block for ever.
  if (kind !== "file") throw new RenderFailure(kind ? "is a folder, and not a file" : "no such file", { origin });
  try {
    const bytes = readManifestBytes(origin);
    if (bytes.length <= MAX_MANIFEST_BYTES) return bytes;
  } catch (error) {
    throw new RenderFailure(`cannot be read: ${describeFileError(error)}`, { origin });
  }
  throw new RenderFailure(`is past the limit of ${formatBytes(MAX_MANIFEST_BYTES)}B for a file`, { origin });
}

function decryptedValues(format: string, encrypted: Uint8Array, text: string): string[] {
  if (format === "binary") return [text];
  if (format === "dotenv" || format === "ini") return text.split("\n").map((line) => line.replace(/^[^=]*=?\s*/, ""));
  const sealed = documentsIn(encrypted) ?? [];
  return (documentsIn(Buffer.from(text)) ?? []).flatMap((document, index) => {
    const skipped = textAt(document, "apiVersion") ? OPEN_KEYS : [];
    return [...valuesOf(document, sealed[index], skipped), ...secretValuesIn(document)];
  });
}

/** Lists the texts of `open` that are ciphertext in `sealed`. */
function valuesOf(open: Node, sealed: Node | undefined, skipped: string[] = []): string[] {
  if (open.kind === "scalar") return isCiphertext(sealed) && typeof open.value === "string" ? [open.value] : [];
  if (open.kind === "list")
    return open.items.flatMap((item, index) =>
      valuesOf(item, sealed?.kind === "list" ? sealed.items[index] : undefined),
    );
  return [...open.entries].flatMap(([key, { node }]) =>
    skipped.includes(key) ? [] : valuesOf(node, nodeAt(sealed, key)),
  );
}

/** Returns the data of a Secret or a ConfigMap as text, by key. */
export function dataOf(object: Node): Map<string, string> {
  const isSecret = textAt(object, "kind") === "Secret";
  const data = textsOf(nodeAt(object, "data")).map(
    ([key, text]) => [key, isSecret ? Buffer.from(text, "base64").toString() : text] as const,
  );
  return new Map([...data, ...textsOf(nodeAt(object, "stringData"))]);
}

export function secretValuesIn(object: Node): string[] {
  return textAt(object, "kind") === "Secret" ? [...dataOf(object).values()] : [];
}

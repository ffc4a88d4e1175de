import { codeOf, messageOf } from "../lib/errors";
import type { Container, FileKeySelector } from "../model/pod";
import type { PodContext } from "../model/pod-setup";
import { configError } from "./setup-errors";

/** The kubelet cannot read a line of this length. */
const LINE_LIMIT = 64 * 1024;
/** The kubelet has no such limit, but a container must not be able to fill the agent's memory. */
const FILE_LIMIT = 1024 * 1024;

/**
 * Returns what a `fileKeyRef` selects. As on the kubelet, an empty value counts as a missing key, and `optional` excuses
 * a missing key but not a missing file. No message quotes the file's content.
 */
export function fileValue(
  { readVolumeFile }: Pick<PodContext, "readVolumeFile">,
  { volumeName, path, key, optional }: FileKeySelector,
): Buffer | undefined {
  const file = `file "${path}" of volume "${volumeName}"`;
  let value: string | undefined;
  try {
    if (!readVolumeFile) throw new Error("the pod's volumes are out of reach");
    // With one character for each byte, lengths are in bytes, and a value that is not UTF-8 stays as it is.
    value = valueIn(linesOf(readVolumeFile(volumeName, path, FILE_LIMIT + 1).toString("latin1")), key);
  } catch (error) {
    const isMissing = codeOf(error) === "ENOENT";
    const cause = isMissing
      ? "it does not exist. Have an init container write it"
      : (codeOf(error) ?? messageOf(error));
    throw configError(`couldn't parse env ${file}: ${cause}`);
  }
  if (value) return Buffer.from(value, "latin1");
  if (optional) return undefined;
  throw configError(`environment variable key "${key}" not found in ${file}. Give it a value, or set optional: true`);
}

/** Returns the values that a container's variables got from files. */
export function valuesFromFiles({ env = [] }: Container, variables: [name: string, value: string][]): string[] {
  const names = env.filter(({ valueFrom }) => valueFrom?.fileKeyRef).map(({ name }) => name);
  return variables.filter(([name]) => names.includes(name)).map(([, value]) => value);
}

type Lines = Generator<{ text: string; number: number }, undefined>;

/** A limit is an error only if the search gets that far. */
function* linesOf(content: string): Lines {
  const lines = content.split("\n");
  for (const [index, line] of lines.entries()) {
    if (line.length >= LINE_LIMIT) throw new Error(`line ${index + 1} is too long. Keep it below 64 KiB`);
    if (content.length > FILE_LIMIT && index === lines.length - 1) throw new Error("it is too long. Keep it to 1 MiB");
    yield { text: line.replace(/\r$/, ""), number: index + 1 };
  }
}

/**
 * Returns the first value of `key`, by the syntax of Kubernetes 1.35. Each entry is `NAME='value'`, where the value is
 * taken literally and may span lines. A `#` outside the quotes begins a comment.
 */
function valueIn(lines: Lines, key: string): string | undefined {
  for (const { text, number } of lines) {
    if (/^[ \t]*(#|$)/.test(text)) continue;
    const equals = text.indexOf("=");
    const name = text.slice(0, Math.max(equals, 0)).replace(/^[ \t]+/, "");
    const rest = text.slice(equals + 1);
    if (!/[^ \t]$/.test(name) || !/^[' \t]/.test(rest))
      throw new Error(`line ${number} is not valid. Write NAME='value', with the single quotes`);
    // As in a shell, a space after the "=" makes the value empty.
    const value = rest.startsWith("'") ? quotedValue(rest.slice(1), number, lines) : "";
    if (name === key) return value;
  }
  return undefined;
}

/** Takes as many further lines as it needs to reach the closing quote. */
function quotedValue(start: string, number: number, lines: Lines): string {
  let [value, text] = ["", start];
  while (!text.includes("'")) {
    const next = lines.next().value;
    if (!next) throw new Error(`the quote on line ${number} is never closed. Close it`);
    [value, text] = [`${value}${text}\n`, next.text];
  }
  const [, end] = /^([^']*)'[ \t]*(#|$)/.exec(text) ?? [];
  if (end === undefined) throw new Error(`the value on line ${number} has text after its closing quote. Remove that`);
  return value + end;
}

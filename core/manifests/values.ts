import { parseQuantity } from "../model/quantity";
import { closest, quoted } from "./diagnostics";
import type { Field } from "./field";
import type { ScalarValue } from "./yaml/scalars";
import type { Node, ScalarNode } from "./yaml/tree";

const INT32_LIMIT = 2 ** 31;
const FILE_CONTENT = /^(data|stringData)\b/;

/** Says what kind of value a node is, without quoting the value, which may be a Secret's. */
export function describe(node: Node): string {
  if (node.kind !== "scalar") return `a ${node.kind}`;
  if (node.value === null) return "empty";
  return typeof node.value === "string" ? "text" : `a bare ${typeof node.value}`;
}

/** Reads a value of one of the schema's simple types. It returns undefined after an error, and for an empty choice. */
export function readScalar(node: Node, type: string, field: Field): ScalarValue | undefined {
  if (node.kind !== "scalar") {
    return fail(field, `must be a single value, not ${describe(node)}. If it is text, put it in quotes`);
  }
  const { value } = node;
  if (type === "boolean")
    return typeof value === "boolean" ? value : fail(field, "must be true or false, without quotes");
  if (type === "quantity") return readQuantity(String(value).trim(), field);
  if (type === "int32" || type === "int64" || (type === "intOrString" && typeof value === "number")) {
    return readInteger(node, type, field);
  }
  if (typeof value !== "string") return fail(field, `must be text, not ${describe(node)}. Put it in quotes`);
  if (type.startsWith("=")) return readChoice(value, type.slice(1).split("|"), field);
  return type === "base64" ? readBase64(value, field) : readText(value, node, field);
}

const fail = (field: Field, message: string): undefined => void field.error(message);

function readInteger(node: ScalarNode, type: string, field: Field): number | undefined {
  const { value } = node;
  if (typeof value !== "number" || !Number.isInteger(value)) return fail(field, integerAdvice(node));
  const fits = type === "int64" ? Number.isSafeInteger(value) : value >= -INT32_LIMIT && value < INT32_LIMIT;
  return fits ? value : fail(field, "is too large. Use a smaller number");
}

function readBase64(value: string, field: Field): string | undefined {
  const joined = value.replace(/[\r\n]/g, "");
  if (joined.length % 4 === 0 && /^[A-Za-z0-9+/]*={0,2}$/.test(joined)) return joined;
  const plain = field.path.startsWith("data") ? "stringData" : "data";
  return fail(field, `is not base64. Encode it, or put plain text under ${plain}`);
}

function readText(value: string, node: ScalarNode, field: Field): string | undefined {
  if (value.includes("\0") && !FILE_CONTENT.test(field.path)) {
    return fail(field, "holds a NUL character, which no name, path, argument or variable can carry. Remove it");
  }
  if (!node.quoted && /^[\u2018\u201c\u201e].*[\u2019\u201c\u201d]$/.test(value)) {
    field.note("is in curly quotes, which become part of the value. Retype them as straight ones");
  }
  return value;
}

function integerAdvice({ value, quoted: inQuotes }: ScalarNode): string {
  if (inQuotes && /^-?\d+$/.test(String(value))) return "must be a number, not text. Remove the quotes";
  return "must be a whole number, with no unit";
}

function readChoice(value: string, allowed: string[], field: Field): string | undefined {
  if (allowed.includes(value)) return value;
  if (value === "") return undefined;
  const choices = allowed.filter(Boolean);
  const near = closest(value, choices);
  const advice = near ? `Did you mean "${near}"?` : `Use one of ${choices.slice(0, 40).join(", ")}`;
  return fail(field, `cannot be ${quoted(value)}. ${advice}`);
}

function readQuantity(text: string, field: Field): string | undefined {
  if (parseQuantity(text) !== undefined) return text;
  const [, amount, prefix] = /^(\d{1,20}(?:\.\d{1,20})?) ?([kmgt])i?b?$/i.exec(text) ?? [];
  const advice = prefix ? `For bytes, write ${amount}${prefix.toUpperCase()}i` : "Write it like 250m, 0.5, 64Mi or 1G";
  return fail(field, `${quoted(text)} is not a quantity. ${advice}`);
}

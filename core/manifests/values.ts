import { parseQuantity } from "../model/quantity";
import { closest, quoted } from "./diagnostics";
import type { Field } from "./field";
import type { ScalarValue } from "./yaml/scalars";
import type { Node, ScalarNode } from "./yaml/tree";

const INT32_LIMIT = 2 ** 31;
const FILE_CONTENT = /^(data|stringData)\b/;

/** What a value is, without saying what it holds. */
export function describe(node: Node): string {
  if (node.kind !== "scalar") return `a ${node.kind}`;
  if (node.value === null) return "empty";
  return typeof node.value === "string" ? "text" : `a bare ${typeof node.value}`;
}

/** A value of one of the schema's simple types. Undefined after an error, and for a choice left empty. */
export function readScalar(node: Node, type: string, field: Field): ScalarValue | undefined {
  const fail = (message: string): undefined => void field.error(message);
  if (node.kind !== "scalar") {
    return fail(`must be a single value, not ${describe(node)}. If it is text, put it in quotes`);
  }
  const { value } = node;
  if (type === "boolean") {
    return typeof value === "boolean" ? value : fail("must be true or false, without quotes");
  }
  if (type === "quantity") {
    const text = String(value).trim();
    return parseQuantity(text) === undefined ? fail(quantityAdvice(text)) : text;
  }
  if (type === "int32" || type === "int64" || (type === "intOrString" && typeof value === "number")) {
    if (typeof value !== "number" || !Number.isInteger(value)) return fail(integerAdvice(node));
    const fits = type === "int64" ? Number.isSafeInteger(value) : value >= -INT32_LIMIT && value < INT32_LIMIT;
    return fits ? value : fail("is too large. Use a smaller number");
  }
  if (typeof value !== "string") return fail(`must be text, not ${describe(node)}. Put it in quotes`);
  if (type.startsWith("=")) {
    const choices = type.slice(1).split("|");
    if (choices.includes(value)) return value;
    return value === "" ? undefined : fail(choiceAdvice(value, choices.filter(Boolean)));
  }
  if (type === "base64") {
    const joined = value.replace(/[\r\n]/g, "");
    if (joined.length % 4 === 0 && /^[A-Za-z0-9+/]*={0,2}$/.test(joined)) return joined;
    return fail(
      `is not base64. Encode it, or put plain text under ${field.path.startsWith("data") ? "stringData" : "data"}`,
    );
  }
  if (value.includes("\0") && !FILE_CONTENT.test(field.path)) {
    return fail("holds a NUL character, which no name, path, argument or variable can carry. Remove it");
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

function choiceAdvice(value: string, choices: string[]): string {
  const near = closest(value, choices);
  const advice = near ? `Did you mean "${near}"?` : `Use one of ${choices.slice(0, 40).join(", ")}`;
  return `cannot be ${quoted(value)}. ${advice}`;
}

function quantityAdvice(text: string): string {
  const [, amount, prefix] = /^(\d{1,20}(?:\.\d{1,20})?) ?([kmgt])i?b?$/i.exec(text) ?? [];
  const advice = prefix ? `For bytes, write ${amount}${prefix.toUpperCase()}i` : "Write it like 250m, 0.5, 64Mi or 1G";
  return `${quoted(text)} is not a quantity. ${advice}`;
}

import { isIP } from "node:net";
import { quoted } from "../diagnostics";
import type { Field } from "../field";

export interface TextRule {
  test(text: string): boolean;
  /** `wanted` completes the message "Use ...". */
  wanted: string;
}

const LABEL = /^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/;
const WORD = /^[A-Za-z0-9]([-\w.]*[A-Za-z0-9])?$/;
const ENDS = "with a letter or digit at each end";

export const DNS_LABEL: TextRule = {
  test: (text) => text.length <= 63 && LABEL.test(text),
  wanted: `up to 63 lower-case letters, digits and "-", ${ENDS}`,
};

export const DNS_SUBDOMAIN: TextRule = {
  test: (text) => text.length <= 253 && text.split(".").every((part) => LABEL.test(part)),
  wanted: `up to 253 lower-case letters, digits, "-" and ".", ${ENDS}`,
};

export const QUALIFIED_NAME: TextRule = {
  test(text) {
    const slash = text.indexOf("/");
    const name = text.slice(slash + 1);
    return name.length <= 63 && WORD.test(name) && (slash < 0 || DNS_SUBDOMAIN.test(text.slice(0, slash)));
  },
  wanted: `up to 63 letters, digits, "-", "_" and ".", ${ENDS}, after an optional prefix such as example.com/`,
};

export const LABEL_VALUE: TextRule = {
  test: (text) => text === "" || (text.length <= 63 && WORD.test(text)),
  wanted: `up to 63 letters, digits, "-", "_" and ".", ${ENDS}`,
};

export const PORT_NAME: TextRule = {
  test: (text) => text.length <= 15 && LABEL.test(text) && /[a-z]/.test(text) && !text.includes("--"),
  wanted: 'up to 15 lower-case letters, digits and single "-" between them, with at least one letter',
};

/** A key of a ConfigMap or a Secret must be valid as a file's name. */
export const DATA_KEY: TextRule = {
  test: (text) => /^[-\w.]{1,253}$/.test(text) && text !== "." && !text.startsWith(".."),
  wanted: 'up to 253 letters, digits, "-", "_" and ".", other than "." and not beginning with ".."',
};

export const ENV_NAME: TextRule = {
  test: (text) => /^[ -<>-~]+$/.test(text),
  wanted: 'printable ASCII characters other than "="',
};

export const IP_ADDRESS: TextRule = {
  test: (text) => isIP(text) !== 0 && !text.includes("%"),
  wanted: "an IP address such as 10.0.0.1, with no leading zeros",
};

export function hasBackstep(path: string): boolean {
  return path.split("/").includes("..");
}

export const INNER_PATH: TextRule = {
  test: (text) => !text.startsWith("/") && !hasBackstep(text),
  wanted: 'a relative path with no ".." in it',
};

/** Names that begin with two dots are kept for the links that make a volume's updates atomic. */
export const ITEM_PATH: TextRule = {
  test: (text) => INNER_PATH.test(text) && !/^(\.\/+)*(\.\.|\.?$)/.test(text),
  wanted: 'the relative path of a file, with no ".." in it or at its start',
};

/** Empty text is not checked, because an API server treats it as absent. */
export function checkText(field: Field<string>, rule: TextRule): void {
  if (field.value && !rule.test(field.value)) field.error(`${quoted(field.value)} is not valid. Use ${rule.wanted}`);
}

export function requireText(field: Field<string>, rule?: TextRule): void {
  if (!field.value) field.error("is required. Add it");
  else if (rule) checkText(field, rule);
}

export function checkChoice(field: Field<string>, choices: string[]): void {
  if (field.value !== undefined && !choices.includes(field.value))
    field.error(`cannot be ${quoted(field.value)}. Use one of ${choices.join(", ")}`);
}

export function checkRange(field: Field<number>, least: number, most = Number.POSITIVE_INFINITY): void {
  if (field.value === undefined || (field.value >= least && field.value <= most)) return;
  const range = Number.isFinite(most) ? `from ${least} to ${most}` : `of ${least} or more`;
  field.error(`cannot be ${field.value}. Use a number ${range}`);
}

export function checkPort(field: Field<number>): void {
  checkRange(field, 1, 65535);
}

export function checkPortOrName(field: Field<number | string>): void {
  const { value } = field;
  if (typeof value === "number") checkPort(field.holding(value));
  else if (value && /^\d+$/.test(value)) field.error("is a number in quotes, which reads as a name. Remove the quotes");
  else requireText(field.holding(value), PORT_NAME);
}

/** Reports each field whose value an earlier one has. */
export function checkUnique(fields: Field<string>[]): void {
  const first = new Map<string, Field<string>>();
  for (const field of fields) {
    if (!field.value) continue;
    const earlier = first.get(field.value);
    if (earlier) field.error(`${quoted(field.value)} is already used on line ${earlier.line}. Change one of them`);
    else first.set(field.value, field);
  }
}

export function checkOneOf<T>(field: Field<T>, keys: readonly string[]): void {
  const [first, second] = keys.filter((key) => field.child(key).present);
  if (first === undefined) field.error(`needs one of ${keys.join(", ")}`);
  else if (second !== undefined) field.error(`has both ${first} and ${second}. Keep one`, field.child(second).line);
}

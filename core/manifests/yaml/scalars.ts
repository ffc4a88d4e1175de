export type ScalarValue = string | number | boolean | null;

const NULL = /^(?:|~|null|Null|NULL)$/;
const TRUE = /^(?:y|Y|yes|Yes|YES|true|True|TRUE|on|On|ON)$/;
const FALSE = /^(?:n|N|no|No|NO|false|False|FALSE|off|Off|OFF)$/;
const NOT_FINITE = /^(?:[+-]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))$/;
const PREFIXED_INTEGER = /^([+-]?)(?:(0x[\da-f]+|0o[0-7]+|0b[01]+)|0([0-7]+))$/i;
const DECIMAL = /^[+-]?(?:\.\d+|\d+(?:\.\d*)?)(?:e[+-]?\d+)?$/i;

/**
 * Resolves an unquoted value as kubectl does. That is neither YAML 1.1 nor 1.2: `0644` and `0o644` are both octal and
 * `yes` is true, but dates and `1:30` stay text.
 */
export function resolvePlain(text: string): ScalarValue {
  if (NULL.test(text)) return null;
  if (TRUE.test(text)) return true;
  if (FALSE.test(text)) return false;
  if (NOT_FINITE.test(text)) return Number.NaN;
  if (!/^[\d+.-]/.test(text)) return text;
  const digits = text.replaceAll("_", "");
  const [, sign, prefixed, octal] = PREFIXED_INTEGER.exec(digits) ?? [];
  if (sign !== undefined) return (sign === "-" ? -1 : 1) * Number(prefixed ?? `0o${octal}`);
  return DECIMAL.test(digits) && Number.isFinite(Number(digits)) ? Number(digits) : text;
}

/** Resolves a value with a tag such as `!!str`. kubectl reads a value under a tag that it does not know as text. */
export function resolveTagged(tag: string, text: string): ScalarValue {
  const name = tag.replace("tag:yaml.org,2002:", "");
  if (name === "binary") return Buffer.from(text, "base64").toString();
  return ["int", "float", "bool", "null"].includes(name) ? resolvePlain(text) : text;
}

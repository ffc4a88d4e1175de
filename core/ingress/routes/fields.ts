import { isIP } from "node:net";
import { isObject } from "../../lib/json";
import { didYouMean, quoted } from "../../manifests/diagnostics";
import { headerName } from "./match";
import { closeRoute } from "./problem";
import { goRegexp } from "./regexp";

/**
 * A Field checks a free-form value that goes into Traefik's file, and returns it in Traefik's type. One unknown field,
 * wrong type or empty struct would make Traefik refuse the file of all apps. `path` names the value in a message.
 */
export type Field<T> = (value: unknown, path: string) => T;

type Checked<Fields> = { [Name in keyof Fields]?: Fields[Name] extends Field<infer T> ? T : never };

const DURATION = /^(\d{1,5}(\.\d{1,9})?(ns|us|ms|s|m|h)){1,4}$|^\d{1,9}$/;
const NOT_IN_HEADER = /[^\t -~\u00a0-\uffff]/;

function wrong(path: string, wanted: string): never {
  return closeRoute(`${path} must be ${wanted}`);
}

export const text: Field<string> = (value, path) =>
  value instanceof Object || value === null ? wrong(path, "text") : String(value);

export const boolean: Field<boolean> = (value, path) =>
  /^(true|false)$/i.test(text(value, path)) ? /^true$/i.test(String(value)) : wrong(path, "true or false");

export const integer: Field<number> = (value, path) =>
  /^-?\d{1,15}$/.test(text(value, path)) ? Number(value) : wrong(path, "a whole number");

export const duration: Field<string> = (value, path) =>
  DURATION.test(text(value, path)) ? String(value) : wrong(path, "a duration such as 500ms or 1m");

export const regexp: Field<string> = (value, path) => goRegexp(text(value, path));

export const header: Field<string> = (value, path) => headerName(text(value, path));

export const headerValue: Field<string> = (value, path) => {
  const line = text(value, path)
    .trim()
    .replace(/\s*\n\s*/g, " ");
  return NOT_IN_HEADER.test(line) ? wrong(path, "text with no control character") : line;
};

export const statusRange: Field<string> = (value, path) =>
  /^[1-5]\d\d(-[1-5]\d\d)?$/.test(text(value, path)) ? String(value) : wrong(path, "a status such as 404 or 500-599");

export const addressRange: Field<string> = (value, path) => {
  const range = text(value, path).trim();
  const [, address = "", bits = "0"] = /^([\da-fA-F.:]+)(?:\/(0|[1-9]\d*))?$/.exec(range) ?? [];
  if (isIP(address) !== 0 && Number(bits) <= (isIP(address) === 4 ? 32 : 128)) return range;
  return closeRoute(`${path} has ${quoted(range)}, which is not an address or a range. Write one such as 10.0.0.0/8`);
};

export function choice(...allowed: string[]): Field<string> {
  return (value, path) => {
    const word = text(value, path).toLowerCase();
    return allowed.includes(word) ? word : wrong(path, `one of ${allowed.join(", ")}`);
  };
}

export function listOf<T>(item: Field<T>): Field<T[]> {
  return (value, path) => (Array.isArray(value) ? value.map((one) => item(one, path)) : wrong(path, "a list"));
}

export function mapOf<T>(key: Field<string>, member: Field<T>): Field<Record<string, T>> {
  return (value, path) => {
    if (!isObject(value)) return wrong(path, "a map");
    return Object.fromEntries(Object.entries(value).map(([name, one]) => [key(name, path), member(one, path)]));
  };
}

/** struct leaves out the members that are empty, and then insists on the `required` ones. */
export function struct<Fields extends Record<string, Field<unknown>>>(
  fields: Fields,
  ...required: (keyof Fields & string)[]
): Field<Checked<Fields>> {
  return (value, path) => {
    if (!isObject(value)) return wrong(path, "a map");
    const checked: Record<string, unknown> = {};
    for (const [name, written] of Object.entries(value)) {
      const field = Object.hasOwn(fields, name) ? fields[name] : undefined;
      if (!field)
        closeRoute(`${path} has no field ${quoted(name)}. ${didYouMean(name, Object.keys(fields), "Remove it")}`);
      const member = written === undefined || written === "" ? undefined : field(written, `${path}.${name}`);
      if (!isEmpty(member)) checked[name] = member;
    }
    const missing = required.find((name) => checked[name] === undefined);
    return missing ? closeRoute(`${path} needs ${missing}. Add it`) : (checked as Checked<Fields>);
  };
}

export function isEmpty(value: unknown): boolean {
  return value === undefined || (value instanceof Object && Object.keys(value).length === 0);
}

export function commaSeparated(list: string | undefined): string[] {
  return (list ?? "").split(",").flatMap((item) => item.trim() || []);
}

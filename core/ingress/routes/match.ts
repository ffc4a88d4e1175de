import { quoted } from "../../manifests/diagnostics";
import { closeRoute } from "./problem";
import { escapeRegexp, goRegexp, literalEnd, literalStart } from "./regexp";

/** A HostMatch picks requests by their host. */
export interface HostMatch {
  /** This is a host name, or `*` and the end of one. It is absent for every host. */
  name?: string;
  rule?: string;
}

/** A PathMatch picks requests by their path. */
export interface PathMatch {
  /** A `prefix` ends at a slash or at the end of the path, and a `text-prefix` may end anywhere. */
  type: "exact" | "prefix" | "text-prefix" | "regexp";
  /** Every path that matches begins with this text. */
  literal: string;
  /** This is the path as the user wrote it. */
  written: string;
  rule?: string;
}

/** A Match picks the requests of one route. */
export interface Match {
  host: HostMatch;
  path: PathMatch;
  /** These are further matchers in Traefik's syntax, all of which must hold. */
  conditions: string[];
}

export const EVERY_HOST: HostMatch = {};
export const EVERY_PATH: PathMatch = { type: "prefix", literal: "", written: "/" };

const HOST_NAME = /^(\*\.)?[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*$/;
const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]{1,256}$/;
/** Traefik matches a path with all its escapes decoded, except those of `%` and of RFC 3986's reserved characters. */
const DECODED_ESCAPES = /(?:%(?!2[13-9A-CF]|3[ABDF]|40|5[BD])[\dA-F]{2})+/gi;
const SLASH = "(?:/|%2[Ff])";

/** matcher writes one matcher of a rule. Its values are Go strings, so none of them can end the matcher. */
export function matcher(name: string, ...values: string[]): string {
  const literals = values.map((value) => (/^[ -_a-~]*$/.test(value) ? `\`${value}\`` : JSON.stringify(value)));
  return `${name}(${literals.join(", ")})`;
}

export function anyOf(rules: string[]): string {
  return rules.length === 1 ? rules.join("") : `(${rules.join(" || ")})`;
}

export function hostName(written: string): string {
  const name = written.toLowerCase().replace(/\.$/, "");
  if (name.length <= 253 && HOST_NAME.test(name)) return name;
  return closeRoute(`${quoted(written)} is not a host name. Write one such as shop.example.com or *.example.com`);
}

export function headerName(name: string): string {
  return HEADER_NAME.test(name) ? name : closeRoute(`${quoted(name)} is not the name of a header. Correct it`);
}

/** hostMatch matches a host name. The `*` of a wildcard stands for one label, or for any number of them. */
export function hostMatch(written: string | undefined, wildcard: "one-label" | "labels" = "one-label"): HostMatch {
  if (!written || written === "*") return EVERY_HOST;
  const name = hostName(written);
  if (!name.startsWith("*")) return { name, rule: matcher("Host", name) };
  const labels = wildcard === "labels" ? ".+" : "[^.]+";
  return { name, rule: matcher("HostRegexp", `^${labels}${escapeRegexp(name.slice(1))}\\.?$`) };
}

/** hostRegexpMatch confines a pattern to the hosts that end as it does, so that it ranks as a wildcard of that length. */
export function hostRegexpMatch(pattern: string): HostMatch {
  const end = literalEnd(goRegexp(pattern));
  const rule = matcher("HostRegexp", pattern);
  if (end === "") return { rule };
  return { name: `*${end}`, rule: `${rule} && ${matcher("HostRegexp", `${escapeRegexp(end)}\\.?$`)}` };
}

/** coversHost tells whether every host of `inner` may be one of `outer`. Either may be a wildcard, or absent. */
export function coversHost(outer: string | undefined, inner: string | undefined): boolean {
  return outer === undefined || outer === inner || (outer.startsWith("*") && !!inner?.endsWith(outer.slice(1)));
}

export function pathMatch(type: Exclude<PathMatch["type"], "regexp">, written: string): PathMatch {
  if (!written.startsWith("/")) closeRoute(`the path ${quoted(written)} does not begin with a slash. Add one`);
  const path = written.replace(DECODED_ESCAPES, (escapes) =>
    Buffer.from(escapes.replaceAll("%", ""), "hex").toString(),
  );
  // Traefik joins the repeated slashes of a request before it routes it.
  const literal = path.replace(/\/+/g, "/");
  if (type === "exact") return { type, literal, written, rule: matcher("Path", literal) };
  if (literal === "/") return EVERY_PATH;
  if (type === "text-prefix") return { type, literal, written, rule: matcher("PathPrefix", literal) };
  const stem = literal.replace(/\/$/, "");
  return { type, literal: stem, written, rule: anyOf([matcher("Path", stem), matcher("PathPrefix", `${stem}/`)]) };
}

export function pathRegexpMatch(pattern: string, written = pattern): PathMatch {
  const literal = literalStart(pattern).replace(/^\/$/, "");
  return { type: "regexp", literal, written, rule: matcher("PathRegexp", goRegexp(pattern)) };
}

/** pathsAround matches at least all that a path could mean. A route whose own path is unusable closes these. */
export function pathsAround(written: string): PathMatch {
  const literal = literalStart(`^/${written.replace(/^(\(\?i\))?\^?\/?/, "")}`).replace(/[^ -~].*/s, "");
  if (literal.length <= 1) return { type: "regexp", literal: "", written };
  return { ...pathRegexpMatch(`(?i)^${escapeRegexp(literal.slice(0, 1000))}`), written };
}

/**
 * disguisedPath matches the requests that reach a path only once `%2F` is decoded, such as `/admin%2Fusers` and
 * `/x%2F..%2Fadmin` for `/admin`. Traefik would pass them to the route for `/`, whose app may decode them. It ignores
 * case too, as some apps and nginx's regular expressions do.
 */
function disguisedPath({ type, literal }: PathMatch): string | undefined {
  if (type === "regexp" || literal.length <= 1) return undefined;
  const gap = `${SLASH}+(?:(?:.*${SLASH})?\\.\\.?${SLASH}+)?`;
  const end = { exact: "$", prefix: `(?:${SLASH}|$)`, "text-prefix": "" }[type];
  return matcher("PathRegexp", `(?i)^${literal.split("/").map(escapeRegexp).join(gap)}${end}`);
}

/** ruleOf writes a Match in Traefik's syntax. A guarded route also takes the disguised forms of its path. */
export function ruleOf({ host, path, conditions }: Match, isGuarded = false): string {
  const disguised = isGuarded ? disguisedPath(path) : undefined;
  const paths = disguised && path.rule ? anyOf([path.rule, disguised]) : path.rule;
  return [host.rule, paths, ...conditions].filter(Boolean).join(" && ") || matcher("PathPrefix", "/");
}

/** hostRank orders hosts by how few requests they take: a name, then wildcards by their length, then every host. */
export function hostRank(name: string | undefined): number {
  if (name === undefined) return 0;
  return name.startsWith("*") ? name.length : Number.MAX_SAFE_INTEGER;
}

import { quietly } from "../../lib/errors";
import { quoted } from "../../manifests/diagnostics";
import { addressRange } from "./fields";
import {
  EVERY_HOST,
  EVERY_PATH,
  type HostMatch,
  headerName,
  hostMatch,
  hostRank,
  hostRegexpMatch,
  type Match,
  matcher,
  type PathMatch,
  pathMatch,
  pathRegexpMatch,
} from "./match";
import { checkReadable, closeRoute } from "./problem";
import { escapeRegexp, goRegexp } from "./regexp";

/** A Term is one matcher of a rule. A host or a path that is not negated also says what the route claims. */
interface Term {
  rule: string;
  host?: HostMatch;
  path?: PathMatch;
}

/** Alternatives are a rule multiplied out: it holds if all the terms of one alternative do. */
type Alternatives = Term[][];

const MAX_ALTERNATIVES = 256;
const MAX_TOKENS = 4096;
const TOKEN = /&&|\|\||[!(),]|\w+|`[^`]*`|"(?:\\.|[^"\\])*"|\S/gs;
/** Traefik 2 writes a regular expression inside a host or a path as `{name:pattern}`. */
const PLACEHOLDER = /\{[A-Za-z_]\w*(?::((?:[^{}]|\{[^{}]*\})+))?\}/;

function fromPlaceholders(template: string, anything: string): string {
  const pieces: (string | undefined)[] = template.split(PLACEHOLDER);
  return pieces
    .map((piece, index) => (index % 2 === 0 ? escapeRegexp(piece ?? "") : `(?:${piece ?? anything})`))
    .join("");
}

function hostTerm(host: HostMatch): Term {
  return { host, rule: host.rule ?? matcher("PathPrefix", "/") };
}

function pathTerm(path: PathMatch): Term {
  return { path, rule: path.rule ?? matcher("PathPrefix", "/") };
}

function pathOrTemplate(type: "exact" | "text-prefix", value: string): Term {
  if (!PLACEHOLDER.test(value)) return pathTerm(pathMatch(type, value));
  return pathTerm(pathRegexpMatch(`^${fromPlaceholders(value, "[^/]+")}${type === "exact" ? "$" : ""}`, value));
}

/** These matchers take one value. Traefik 2 lets them take several, of which any may match. */
const ONE_VALUE: Record<string, (value: string) => Term> = {
  host: (value) => hostTerm(hostMatch(value)),
  hostheader: (value) => hostTerm(hostMatch(value)),
  hostregexp: (value) =>
    hostTerm(hostRegexpMatch(PLACEHOLDER.test(value) ? `^${fromPlaceholders(value, "[^.]+")}$` : value)),
  path: (value) => pathOrTemplate("exact", value),
  pathprefix: (value) => pathOrTemplate("text-prefix", value),
  pathregexp: (value) => pathTerm(pathRegexpMatch(value)),
  method: (value) => ({ rule: matcher("Method", value) }),
  clientip: (value) => ({ rule: matcher("ClientIP", addressRange(value, "ClientIP")) }),
};

const TWO_VALUES: Record<string, (name: string, value: string) => string> = {
  header: (name, value) => matcher("Header", headerName(name), value),
  headerregexp: (name, value) => matcher("HeaderRegexp", headerName(name), goRegexp(value)),
  query: (name, value) => matcher("Query", name, value),
  queryregexp: (name, value) => matcher("QueryRegexp", name, goRegexp(value)),
};

/** termsOf returns terms of which any may hold. */
function termsOf(written: string, values: string[]): Term[] {
  const name = written.toLowerCase().replace(/^headers/, "header");
  if (values.includes("")) closeRoute(`${written} in its match has an empty value. Fill it in`);
  const read = Object.hasOwn(ONE_VALUE, name) ? ONE_VALUE[name] : undefined;
  if (read) return values.map(read);
  if (!Object.hasOwn(TWO_VALUES, name))
    closeRoute(`${quoted(written)} in its match is not one of Traefik's matchers. Correct it`);
  const isQuery = name.startsWith("query");
  const [key = "", value, third] = isQuery && values.length === 1 ? values.join("").split(/=(.+)/s, 2) : values;
  if (isQuery && !value && key) return [{ rule: matcher("Query", key) }];
  if (!key || !value || third) return closeRoute(`${written} in its match takes a name and a value`);
  return [{ rule: TWO_VALUES[name]?.(key, value) ?? "" }];
}

function either(a: Alternatives, b: Alternatives): Alternatives {
  return bounded(a.length + b.length) && [...a, ...b];
}

function both(a: Alternatives, b: Alternatives): Alternatives {
  return bounded(a.length * b.length) && a.flatMap((left) => b.map((right) => [...left, ...right]));
}

function bounded(count: number): true {
  return (
    count <= MAX_ALTERNATIVES ||
    closeRoute(`its match has more than ${MAX_ALTERNATIVES} combinations. Split it into several routes`)
  );
}

/** negation keeps a negated part whole, since it claims no host or path. */
function negation(alternatives: Alternatives): Alternatives {
  const rule = alternatives.map((terms) => terms.map(({ rule }) => rule).join(" && ")).join(" || ");
  return [[{ rule: `!(${rule})` }]];
}

class RuleParser {
  readonly #tokens: string[];
  #at = 0;

  constructor(rule: string) {
    this.#tokens = rule.match(TOKEN) ?? [];
    if (this.#tokens.length > MAX_TOKENS) closeRoute("its match is too long. Split it into several routes");
  }

  parse(): Alternatives {
    const alternatives = this.#or();
    return this.#at === this.#tokens.length ? alternatives : this.#unexpected();
  }

  #unexpected(): never {
    const token = this.#tokens[this.#at];
    const fault = token === undefined ? "ends too soon" : `has an unexpected ${quoted(token)}`;
    return closeRoute(`its match ${fault}. Write it like Host(\`example.com\`) && PathPrefix(\`/api\`)`);
  }

  #take(token: string): boolean {
    const isNext = this.#tokens[this.#at] === token;
    if (isNext) this.#at++;
    return isNext;
  }

  #or(): Alternatives {
    let alternatives = this.#and();
    while (this.#take("||")) alternatives = either(alternatives, this.#and());
    return alternatives;
  }

  #and(): Alternatives {
    let alternatives = this.#operand();
    while (this.#take("&&")) alternatives = both(alternatives, this.#operand());
    return alternatives;
  }

  #operand(): Alternatives {
    if (this.#take("!")) return negation(this.#operand());
    const alternatives = this.#take("(") ? this.#or() : this.#matcher();
    return this.#take(")") ? alternatives : this.#unexpected();
  }

  #matcher(): Alternatives {
    const name = this.#tokens[this.#at] ?? "";
    if (!/^\w+$/.test(name) || !this.#take(name) || !this.#take("(")) this.#unexpected();
    const values = [this.#text()];
    while (this.#take(",")) values.push(this.#text());
    return either(
      [],
      termsOf(name, values).map((term) => [term]),
    );
  }

  #text(): string {
    const token = this.#tokens[this.#at] ?? "";
    const text = /^`.*`$/s.test(token)
      ? token.slice(1, -1)
      : token.startsWith('"') && quietly(() => String(JSON.parse(token)));
    return typeof text === "string" && this.#take(token) ? text : this.#unexpected();
  }
}

function matchOf(terms: Term[]): Match {
  const [hostTerm] = terms.filter(({ host }) => host).sort((a, b) => hostRank(b.host?.name) - hostRank(a.host?.name));
  const [pathTerm] = terms
    .filter(({ path }) => path)
    .sort((a, b) => (b.path?.literal.length ?? 0) - (a.path?.literal.length ?? 0));
  const conditions = terms.filter((term) => term !== hostTerm && term !== pathTerm).map(({ rule }) => rule);
  return { host: hostTerm?.host ?? EVERY_HOST, path: pathTerm?.path ?? EVERY_PATH, conditions };
}

/**
 * matchesOf reads the `match` of an IngressRoute, in the syntax of Traefik 3 or 2. It returns one Match for each host and
 * path, so that each has an owner and a rank. Only what is written anew from these reaches the proxy.
 */
export function matchesOf(rule: string): Match[] {
  const matches = new RuleParser(rule).parse().map(matchOf);
  checkReadable(matches);
  return matches;
}

/**
 * hostsMentioned finds the hosts in a rule that cannot be read, so that they can be closed. A pattern that cannot be read
 * either may mean every host. What is no host name comes back as its text.
 */
export function hostsMentioned(rule: string): (HostMatch | string)[] {
  const hosts = [...rule.matchAll(/\bHost(\w*)\s*\((\s*`[^`]*`\s*(?=\))|[^)]*)/gi)].flatMap(
    ([, variant = "", values = ""]) => {
      if (/regex/i.test(variant)) {
        const pattern = /^`([^`]*)`$/.exec(values.trim())?.[1] ?? "";
        return [quietly(() => matchesOf(matcher("HostRegexp", pattern))[0]?.host) ?? EVERY_HOST];
      }
      return (values.match(/[^\s`"'(),&|]+/g) ?? []).map((name) => quietly(() => hostMatch(name)) ?? name);
    },
  );
  return hosts.length > 0 ? hosts : [EVERY_HOST];
}

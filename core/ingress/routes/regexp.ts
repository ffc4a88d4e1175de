import { quoted } from "../../manifests/diagnostics";
import { closeRoute } from "./problem";

const MAX_REPEATS = 1000;
const MAX_LENGTH = 4096;
const MAX_DEPTH = 100;

const CHARACTER_ESCAPE = String.raw`\\(?:[afnrtv]|x[0-7][\dA-Fa-f]|[ -/:-@[-\x60{-~])`;
const CLASS_ESCAPE = String.raw`\\(?:[dDsSwW]|[pP](?:[LMNPSZ]|\{(?:[LMNPSZ]|L[lu]|Nd)\}))`;
const POSIX_CLASS = String.raw`\[:\^?(?:alnum|alpha|ascii|blank|cntrl|digit|graph|lower|print|punct|space|upper|word|xdigit):\]`;
const MEMBER = String.raw`(${CHARACTER_ESCAPE}|(?!\[:)[^\\\]])`;
const CLASS_ITEM = new RegExp(`${POSIX_CLASS}|${CLASS_ESCAPE}|${MEMBER}(?:-(?!\\])${MEMBER}|(?!-[^\\]]))`, "uy");
const ATOM = new RegExp(String.raw`${CHARACTER_ESCAPE}|${CLASS_ESCAPE}|\\[AzbB]|[^\\()[|*+?]`, "uy");
const REPEAT = /(?:[*+?]|\{(\d+)(?:,(\d*))?\})\??/y;
const FLAGS = /\(\?(?:[imsU]+(?:-[imsU]+)?|-[imsU]+)\)/y;
const GROUP = /\((?:\?(?:P?<(\w+)>|[imsU]*(?:-[imsU]+)?:)|(?!\?))/y;
const CONTROL_ESCAPES: Record<string, number> = { a: 7, t: 9, n: 10, v: 11, f: 12, r: 13 };

function codeOf(member: string): number {
  if (member.startsWith("\\x")) return Number.parseInt(member.slice(2), 16);
  if (!member.startsWith("\\")) return member.codePointAt(0) ?? 0;
  return CONTROL_ESCAPES[member.charAt(1)] ?? member.charCodeAt(1);
}

/**
 * GoSyntax accepts the common part of the syntax of Go's `regexp`, and nothing that Go refuses. JavaScript's parser
 * would not do: Traefik drops a router with a look-ahead, and its requests then go to the next router.
 */
class GoSyntax {
  #at = 0;
  readonly #groupNames = new Set<string>();

  constructor(private readonly pattern: string) {}

  isValid(): boolean {
    return this.#alternatives(0) <= MAX_REPEATS && this.#at === this.pattern.length;
  }

  #take(token: RegExp): RegExpExecArray | null {
    token.lastIndex = this.#at;
    const found = token.exec(this.pattern);
    if (found) this.#at = token.lastIndex;
    return found;
  }

  /** Each of these methods returns how often the innermost part repeats, or Infinity for a mistake. */
  #alternatives(depth: number): number {
    let most = 1;
    while (most <= MAX_REPEATS && this.#at < this.pattern.length && this.pattern[this.#at] !== ")") {
      if (!this.#take(/\|/y) && !this.#take(FLAGS)) most = Math.max(most, this.#atom(depth) * this.#repeat());
    }
    return most;
  }

  #atom(depth: number): number {
    if (this.#take(REPEAT)) return Infinity;
    if (this.#take(ATOM)) return 1;
    if (this.#take(/\[\^?/y)) return this.#class();
    const group = this.#take(GROUP);
    if (!group || depth > MAX_DEPTH || this.#groupNames.has(group[1] ?? "")) return Infinity;
    if (group[1]) this.#groupNames.add(group[1]);
    const repeats = this.#alternatives(depth + 1);
    return this.#take(/\)/y) ? repeats : Infinity;
  }

  #repeat(): number {
    const [, least = "1", most] = this.#take(REPEAT) ?? [];
    return most && Number(most) < Number(least) ? Infinity : Math.max(1, Number(most || least));
  }

  #class(): number {
    do {
      const item = this.#take(CLASS_ITEM);
      if (!item || (item[1] && item[2] && codeOf(item[1]) > codeOf(item[2]))) return Infinity;
    } while (!this.#take(/\]/y));
    return 1;
  }
}

export function isGoRegexp(pattern: string): boolean {
  return pattern !== "" && pattern.length <= MAX_LENGTH && new GoSyntax(pattern).isValid();
}

/** goRegexp returns the pattern, or closes the route if Traefik could not compile it. */
export function goRegexp(pattern: string): string {
  if (isGoRegexp(pattern)) return pattern;
  return closeRoute(
    `${quoted(pattern)} is not a regular expression that the proxy can use. Write it in Go's syntax, with no look-ahead or back-reference`,
  );
}

export function escapeRegexp(text: string): string {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
}

/** escapeReplacement keeps a `$` in the replacement of a regular expression from naming a group. */
export function escapeReplacement(text: string): string {
  return text.split("$").join("$$");
}

function hasOuterAlternative(pattern: string): boolean {
  let depth = 0;
  for (const character of pattern.replace(/\\.|\[\^?(?:\\.|\[:\^?\w+:\]|[^\]\\])*\]/gs, "")) {
    if (character === "|" && depth === 0) return true;
    depth += Number(character === "(") - Number(character === ")");
  }
  return false;
}

/** literalStart returns the text that every match begins with: `/api` for `^/api(/|$)(.*)`. */
export function literalStart(pattern: string): string {
  if (hasOuterAlternative(pattern)) return "";
  const [, literal = ""] = /^(?:\(\?i\))?\^((?:(?:\\\W|[^\\^$.*+?()[\]{}|])(?![*?{]))*)/u.exec(pattern) ?? [];
  return literal.replace(/\\(.)/gs, "$1");
}

/** literalEnd returns the end of a host name that a pattern spells out: `.example.com` for `^.+\.example\.com$`. */
export function literalEnd(pattern: string): string {
  if (hasOuterAlternative(pattern)) return "";
  const tokens = pattern.replace(/\$$/, "").match(/\\x..|\\[pP].|\\.|./gs) ?? [];
  const start = tokens.findLastIndex((token) => !/^(\\[.-]|[a-z0-9-])$/.test(token)) + 1;
  return tokens.slice(start).join("").replaceAll("\\", "");
}

/** greaterThan returns a pattern for the whole numbers above a limit, such as 26 to 29, 30 to 99 and longer ones for 25. */
export function greaterThan(limit: number): string {
  const digits = String(limit);
  const sameLength = [...digits].flatMap((digit, at) =>
    digit === "9" ? [] : `${digits.slice(0, at)}[${Number(digit) + 1}-9]\\d{${digits.length - at - 1}}`,
  );
  return `^0*(${[`[1-9]\\d{${digits.length},}`, ...sameLength].join("|")})$`;
}

/** wholeMatch anchors a pattern at both ends. It adds no group where none is needed, so that `literalStart` sees its start. */
export function wholeMatch(pattern: string): string {
  return hasOuterAlternative(pattern) ? `^(?:${pattern})$` : `^${pattern}$`;
}

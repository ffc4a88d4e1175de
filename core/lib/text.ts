import { distance } from "fastest-levenshtein";

// This matches control characters, and the marks that reorder the text around them.
const UNPRINTABLE = /[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;
const SHORT_ESCAPES: Record<string, string> = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

/** Escapes text into one line that is safe to show on a terminal, whatever a pod or a manifest put in it. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (character) => {
    const code = character.charCodeAt(0).toString(16);
    return SHORT_ESCAPES[character] ?? (code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`);
  });
}

/** Escapes like `printable`, but keeps line breaks. */
export function printableLines(text: string): string {
  return text.split("\n").map(printable).join("\n");
}

export function truncate(text: string, limit: number): string {
  return text.length > limit ? `${text.slice(0, limit - 1)}…` : text;
}

/** Returns up to three candidates that `word` may be a misspelling or the beginning of, best first. */
export function nearest(word: string, candidates: Iterable<string>): string[] {
  const typed = word.toLowerCase();
  const tolerance = Math.max(2, Math.floor(typed.length / 3));
  return [...new Set(candidates)]
    .map((candidate) => ({ candidate, cost: slipCost(typed, candidate.toLowerCase()) }))
    .filter(
      ({ candidate, cost }) => cost <= tolerance || (typed.length > 1 && candidate.toLowerCase().startsWith(typed)),
    )
    .sort((a, b) => a.cost - b.cost)
    .slice(0, 3)
    .map(({ candidate }) => candidate);
}

/** Two swapped letters count as one typo, since that is a likely one. */
function slipCost(typed: string, meant: string): number {
  const cost = distance(typed, meant);
  return cost === 2 && [...typed].sort().join() === [...meant].sort().join() ? 1 : cost;
}

export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/** Quotes text as one word of a shell command that the user may paste. */
export function shellWord(text: string): string {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

const LONGEST_NAME = 255;

/** Shortens a file name to the longest allowed, and keeps the `ending` that makes it unique. */
export function fittedName(name: string, ending: string): string {
  return name.slice(0, LONGEST_NAME - ending.length) + ending;
}

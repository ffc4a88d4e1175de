/** A column narrower than this is harder to read than text that hangs under the start of its line. */
const NARROWEST_COLUMN = 24;
const HANG = 4;
/** A command that ends a line counts as one word, so that it can be pasted. */
const WORDS = / *(?:(?<=: )(?:podwright|kompose|kubectl|helm) .*|[^ ]+)/g;

/** Undefined for a pipe or a file. */
export function widthOf({ isTTY, columns }: { isTTY?: boolean; columns?: number }): number | undefined {
  return (isTTY && columns) || undefined;
}

/** Folds long lines for a terminal. A pipe or a file gets them whole. */
export function fitTo(stream: { isTTY?: boolean; columns?: number }, text: string): string {
  const columns = widthOf(stream);
  if (!columns) return text;
  return text
    .split("\n")
    .flatMap((line) => wrapLine(line, columns))
    .join("\n");
}

/** Wraps a line between words, and continues under its last column. A word is never cut: it may be a path to copy. */
function wrapLine(line: string, width: number): string[] {
  if (Bun.stringWidth(line) <= width) return [line];
  const margin = /^ */.exec(line)?.[0] ?? "";
  const columns = /^.* {3}(?=\S)/.exec(line)?.[0] ?? "";
  const room = columns.trim() ? width - Bun.stringWidth(columns) : Number.NEGATIVE_INFINITY;
  const below = " ".repeat(margin.length + HANG);
  const wordsFrom = (start: number): string[] =>
    (line.slice(start).match(WORDS) ?? []).flatMap((word) => splitList(word, Math.max(room, NARROWEST_COLUMN)));
  // A word that is too long for the column moves the text under the start of its line, if it fits there.
  const needsMore = wordsFrom(columns.length)
    .map((word) => Bun.stringWidth(word.trimStart()))
    .some((length) => length > room && length <= width - below.length);
  if (room >= NARROWEST_COLUMN && !needsMore)
    return flow(columns, wordsFrom(columns.length), " ".repeat(width - room), width);
  if (room >= 0) return [columns.trimEnd(), ...flow(below, wordsFrom(columns.length), below, width)];
  return flow(margin, wordsFrom(margin.length), below, width);
}

/** A list such as `80/TCP,443/TCP` may break after its commas if it is too long. */
function splitList(word: string, room: number): string[] {
  return Bun.stringWidth(word.trimStart()) > room && !word.trimStart().includes(" ") ? word.split(/(?<=,)/) : [word];
}

/** Fills lines with words. Each of `words` includes the spaces before it. */
export function flow(lead: string, words: string[], hang: string, width: number): string[] {
  const lines: string[] = [];
  let current = lead;
  for (const [index, word] of words.entries()) {
    if (index === 0 || Bun.stringWidth(current + word) <= width) current += word;
    else {
      lines.push(current);
      current = hang + word.trimStart();
    }
  }
  return [...lines, current];
}

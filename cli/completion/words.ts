const WORD = /(?:'[^']*'?|"(?:\\.|[^"\\])*"?|\\.|[^\s'"\\])+/gs;
const PART = /'([^']*)'?|"((?:\\.|[^"\\])*)"?|\\(.)|([^'"\\]+)/gs;

/** Splits a line into words much as a shell would, but runs nothing. The last word is the one being typed. */
export function wordsOf(line: string, env = process.env): string[] {
  const expand = (text: string): string =>
    text.replace(/\\(.)|\$\{?(\w+)\}?/gs, (_, escaped?: string, name = "") => escaped ?? env[name] ?? "");
  const matches = [...line.matchAll(WORD)];
  const words = matches.map(([word]) =>
    word
      .replace(/^~(?=\/)/, "$HOME")
      .replace(
        PART,
        (_, single?: string, double?: string, escaped?: string, bare = "") =>
          single ?? escaped ?? expand(double ?? bare),
      ),
  );
  const last = matches.at(-1);
  return last && last.index + last[0].length === line.length ? words : [...words, ""];
}

import { type ErrorCode, isMap, isScalar, isSeq, type ParsedNode, visit, type YAMLError } from "yaml";
import type { DiagnosticDraft } from "../diagnostics";
import { isFieldName } from "../schema";

const OPEN_QUOTE = /^Missing closing/;

// The library's own messages may quote the file, and so a Secret. They are only matched, never shown.
const BY_MESSAGE: [RegExp, string][] = [
  [OPEN_QUOTE, "a quote is not closed. Close it, or finish the file if it was cut off"],
  [/^Flow (map|sequence).* end with/, "a [ or { is not closed. Close it, or finish the file if it was cut off"],
  [/^Missing ,/, "a comma or a colon is missing between items in [...] or {...}. Add it, or quote the value"],
  [/^Implicit map keys need/, 'this line is not "key: value". Add the colon and a space after it'],
];

const BY_CODE: Partial<Record<ErrorCode, string>> = {
  TAB_AS_INDENT: "a tab indents this line. Indent with spaces",
  BAD_INDENT: "this line does not line up with those above it. Check its indentation",
  BAD_DQ_ESCAPE: "a backslash in double quotes begins no known escape. Double it, or use single quotes",
  BAD_SCALAR_START: "a value cannot begin with this character. Put the value in quotes",
  BLOCK_AS_IMPLICIT_KEY: 'a value holds ": ", or the next line is indented wrongly. Quote the value, or line them up',
  MULTILINE_IMPLICIT_KEY: 'this line is not "key: value". Check its colon, the space after it, and its indentation',
  BLOCK_IN_FLOW: 'a "- " or a second ": " stands inside [...] or {...}. Put that value in quotes',
};

const OTHERWISE = "check the indentation here, and put quotes around values with special characters";

export function describeSyntaxError(
  error: YAMLError,
  contents: ParsedNode | null,
  lineAt: (offset: number) => number,
): DiagnosticDraft {
  const [offset] = error.pos;
  const cause = BY_MESSAGE.find(([pattern]) => pattern.test(error.message))?.[1] ?? BY_CODE[error.code] ?? OTHERWISE;
  const field = pathAt(contents, offset).replace(/^\./, "") || undefined;
  const line = lineAt(OPEN_QUOTE.test(error.message) ? lastQuoteBefore(contents, offset) : offset);
  return { line, field, message: `not valid YAML or JSON: ${cause}` };
}

/**
 * Finds the start of an unclosed quote. The library reports it where parsing stopped, which may be many lines later.
 */
function lastQuoteBefore(contents: ParsedNode | null, offset: number): number {
  let found = offset;
  visit(contents, {
    Scalar(_key, { type, range }) {
      if (type?.startsWith("QUOTE") && range && range[0] < offset) found = range[0];
    },
  });
  return found;
}

/**
 * Returns the path of the field at an offset. It follows only Kubernetes' own field names, because in broken YAML a key
 * may really be a value, such as a Secret's.
 */
function pathAt(node: ParsedNode | null, offset: number): string {
  if (isSeq(node)) {
    const index = node.items.findLastIndex((item) => (item?.range?.[0] ?? offset + 1) <= offset);
    return index < 0 ? "" : `[${index}]${pathAt(node.items[index] ?? null, offset)}`;
  }
  if (!isMap(node)) return "";
  const pair = node.items.findLast(({ key }) => key && key.range[0] < offset);
  const name = pair && isScalar(pair.key) ? pair.key.source : "";
  if (!pair || !isFieldName(name)) return "";
  if (isScalar(pair.value) && pair.value.range[1] < offset) return "";
  return name === "data" || name === "stringData" ? `.${name}` : `.${name}${pathAt(pair.value, offset)}`;
}

const LOOKALIKES: [RegExp, string][] = [
  [/\{\{|\{%/, "This line looks like a template that was not rendered: run helm template or the like first"],
  [/[\u2018\u2019\u201c-\u201e]/, "This line has curly quotes: retype them as straight ones"],
  [/[\u00a0\u2000-\u200a\u202f\u3000]/, "This line has a non-breaking space: retype it as a plain space"],
  [/[\u200b-\u200f\u2060\ufeff]/, "This line has an invisible character: retype the line"],
  [/^\s*[\u2010-\u2015\u2212]/, 'This line begins with a long dash: retype it as "-"'],
  [/^(<{7}|={7}|>{7})/, "This line is a merge conflict marker: finish the merge"],
  [/^\s*\/[/*]/, "This line is a comment that neither YAML nor JSON has: remove it"],
  [/^\s*```/, "This line is a Markdown fence: remove it"],
  [/\$\{\w+/, "Variables like this one are not filled in: run envsubst or the like first"],
];

/** Suggests a cause for a line with an error, such as a bad paste or a template that was not rendered. */
export function likelyCause(line: string): string | undefined {
  const [code = ""] = line.split(" #", 1);
  return LOOKALIKES.find(([pattern]) => pattern.test(code))?.[1];
}

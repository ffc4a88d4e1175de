import { Composer, type CST, type Document, Lexer, LineCounter, Parser } from "yaml";
import { ManifestError } from "../diagnostics";
import { MAX_DEPTH, MAX_TOKENS } from "../limits";
import type { Decoded } from "./decode";
import { describeSyntaxError } from "./syntax-errors";
import { isNull, type Node, TreeBuilder } from "./tree";

type LineAt = (offset: number) => number;

const OPTIONS = {
  schema: "failsafe",
  merge: false,
  uniqueKeys: false,
  strict: false,
  resolveKnownTags: false,
} as const;

/** Returns the documents of a YAML or JSON file, without the empty ones. */
export function parseDocuments({ text, lossy }: Decoded): Node[] {
  const lineAt = lineFinder(text);
  const source = { text, starts: jsonStarts(text) ?? [0], lineAt };
  let documents = compose(source, () => new Lexer());
  const broken = documents.find(({ errors }) => errors.length > 0);
  if (broken?.errors[0]) {
    // The strict reading goes first because it finds an unclosed quote on the line where it is.
    documents = compose(source, tolerantLexer);
    if (documents.some(({ errors }) => errors.length > 0)) {
      throw new ManifestError(describeSyntaxError(broken.errors[0], broken.contents, lineAt));
    }
  }
  const builder = new TreeBuilder(lineAt, lossy);
  return documents.map(({ contents }) => builder.document(contents)).filter((node) => !isNull(node));
}

function lineFinder(text: string): LineAt {
  const counter = new LineCounter();
  for (let start = 0; start < text.length; start = text.indexOf("\n", start) + 1 || text.length)
    counter.addNewLine(start);
  return (offset) => counter.linePos(offset).line;
}

/** Returns where each object begins, if the text is JSON objects in a row, as `jq` prints them. */
function jsonStarts(text: string): number[] | undefined {
  if (!text.trimStart().startsWith("{")) return undefined;
  const starts: number[] = [];
  let depth = 0;
  let inString = false;
  for (let index = 0; index < text.length; index++) {
    const character = text.charAt(index);
    if (inString) {
      if (character === "\\") index++;
      else if (character === '"') inString = false;
    } else if (character === "{") {
      if (depth++ === 0) starts.push(index);
    } else if (depth === 0) {
      if (character.trim() !== "") return undefined;
    } else if (character === "}") depth--;
    else if (character === '"') inString = true;
    else if (character === "'" || character === "#") return undefined;
  }
  return starts;
}

function compose(source: { text: string; starts: number[]; lineAt: LineAt }, newLexer: () => Lexer): Document.Parsed[] {
  const { text, starts, lineAt } = source;
  let count = 0;

  // Feeding the parser by hand lets a limit stop it before it has built anything large.
  function* tokens(start: number, end: number | undefined): Generator<CST.Token> {
    const parser = new Parser();
    parser.offset = start;
    for (const lexeme of newLexer().lex(text.slice(start, end))) {
      for (const token of parser.next(lexeme)) {
        yield token;
        if (token.type === "error") return;
      }
      if (++count > MAX_TOKENS) {
        const message = `the file is past the limit of ${MAX_TOKENS} YAML tokens. Split it into several files`;
        throw new ManifestError({ line: lineAt(parser.offset), message });
      }
      // The stack also holds the document and the value being read.
      if (parser.stack.length > MAX_DEPTH + 2) {
        const message = `nesting is past the limit of ${MAX_DEPTH} levels. Look for brackets that are not closed`;
        throw new ManifestError({ line: lineAt(parser.offset), message });
      }
    }
    yield* parser.end();
  }

  const documents: Document.Parsed[] = [];
  for (const [index, start] of starts.entries()) {
    for (const document of terseComposer().compose(tokens(start, starts[index + 1]), true)) {
      documents.push(document);
      if (document.errors.length > 0) return documents;
    }
  }
  return documents;
}

interface ComposerInternals {
  onError(source: unknown, code: string, message: string, warning?: boolean): void;
}

/**
 * terseComposer keeps only the first error. The library makes an Error with a stack for each fault and warning, which
 * takes gigabytes for a hostile file.
 */
function terseComposer(): Composer {
  const composer = new Composer(OPTIONS);
  const internals = composer as unknown as ComposerInternals;
  const report = internals.onError;
  let reported = false;
  internals.onError = (source, code, message, warning) => {
    if (warning || reported) return;
    reported = true;
    report(source, code, message);
  };
  return composer;
}

interface LexerInternals {
  indentNext: number;
  parseFlowCollection(): Generator<string, unknown>;
  parseQuotedScalar(): Generator<string, unknown>;
}

/**
 * kubectl lets quoted text and [...] continue at any indentation, and real manifests rely on it. The library has no
 * option for that, so this turns off its indentation check inside either. A test guards this against library upgrades.
 */
function tolerantLexer(): Lexer {
  const lexer = new Lexer();
  const internals = lexer as unknown as LexerInternals;
  for (const method of ["parseFlowCollection", "parseQuotedScalar"] as const) {
    const original = internals[method].bind(internals);
    internals[method] = function* () {
      const { indentNext } = internals;
      internals.indentNext = 0;
      const state = yield* original();
      internals.indentNext = indentNext;
      return state;
    };
  }
  return lexer;
}

import { quietly } from "../../lib/errors";

import { ManifestError } from "../diagnostics";

export interface Decoded {
  /** Every line ends in LF, the last one too, as kubectl makes it. */
  text: string;
  /** Some bytes were not valid and became U+FFFD. In a comment that does no harm. */
  lossy: boolean;
}

type Encoding = "utf-8" | "utf-16le" | "utf-16be";

const CONTROL_CHARACTER = /[^\t\n\x20-\uffff]/;
// Files that were joined with `cat` keep their byte order marks.
const INNER_BOM = /^\ufeff(?=---)|^(---.*\n)\ufeff/gm;

/** A manifest begins with an ASCII character, so a zero byte tells UTF-16 even with no byte order mark. */
function encodingOf([first, second]: Uint8Array): Encoding {
  if ((first === 0xff && second === 0xfe) || (first !== 0 && second === 0)) return "utf-16le";
  if ((first === 0xfe && second === 0xff) || (first === 0 && second !== 0)) return "utf-16be";
  return "utf-8";
}

function decodeStrictly(bytes: Uint8Array, encoding: Encoding): string | undefined {
  return quietly(() => new TextDecoder(encoding as Bun.Encoding, { fatal: true }).decode(bytes));
}

export function decode(bytes: Uint8Array): Decoded {
  const encoding = encodingOf(bytes);
  const exact = decodeStrictly(bytes, encoding);
  const raw = exact ?? new TextDecoder(encoding as Bun.Encoding).decode(bytes);
  const text = raw.replace(/\r\n?/g, "\n").replace(INNER_BOM, "$1");
  const control = text.search(CONTROL_CHARACTER);
  if (control >= 0) {
    throw new ManifestError({
      line: text.slice(0, control).split("\n").length,
      message: "holds a control character, so the file is binary, damaged or half-written. Save it as UTF-8 text",
    });
  }
  return { text: text.endsWith("\n") ? text : `${text}\n`, lossy: exact === undefined };
}

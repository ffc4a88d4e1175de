import { styleText } from "node:util";
import { printableLines } from "../core/lib/text";

export type Style = "red" | "green" | "yellow" | "cyan" | "bold" | "dim";
export type Paint = (style: Style, text: string) => string;

/** Colours text only for a terminal, and never under NO_COLOR. */
export function painterFor(stream: { isTTY?: boolean }, env = process.env): Paint {
  if (!stream.isTTY || env.NO_COLOR || env.TERM === "dumb") return (_style, text) => text;
  return (style, text) => styleText(style, text, { validateStream: false });
}

/** A result, on stdout. The caller has made it printable. */
export function print(text: string): void {
  process.stdout.write(`${text}\n`);
}

/** A diagnostic, on stderr. */
export function say(text: string): void {
  process.stderr.write(`${printableLines(text)}\n`);
}

const LABEL_STYLES = { error: "red", warning: "yellow", note: "cyan" } as const;

export function complain(label: keyof typeof LABEL_STYLES, text: string): void {
  process.stderr.write(`${painterFor(process.stderr)(LABEL_STYLES[label], `${label}:`)} ${printableLines(text)}\n`);
}

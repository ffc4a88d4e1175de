import { styleText } from "node:util";
import { printableLines } from "../core/lib/text";
import { OutputQueue } from "./output-queue";
import { fitTo } from "./status/fit";

export type Style = "red" | "green" | "yellow" | "cyan" | "bold" | "dim";
export type Paint = (style: Style, text: string) => string;

/** Colours text only for a terminal, and never under NO_COLOR. */
export function painterFor(stream: { isTTY?: boolean }, env = process.env): Paint {
  if (!stream.isTTY || env.NO_COLOR || env.TERM === "dumb") return (_style, text) => text;
  return (style, text) => styleText(style, text, { validateStream: false });
}

/** All text goes through it. Streams of a pod's bytes do not, as they wait for each write. */
export const outputs = new OutputQueue();

/** A result, on stdout. The caller has made it printable. */
export function print(text: string): void {
  outputs.write(process.stdout, `${text}\n`);
}

/** A diagnostic, on stderr. */
export function say(text: string): void {
  outputs.write(process.stderr, `${printableLines(text)}\n`);
}

const LABEL_STYLES = { error: "red", warning: "yellow", note: "cyan" } as const;

export function complain(label: keyof typeof LABEL_STYLES, text: string): void {
  const prefix = painterFor(process.stderr)(LABEL_STYLES[label], `${label}:`);
  outputs.write(process.stderr, `${fitTo(process.stderr, `${prefix} ${printableLines(text)}`)}\n`);
}

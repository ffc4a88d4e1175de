import { styleText } from "node:util";
import { type ConsolaInstance, type ConsolaReporter, createConsola, LogLevels, type LogObject } from "consola/core";
import { plural, printableLines } from "../core/lib/text";
import { OutputQueue } from "./output-queue";
import { fitTo } from "./status/fit";

export type Style = "red" | "green" | "yellow" | "cyan" | "bold" | "dim";
export type Paint = (style: Style, text: string) => string;

/** Colours text only for a terminal, and never under NO_COLOR. */
export function painterFor(stream: { isTTY?: boolean }, env = process.env): Paint {
  if (!stream.isTTY || env.NO_COLOR || env.TERM === "dumb") return (_style, text) => text;
  return (style, text) => styleText(style, text, { validateStream: false });
}

/** All text is written through `outputs`. A container's bytes bypass it, since those streams wait for each write. */
export const outputs = new OutputQueue();

/** Writes a result to stdout. The caller must have made it printable. */
export function print(text: string): void {
  outputs.write(process.stdout, `${text}\n`);
}

/** Writes progress or a notice to stderr, at any log level. */
export function say(text: string): void {
  outputs.write(process.stderr, `${printableLines(text)}\n`);
}

export type LogEntry = Pick<LogObject, "type" | "date" | "args">;

/** Makes a consola reporter that writes each entry to stderr, as the line that `format` returns. */
export function lineReporter(format: (entry: LogEntry) => string): ConsolaReporter {
  const notice = (count: number): string => {
    const message = `dropped ${plural(count, "log line")}, because stderr was not being read`;
    return `${format({ type: "warn", date: new Date(), args: [message, { reason: "LogDropped" }] })}\n`;
  };
  return { log: (entry) => outputs.log(`${format(entry)}\n`, entry.type === "error", notice) };
}

function complaintLine({ type, args: [text] }: LogEntry): string {
  const paint = painterFor(process.stderr);
  const label =
    type === "error" ? paint("red", "error:") : type === "warn" ? paint("yellow", "warning:") : paint("cyan", "note:");
  return fitTo(process.stderr, `${label} ${printableLines(text)}`);
}

let consola: ConsolaInstance | undefined;

/** Returns the consola that carries warnings and holds `--log-level`. Most commands never need it, so it is made late. */
export function log(): ConsolaInstance {
  // With no throttle, consola does not fold repeated lines.
  consola ??= createConsola({ level: LogLevels.info, throttle: 0, reporters: [lineReporter(complaintLine)] });
  return consola;
}

const LOG_TYPES = { error: "error", warning: "warn", note: "info" } as const;

/** Writes `label: text` to stderr, unless `--log-level` hides it. */
export function complain(label: keyof typeof LOG_TYPES, text: string): void {
  log()[LOG_TYPES[label]](text);
}

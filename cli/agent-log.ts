import { LogLevels } from "consola/core";
import { type LogFields, type Logger, silentLogger } from "../core/lib/logger";
import { printable } from "../core/lib/text";
import { type LogEntry, lineReporter, log, painterFor } from "./output";

/** Returns the agent's log, which writes one line for each entry to stderr. */
export function agentLogger(format: "text" | "json"): Logger {
  const reporters = [lineReporter(format === "json" ? jsonLine : textLine)];
  // The error that ends the agent goes through `complain`, and must be JSON too.
  if (format === "json") log().setReporters(reporters);
  return log().create({ reporters });
}

/**
 * Returns the log of a command that does the agent's work itself. It prints its own progress, so only debug shows more.
 */
export function standInLogger(): Logger {
  return log().level >= LogLevels.debug ? agentLogger("text") : silentLogger;
}

function jsonLine({ type, date, args: [message, fields] }: LogEntry): string {
  return JSON.stringify({ time: date.toISOString(), level: type, ...fields, message });
}

function textLine({ type, date, args: [message, fields = {}] }: LogEntry): string {
  const paint = painterFor(process.stderr);
  const { pod, container: _, reason, ...rest } = fields as LogFields;
  return [
    paint("dim", date.toISOString()),
    type === "error" || type === "warn"
      ? paint(type === "warn" ? "yellow" : "red", type.toUpperCase())
      : type.toUpperCase(),
    pod && paint("bold", printable(String(pod))),
    reason && `${reason}:`,
    printable(message),
    ...Object.entries(rest).map(([name, value]) => value !== undefined && printable(`${name}=${value}`)),
  ]
    .filter(Boolean)
    .join(" ");
}

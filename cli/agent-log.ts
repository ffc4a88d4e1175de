import { createConsola, type LogObject } from "consola/core";
import type { LogFields, Logger } from "../core/lib/logger";
import { printable } from "../core/lib/text";
import { outputs, painterFor } from "./output";

export type LogFormat = "text" | "json";

const INFO_LEVEL = 3;

/** One line for each entry, on stderr. */
export function agentLogger(format: LogFormat): Logger {
  const paint = painterFor(process.stderr);
  const line = ({ type, date, args }: LogObject): string => {
    const [message, fields = {}] = args as [string, LogFields | undefined];
    if (format === "json") return JSON.stringify({ time: date.toISOString(), level: type, ...fields, message });
    const { pod, container: _, reason, ...rest } = fields;
    return [
      paint("dim", date.toISOString()),
      type === "warn" ? paint("yellow", "WARN") : "INFO",
      pod && paint("bold", printable(String(pod))),
      reason && `${reason}:`,
      printable(message),
      ...Object.entries(rest).map(([name, value]) => printable(`${name}=${value}`)),
    ]
      .filter(Boolean)
      .join(" ");
  };
  // By default consola folds repeats, and hides info in some environments.
  const consola = createConsola({
    level: INFO_LEVEL,
    throttle: 0,
    reporters: [{ log: (entry) => outputs.write(process.stderr, `${line(entry)}\n`) }],
  });
  return {
    debug: (message, fields) => consola.debug(message, fields),
    info: (message, fields) => consola.info(message, fields),
    warn: (message, fields) => consola.warn(message, fields),
    error: (message, fields) => consola.error(message, fields),
  };
}

export type LogFields = Record<string, string | number | undefined>;

/** The agent's own log. The command line decides how lines look. */
export interface Logger {
  info(message: string, fields?: LogFields): void;
  warn(message: string, fields?: LogFields): void;
}

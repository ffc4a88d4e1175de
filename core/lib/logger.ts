export type LogFields = Record<string, string | number | undefined>;

/** The agent's own log. The command line decides how lines look. */
export interface Logger {
  /** Explains a decision or times an engine call. It shows only under `--log-level debug`. */
  debug(message: string, fields?: LogFields): void;
  info(message: string, fields?: LogFields): void;
  warn(message: string, fields?: LogFields): void;
}

export const silentLogger: Logger = { debug() {}, info() {}, warn() {} };

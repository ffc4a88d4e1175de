export type LogFields = Record<string, string | number | undefined>;

/** The agent writes its log here. `cli/output.ts` decides which lines show, and how they look. */
export interface Logger {
  /** Explains a decision or times an engine call. It shows only under `--log-level debug`. */
  debug(message: string, fields?: LogFields): void;
  info(message: string, fields?: LogFields): void;
  /** Reports a problem that the agent works around or retries. */
  warn(message: string, fields?: LogFields): void;
  /** Reports what stops the agent or one of its loops, and an error that nothing caught. */
  error(message: string, fields?: LogFields): void;
}

export const silentLogger: Logger = { debug() {}, info() {}, warn() {}, error() {} };

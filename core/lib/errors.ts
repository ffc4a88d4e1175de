/**
 * FailureKind is what went wrong, as far as a caller must know. The command line turns it into an exit code, and the
 * server into a status code.
 */
export type FailureKind = "failed" | "not-found" | "usage" | "no-engine";

const FAILURE_CODES = ["engine-denied", "engine-too-old", "engine-timeout", "engine-fault"] as const;

/**
 * A FailureCode tells one cause from others of its kind. An error response carries only kind and message, so a report
 * has a field for the code.
 */
export type FailureCode = (typeof FAILURE_CODES)[number];

export interface FailureOptions extends ErrorOptions {
  code?: FailureCode;
  /** The values of these flags, such as `--zone`, are at fault. The command line adds where one of them was set. */
  flags?: string[];
}

/** A Failure is an expected error. Its message names the cause and the way out, and is shown without a stack trace. */
export class Failure extends Error {
  readonly code?: FailureCode;
  readonly flags?: string[];

  constructor(
    readonly kind: FailureKind,
    message: string,
    options?: FailureOptions,
  ) {
    super(message, options);
    this.code = options?.code;
    this.flags = options?.flags;
  }
}

/** Returns a usage error such as `--zone COMPLAINT`. The `others` are flags whose values share the fault. */
export function flagError(flag: string, complaint: string, ...others: string[]): Failure {
  return new Failure("usage", `${flag} ${complaint}`, { flags: [flag, ...others] });
}

export function isFailure(error: unknown, kind: FailureKind): error is Failure {
  return error instanceof Failure && error.kind === kind;
}

/** One call got no answer in time, from an engine that answers others. It may have taken effect, or may yet. */
export function engineTimeout(message: string): Failure {
  return new Failure("failed", message, { code: "engine-timeout" });
}

/** The engine was unreachable or too slow. That says nothing about the pod, nor about whether the call took effect. */
export function isUnanswered(error: unknown): boolean {
  return isFailure(error, "no-engine") || failureCodeOf(error) === "engine-timeout";
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function failureCodeOf(error: unknown): FailureCode | undefined {
  return error instanceof Failure ? FAILURE_CODES.find((code) => code === error.code) : undefined;
}

/** Returns the `ENOENT`-style code of a system error, which a Failure may have too. It never returns a FailureCode. */
export function codeOf(error: unknown): string | undefined {
  if (failureCodeOf(error)) return undefined;
  const code = typeof error === "object" && error !== null && "code" in error ? error.code : undefined;
  return typeof code === "string" ? code : undefined;
}

/** Calls `use`, and returns undefined if its file does not exist. */
export function ifPresent<T>(use: () => T): T | undefined {
  try {
    return use();
  } catch (error) {
    if (codeOf(error) === "ENOENT") return undefined;
    throw error;
  }
}

/** Returns what `use` returns, or undefined if it throws anything at all. Use it where the cause makes no difference. */
export function quietly<T>(use: () => T): T | undefined {
  try {
    return use();
  } catch {
    return undefined;
  }
}

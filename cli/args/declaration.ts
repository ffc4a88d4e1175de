import type { Client, Server } from "../remote/roles";
import type { Flags, FlagValues } from "./flag";
import type { Configurable } from "./settings";

/**
 * Says what a positional argument is, for completion. "pods", "paths" and "copy-sides" may be repeated. A "program"
 * runs in a container, and must come after `--`.
 */
export type Positional =
  "pod" | "pods" | "app" | "container" | "paths" | "copy-sides" | "program" | { choices: string[] };

/** Describes a subcommand for citty, the help, the manual and completion. */
export interface Declaration<F extends Flags = Flags> extends Configurable {
  meta: { name: string; description: string };
  /** What follows the command's name: `POD [flags]`. */
  usage: string;
  examples: [explanation: string, command: string][];
  positionals: Positional[];
  args: F;
  /** On a server, the command goes on to its end when the client's connection drops. Any other is ended. */
  outlastsConnection?: true;
}

export interface Invocation<F extends Flags> {
  flags: FlagValues<F>;
  positionals: string[];
  /** The words after `--`, if it was given. */
  rest: string[] | undefined;
  /** These flags have the kubelet's defaults. Such a value gives way where a chosen one would be an error. */
  implied?: string[];
}

export interface Subcommand<F extends Flags> extends Declaration<F> {
  /**
   * Returns the exit code, or nothing for 0. Throws a Failure to end with a message. `typed` names the flags given, and
   * `client` is set if they were given on another machine.
   */
  run(invocation: Invocation<F>, typed: string[], client?: Client): Promise<number | undefined>;
  /** With `--host`, this does the part that needs the user's machine. Without it, all of `run` happens on the server. */
  withHost?(invocation: Invocation<F>, server: Server, typed: string[]): Promise<number | undefined>;
}

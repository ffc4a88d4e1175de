import type { Flags } from "./flag";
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
}

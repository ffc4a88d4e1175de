import { Failure, isFailure } from "../../core/lib/errors";
import { nearest } from "../../core/lib/text";
import { complain } from "../output";
import type { FlagSettings, Flags } from "./flag";

export interface Configurable {
  args: Flags;
  /**
   * The flags that variables and the configuration file set, besides ALWAYS_SETTABLE. The command with "all"
   * is the one that the file is written for: it takes `paths` too, and refuses other keys.
   */
  configured?: "all" | readonly string[];
}

/** PATHS is the name under which a variable or the file gives the positional arguments of `run`. */
export const PATHS = "paths";

const PREFIX = "PODWRIGHT_";
/** The file describes a node on this machine, so only variables set these. */
export const CONNECTION_FLAGS = ["host", "sudo"];
const ALWAYS_SETTABLE = [
  ...CONNECTION_FLAGS,
  "state-dir",
  "node-name",
  "docker-host",
  "container-runtime-endpoint",
  "log-level",
];

export function variableOf(name: string): string {
  return PREFIX + name.toUpperCase().replaceAll("-", "_");
}

export function settableFlags({ args: flags, configured = [] }: Configurable): Flags {
  if (configured === "all") {
    const { config: _, ...others } = flags;
    return {
      [PATHS]: {
        type: "string",
        multiple: true,
        valueHint: "PATH",
        path: "file",
        description: "The files and folders to follow",
      },
      ...others,
    };
  }
  const names = [...ALWAYS_SETTABLE, ...configured];
  return Object.fromEntries(Object.entries(flags).filter(([name]) => names.includes(name)));
}

/** Finds values for the flags that were not typed: from a variable, or else from the configuration file. */
export async function findSettings(
  command: Configurable,
  typed: Map<string, string[]>,
  env = process.env,
): Promise<FlagSettings> {
  const flags = settableFlags(command);
  const whole = command.configured === "all";
  // With --host, the file is the server's, which reads it itself.
  const isRemote = typed.has("host") || env[variableOf("host")];
  const file = isRemote ? undefined : (typed.get("config")?.at(-1) ?? env[variableOf("config")]);
  // The YAML library is slow to load, so it is imported only when there is a file.
  const settings: FlagSettings = file ? (await import("./config-file")).readConfigFile(file, flags, whole) : new Map();
  for (const name of CONNECTION_FLAGS) {
    const origin = settings.get(name)?.origin;
    if (origin)
      throw new Failure("usage", `${origin}: ${name} cannot be set here. Use --${name} or ${variableOf(name)}.`);
  }
  // The file's level is the agent's. It must not hide the warnings of a command that only finds the node by that file.
  if (!whole) settings.delete("log-level");
  for (const [name, flag] of Object.entries(flags)) {
    const origin = [variableOf(name), flag.env].find((variable) => variable && env[variable]);
    const text = origin && env[origin];
    // Line breaks separate a list's items, because a URL or a header may hold a comma.
    const separator = name === PATHS ? /[:\n]/ : "\n";
    if (text) settings.set(name, { origin, texts: flag.multiple ? text.split(separator).filter(Boolean) : [text] });
    if (typed.has(name)) settings.delete(name);
  }
  if (whole) warnOfSlips(["config", ...Object.keys(flags)].map(variableOf), env);
  return settings;
}

/** Warns of misspelt PODWRIGHT_ variables. Other programs may use the prefix too, so only a near miss counts. */
function warnOfSlips(known: string[], env: NodeJS.ProcessEnv): void {
  const endings = known.map((variable) => variable.slice(PREFIX.length));
  for (const variable of Object.keys(env).filter((name) => name.startsWith(PREFIX) && !known.includes(name))) {
    const [near] = nearest(variable.slice(PREFIX.length), endings);
    if (near) complain("warning", `${variable} sets nothing. Did you mean ${PREFIX}${near}?`);
  }
}

/** Adds to a usage error the variable, or the file and line, that set the flag which the error is about. */
export function withOrigin(error: unknown, settings: FlagSettings): unknown {
  if (!isFailure(error, "usage")) return error;
  for (const flag of error.flags ?? []) {
    const origin = settings.get(flag.slice("--".length))?.origin;
    if (!origin) continue;
    const message = error.message.startsWith(flag)
      ? `${origin}: ${error.message}`
      : `${error.message}\n${flag} is set by ${origin}.`;
    return new Failure("usage", message, { cause: error });
  }
  return error;
}

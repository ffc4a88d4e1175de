import { parseArgs } from "node:util";
import type { CommandDef } from "citty";
import { LogLevels, type LogType } from "consola/core";
import { parseDuration } from "../../core/lib/duration";
import { Failure, flagError } from "../../core/lib/errors";
import { nearest, shellWord } from "../../core/lib/text";
import { VERSION } from "../../core/lib/version";
import { log, print } from "../output";
import type { Client } from "../remote/roles";
import type { Declaration, Invocation, Subcommand } from "./declaration";
import { type Flag, type FlagSettings, type Flags, type FlagValues, hintOf } from "./flag";
import { type Configurable, findSettings, PATHS, withOrigin } from "./settings";

export interface Command extends Declaration, Pick<CommandDef, "run"> {
  /** `execute` returns the exit code, or nothing for 0. On a server it is given the client that typed the words. */
  execute(words: string[], client?: Client): Promise<number | undefined>;
}

/**
 * Makes a citty command with strict flags: citty alone accepts unknown ones, and keeps only the last of a repeated one.
 */
export function defineSubcommand<const F extends Flags>(subcommand: Subcommand<F>): Command {
  async function execute(words: string[], client?: Client): Promise<number | undefined> {
    const { invocation, settings, typed } = await withLogLevel(subcommand, words);
    try {
      if (invocation.flags.host !== undefined) {
        const { runWithHost } = await import("../remote/client");
        return await runWithHost(subcommand, invocation, readArguments(subcommand.args, words).given);
      }
      if (typed.includes("sudo") && invocation.flags.sudo)
        throw flagError("--sudo", "goes with --host. On this machine, put sudo before podwright.");
      return await subcommand.run(invocation, typed, client);
    } catch (error) {
      throw withOrigin(error, settings);
    }
  }
  return {
    ...subcommand,
    execute,
    async run({ rawArgs }) {
      const own = ownWords(subcommand, rawArgs);
      if (own.includes("--version")) return print(`podwright ${VERSION}`);
      if (own.includes("--help") || own.includes("-h")) return print((await import("./help")).commandHelp(subcommand));
      // citty drops what a subcommand returns.
      process.exitCode = await execute(rawArgs);
    },
  };
}

/**
 * Returns the words before `--`. It refuses a program that comes earlier, whose flags would be taken for podwright's.
 */
function ownWords({ meta, args, positionals }: Declaration, words: string[]): string[] {
  const own = words.includes("--") ? words.slice(0, words.indexOf("--")) : words;
  const position = positionals.indexOf("program");
  const program = position < 0 ? undefined : tokensOf(args, own).filter(({ kind }) => kind === "positional")[position];
  if (!program) return own;
  const before = own.slice(0, program.index);
  if (before.includes("--help") || before.includes("-h")) return before;
  // An unknown flag is reported first, since the word may be that flag's value.
  readArguments(args, before);
  const line = words.toSpliced(program.index, 0, "--").map(shellWord).join(" ");
  throw new Failure("usage", `put the command after --: podwright ${meta.name} ${line}`);
}

/** Reads the flags and applies `--log-level`. The warnings of `run` about its configuration wait for that level. */
async function withLogLevel<F extends Flags>(
  command: Declaration<F>,
  args: string[],
): ReturnType<typeof configuredInvocation<F>> {
  const paused = command.configured === "all" ? log() : undefined;
  paused?.pauseLogs();
  try {
    const read = await configuredInvocation(command, args);
    const level = read.invocation.flags["log-level"] as LogType;
    if (level !== "info") log().level = LogLevels[level];
    return read;
  } finally {
    paused?.resumeLogs();
  }
}

/** Reads only what was typed, with no variable or configuration file. */
export function parseInvocation<F extends Flags>(flags: F, args: string[]): Invocation<F> {
  const { given, ...words } = readArguments(flags, args);
  return { flags: flagValues(flags, (name) => given.get(name)), ...words };
}

/** A flag beats a variable, which beats the configuration file. Lists are replaced, never joined. */
export async function configuredInvocation<F extends Flags>(
  command: Configurable & { args: F },
  args: string[],
  env = process.env,
): Promise<{ invocation: Invocation<F>; settings: FlagSettings; typed: string[] }> {
  const { given, positionals, rest } = readArguments(command.args, args);
  const settings = await findSettings(command, given, env);
  const paths = positionals.length > 0 || rest?.length ? undefined : settings.get(PATHS)?.texts;
  try {
    const flags = flagValues(command.args, (name) => given.get(name) ?? settings.get(name)?.texts);
    const implied = [...settings].flatMap(([name, { isImplied }]) => (isImplied ? name : []));
    const invocation = { flags, positionals: paths ?? positionals, rest, implied };
    return { invocation, settings, typed: [...given.keys()] };
  } catch (error) {
    throw withOrigin(error, settings);
  }
}

type Arguments = Omit<Invocation<Flags>, "flags"> & { given: Map<string, string[]> };

function readArguments(flags: Flags, args: string[]): Arguments {
  const given = new Map<string, string[]>();
  const positionals: string[] = [];
  for (const token of tokensOf(flags, args)) {
    if (token.kind === "option-terminator") return { given, positionals, rest: args.slice(token.index + 1) };
    if (token.kind === "positional") positionals.push(token.value);
    else if (!Object.hasOwn(flags, token.name)) throw unknownFlag(flags, token);
    else given.set(token.name, [...(given.get(token.name) ?? []), flagText(flags[token.name] as Flag, token)]);
  }
  return { given, positionals, rest: undefined };
}

function tokensOf(flags: Flags, words: string[]): NonNullable<ReturnType<typeof parseArgs>["tokens"]> {
  const entries = Object.entries(flags);
  const options = Object.fromEntries(
    entries.map(([name, { type, alias }]) => [name, { type, ...(alias && { short: alias }) }]),
  );
  // kubectl's users type `-o=json`, which parseArgs would read as the value "=json".
  const args = words.map((word) => {
    const name = /^-[a-zA-Z]=./.test(word) && entries.find(([, { alias }]) => alias === word[1])?.[0];
    return name ? `--${name}${word.slice(2)}` : word;
  });
  return parseArgs({ args, options, strict: false, tokens: true }).tokens;
}

function flagValues<F extends Flags>(flags: F, textsOf: (name: string) => string[] | undefined): FlagValues<F> {
  const values = Object.entries(flags).map(([name, flag]) => [name, flagValue(name, flag, textsOf(name) ?? [])]);
  return Object.fromEntries(values) as FlagValues<F>;
}

function unknownFlag(flags: Flags, { name, rawName }: { name: string; rawName: string }): Failure {
  const [near] = rawName.startsWith("--") ? nearest(name, Object.keys(flags)) : [];
  return new Failure("usage", `unknown flag ${rawName}. ${near ? `Did you mean --${near}?` : "See --help."}`);
}

function flagText(flag: Flag, token: { rawName: string; value?: string; inlineValue?: boolean }): string {
  if (flag.type === "boolean") return token.value ?? "true";
  if (token.value === undefined || (!token.inlineValue && token.value.startsWith("--"))) {
    throw new Failure("usage", `${token.rawName} needs a value: ${token.rawName} ${hintOf(flag)}`);
  }
  return token.value;
}

function flagValue(name: string, flag: Flag, texts: string[]): boolean | string | string[] | undefined {
  const choices = flag.type === "boolean" ? ["true", "false"] : flag.choices;
  const wrong = texts.find((text) => choices && !choices.includes(text));
  if (wrong !== undefined) throw flagError(`--${name}`, `is one of ${choices?.join(", ")}, not "${wrong}"`);
  if (flag.multiple) return texts;
  const last = texts.at(-1);
  if (flag.type === "boolean") return last === undefined ? flag.default === true : last === "true";
  return last ?? flag.default;
}

/** Returns milliseconds. */
export function durationFlag(name: string, text: string, minimumMs = 0): number {
  const ms = parseDuration(text);
  if (ms === undefined) throw flagError(`--${name}`, `takes a duration such as 30s, 5m or 1h30m, not "${text}"`);
  if (ms < minimumMs) throw flagError(`--${name}`, `must be at least ${minimumMs / 1000}s, not "${text}"`);
  return ms;
}

export function integerFlag(name: string, text: string, minimum = 0): number {
  const value = /^-?\d+$/.test(text) ? Number(text) : Number.NaN;
  if (Number.isSafeInteger(value) && value >= minimum) return value;
  throw flagError(`--${name}`, `takes a whole number of ${minimum} or more, not "${text}"`);
}

import { parseArgs } from "node:util";
import { type ArgsDef, type CommandDef, defineCommand } from "citty";
import { parseDuration } from "../../core/lib/duration";
import { Failure, flagError } from "../../core/lib/errors";
import { nearest } from "../../core/lib/text";
import type { Flag, FlagSettings, Flags } from "./flag";
import { type Configurable, findSettings, PATHS, withOrigin } from "./settings";

type TextOf<F extends Flag> = F extends { choices: readonly (infer Choice)[] } ? Choice : string;
type ValueOf<F extends Flag> = F["type"] extends "boolean"
  ? boolean
  : F["type"] extends "list"
    ? string[]
    : TextOf<F> | (F extends { default: string } ? never : undefined);
export type FlagValues<F extends Flags> = { [Name in keyof F]: ValueOf<F[Name]> };

export interface Invocation<F extends Flags> {
  flags: FlagValues<F>;
  positionals: string[];
  /** The words after `--`, if it was given. */
  rest: string[] | undefined;
}

export interface Help {
  /** What follows the command's name: `POD [flags]`. */
  usage: string;
  examples: [explanation: string, command: string][];
}

export interface Subcommand<F extends Flags> extends Help {
  name: string;
  description: string;
  flags: F;
  configured?: Configurable["configured"];
  /** Returns the exit code, or nothing for 0. Throws a Failure to end with a message. `typed` names the flags given. */
  run(invocation: Invocation<F>, typed: string[]): Promise<number | undefined>;
}

export type Command = CommandDef & Omit<Subcommand<Flags>, "run">;

/** A citty command with strict flags: citty alone accepts unknown ones and drops repeated ones. */
export function defineSubcommand<const F extends Flags>(subcommand: Subcommand<F>): Command {
  const { name, description, flags, configured, usage, examples } = subcommand;
  const command = defineCommand<ArgsDef>({
    meta: { name, description },
    async run({ rawArgs }) {
      const { invocation, settings } = await configuredInvocation(subcommand, rawArgs);
      const typed = [...readArguments(flags, rawArgs).given.keys()];
      return subcommand.run(invocation, typed).catch((error) => Promise.reject(withOrigin(error, settings)));
    },
  });
  return { ...command, name, description, flags, configured, usage, examples };
}

/** What was typed, and nothing else. */
export function parseInvocation<F extends Flags>(flags: F, args: string[]): Invocation<F> {
  const { given, ...words } = readArguments(flags, args);
  return { flags: flagValues(flags, (name) => given.get(name)), ...words };
}

/** A flag beats a variable, which beats the configuration file. Lists are replaced, never joined. */
export async function configuredInvocation<F extends Flags>(
  command: Configurable & { flags: F },
  args: string[],
  env = process.env,
): Promise<{ invocation: Invocation<F>; settings: FlagSettings }> {
  const { given, positionals, rest } = readArguments(command.flags, args);
  const settings = await findSettings(command, given, env);
  const paths = positionals.length > 0 || rest?.length ? undefined : settings.get(PATHS)?.texts;
  try {
    const flags = flagValues(command.flags, (name) => given.get(name) ?? settings.get(name)?.texts);
    return { invocation: { flags, positionals: paths ?? positionals, rest }, settings };
  } catch (error) {
    throw withOrigin(error, settings);
  }
}

type Arguments = Omit<Invocation<Flags>, "flags"> & { given: Map<string, string[]> };

function readArguments(flags: Flags, args: string[]): Arguments {
  const options = Object.fromEntries(
    Object.entries(flags).map(([name, { type, short }]) => [
      name,
      { type: type === "boolean" ? ("boolean" as const) : ("string" as const), ...(short && { short }) },
    ]),
  );
  const { tokens } = parseArgs({ args: args.flatMap(splitShortAssignment), options, strict: false, tokens: true });
  const given = new Map<string, string[]>();
  const positionals: string[] = [];
  let rest: string[] | undefined;
  for (const token of tokens) {
    if (token.kind === "option-terminator") {
      rest = args.slice(args.indexOf("--") + 1);
      break;
    }
    if (token.kind === "positional") positionals.push(token.value);
    else if (!Object.hasOwn(flags, token.name)) throw unknownFlag(flags, token, positionals);
    else given.set(token.name, [...(given.get(token.name) ?? []), textOf(flags[token.name] as Flag, token)]);
  }
  return { given, positionals, rest };
}

function flagValues<F extends Flags>(flags: F, textsOf: (name: string) => string[] | undefined): FlagValues<F> {
  const values = Object.entries(flags).map(([name, flag]) => [name, flagValue(name, flag, textsOf(name) ?? [])]);
  return Object.fromEntries(values) as FlagValues<F>;
}

/** kubectl users type `-o=json`. */
function splitShortAssignment(arg: string): string[] {
  return /^-[a-zA-Z]=./.test(arg) ? [arg.slice(0, 2), arg.slice(3)] : [arg];
}

function unknownFlag(flags: Flags, { name, rawName }: { name: string; rawName: string }, before: string[]): Failure {
  // A command that takes a terminal runs a program, which Compose's users write straight after the pod.
  const program = "tty" in flags ? before[1] : undefined;
  const [near] = rawName.startsWith("--") ? nearest(name, Object.keys(flags)) : [];
  const hint = program ? `If it is for ${program}, put -- before ${program}.` : near && `Did you mean --${near}?`;
  return new Failure("usage", `unknown flag ${rawName}. ${hint || "See --help."}`);
}

function textOf(flag: Flag, token: { rawName: string; value?: string; inlineValue?: boolean }): string {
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
  if (flag.type === "list") return texts;
  const last = texts.at(-1);
  if (flag.type === "boolean") return last === undefined ? flag.default === true : last === "true";
  return last ?? flag.default;
}

export function hintOf(flag: Flag): string {
  return flag.type === "boolean" ? "" : (flag.hint ?? flag.choices?.join("|") ?? "VALUE");
}

/** Milliseconds. */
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

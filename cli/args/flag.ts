import type { BooleanArgDef, StringArgDef } from "citty";

/**
 * A flag is one of citty's `args`, with what citty cannot express. Values arrive as text: see the `*Flag` functions.
 */
export type Flag = (BooleanArgDef | StringArgDef) & {
  type: "boolean" | "string";
  description: string;
  /** The short form, one letter. */
  alias?: string;
  /** The flag may be repeated, and its value is a list. */
  multiple?: true;
  /** The values that are allowed. Unlike citty's enum, this also checks a variable or a key of --config. */
  choices?: readonly string[];
  /** The value is a path: shells complete it, and in --config a relative one starts at that file. */
  path?: keyof typeof PATH_HINTS;
  /** Another program's variable, which sets the flag when PODWRIGHT_NAME_OF_THE_FLAG does not. */
  env?: string;
};

const PATH_HINTS = { file: "FILE", folder: "DIR", folders: "DIR,...", program: "PROGRAM" };

/** Returns the name that the help gives to a flag's value. */
export function hintOf({ type, valueHint, path, choices }: Flag): string {
  return type === "boolean" ? "" : (valueHint ?? (path ? PATH_HINTS[path] : choices?.join("|")) ?? "VALUE");
}

export type Flags = Record<string, Flag>;

type ArgWith<More> = { type: "string"; description: string } & More;

/** Declares a flag that takes text, which the help calls `valueHint`. */
export function textArg<const More extends Partial<Flag>>(
  valueHint: string,
  description: string,
  more?: More,
): ArgWith<More> {
  return { type: "string", valueHint, description, ...more } as ArgWith<More>;
}

export function pathArg<const More extends Partial<Flag>>(
  path: Flag["path"],
  description: string,
  more?: More,
): ArgWith<More> {
  return { type: "string", path, description, ...more } as ArgWith<More>;
}

type TextOf<F extends Flag> = F extends { choices: readonly (infer Choice)[] } ? Choice : string;
type ValueOf<F extends Flag> = F["type"] extends "boolean"
  ? boolean
  : F extends { multiple: true }
    ? string[]
    : TextOf<F> | (F extends { default: string } ? never : undefined);
export type FlagValues<F extends Flags> = { [Name in keyof F]: ValueOf<F[Name]> };

/** A value for a flag that was not typed. */
export interface FlagSetting {
  texts: string[];
  /** A variable's name, or FILE:LINE. */
  origin: string;
  /** Nobody chose the value: it is the kubelet's default for a field that a KubeletConfiguration leaves out. */
  isImplied?: true;
}

export type FlagSettings = Map<string, FlagSetting>;

/** A `list` may be repeated. Flags that take a value arrive as text: see the `*Flag` functions. */
export interface Flag {
  type: "boolean" | "string" | "list";
  description: string;
  short?: string;
  /** The value's name in the help. FILE, DIR and PROGRAM also mark it as a path, for --config and completion. */
  hint?: string;
  choices?: readonly string[];
  default?: string | boolean;
  /** Another program's variable that sets it when PODWRIGHT_NAME_OF_THE_FLAG does not. */
  env?: string;
}

export type Flags = Record<string, Flag>;

/** A value for a flag that was not typed. */
export interface FlagSetting {
  texts: string[];
  /** A variable's name, or FILE:LINE. */
  origin: string;
}

export type FlagSettings = Map<string, FlagSetting>;

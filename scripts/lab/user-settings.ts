import { settableFlags, variableOf } from "../../cli/args/settings";
import run from "../../cli/commands/run";

/** The environment without the variables that configure the user's own node, which could even join it to a cluster. */
export function withoutUserSettings(): NodeJS.ProcessEnv {
  const settings = ["config", ...Object.keys(settableFlags(run))].map(variableOf);
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => !settings.includes(name)));
}

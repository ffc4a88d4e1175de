import { commonFlags } from "../flags/common";
import type { Command } from "./command";

/** Each is loaded only when it is run. */
export const COMMANDS = new Map<string, () => Promise<{ default: Command }>>([
  ["run", () => import("../commands/run")],
  ["sync", () => import("../commands/sync")],
  ["restart", () => import("../commands/restart")],
  ["status", () => import("../commands/status")],
  ["top", () => import("../commands/top")],
  ["logs", () => import("../commands/logs")],
  ["probe", () => import("../commands/probe")],
  ["port-forward", () => import("../commands/port-forward")],
  ["exec", () => import("../commands/exec")],
  ["cp", () => import("../commands/cp")],
  ["debug", () => import("../commands/debug")],
  ["completion", () => import("../commands/completion")],
]);

export function allCommands(): Promise<Command[]> {
  return Promise.all([...COMMANDS.values()].map(async (load) => (await load()).default));
}

/** As with kubectl, the common flags may come before the command. */
export function commandIndex(args: string[]): number {
  const takesValue = new Set(["-n", ...Object.keys(commonFlags).map((name) => `--${name}`)]);
  return args.findIndex((arg, index) => !arg.startsWith("-") && !takesValue.has(args[index - 1] ?? ""));
}

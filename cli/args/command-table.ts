import { commonFlags } from "../flags/common";
import type { Command } from "./command";

const defaultExport = (module: { default: Command }): Command => module.default;

/** These are citty's `subCommands`. Each is loaded only when it is run. */
export const COMMANDS: Record<string, () => Promise<Command>> = {
  run: () => import("../commands/run").then(defaultExport),
  sync: () => import("../commands/sync").then(defaultExport),
  rollback: () => import("../commands/rollback").then(defaultExport),
  restart: () => import("../commands/restart").then(defaultExport),
  status: () => import("../commands/status").then(defaultExport),
  top: () => import("../commands/top").then(defaultExport),
  logs: () => import("../commands/logs").then(defaultExport),
  probe: () => import("../commands/probe").then(defaultExport),
  "port-forward": () => import("../commands/port-forward").then(defaultExport),
  exec: () => import("../commands/exec").then(defaultExport),
  cp: () => import("../commands/cp").then(defaultExport),
  debug: () => import("../commands/debug").then(defaultExport),
  completion: () => import("../commands/completion").then(defaultExport),
};

export function allCommands(): Promise<Command[]> {
  return Promise.all(Object.values(COMMANDS).map((load) => load()));
}

/** Returns where the command's name is, or -1. As with kubectl, the common flags may come before it. */
export function commandIndex(args: string[]): number {
  const withValues = Object.entries(commonFlags).filter(([, { type }]) => type === "string");
  const takesValue = new Set(["-n", ...withValues.map(([name]) => `--${name}`)]);
  const index = args.findIndex(
    (arg, at) => arg === "--" || !(arg.startsWith("-") || takesValue.has(args[at - 1] ?? "")),
  );
  return args[index] === "--" ? -1 : index;
}

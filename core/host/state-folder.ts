import { accessSync, constants, mkdirSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { isAbsolute, join, resolve } from "node:path";
import { codeOf, Failure, messageOf } from "../lib/errors";

export const SYSTEM_STATE_FOLDER = "/var/lib/podwright";

export function stateFolderPath(given: string | undefined, env = process.env): string {
  if (given) return resolve(given);
  if (process.getuid?.() === 0) return SYSTEM_STATE_FOLDER;
  const base = env.XDG_STATE_HOME;
  return join(base && isAbsolute(base) ? base : join(homedir(), ".local", "state"), "podwright");
}

export function agentSocket(stateDir: string): string {
  return join(stateDir, "agent.sock");
}

/** A one-shot sync serves this socket, so that a second sync can join it. */
export function syncSocket(stateDir: string): string {
  return join(stateDir, "sync.sock");
}

/** Makes the folder if need be, and returns its real path. */
export function prepareStateFolder(path: string): string {
  try {
    mkdirSync(path, { recursive: true, mode: 0o700 });
    accessSync(path, constants.W_OK);
    return realpathSync(path);
  } catch (error) {
    const causes: Record<string, string> = {
      EACCES: "permission denied",
      EEXIST: "it is a file",
      ENOTDIR: "its parent is a file",
    };
    const cause = causes[codeOf(error) ?? ""] ?? messageOf(error);
    throw new Failure("usage", `cannot use ${path} as the state folder: ${cause}. Choose another with --state-dir.`, {
      flags: ["--state-dir"],
    });
  }
}

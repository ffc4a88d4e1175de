import { accessSync, constants, existsSync } from "node:fs";
import { hostname } from "node:os";
import { dirname } from "node:path";
import { SYSTEM_STATE_FOLDER, stateFolderPath } from "../../core/host/state-folder";
import { codeOf, Failure } from "../../core/lib/errors";
import { type Command, configuredInvocation, parseInvocation } from "../args/command";
import type { CommonFlags } from "../flags/common";

/** examples/podwright.service gives this file to the agent. */
const SYSTEM_CONFIG = "/etc/podwright/config.yaml";

/**
 * chooseNode makes this process's variables name the node that a client means, and returns the flags that find it. That
 * is the system's node if the server has one, whoever logs in: a user's own state folder would be a second node.
 */
export async function chooseNode(command: Command, words: string[], env = process.env): Promise<CommonFlags> {
  delete env.PODWRIGHT_HOST;
  const typed = parseInvocation(command.args, words).flags;
  const isChosen = typed["state-dir"] || typed.config || env.PODWRIGHT_STATE_DIR || env.PODWRIGHT_CONFIG;
  const isSystemNode = !isChosen && [dirname(SYSTEM_CONFIG), SYSTEM_STATE_FOLDER].some((path) => existsSync(path));
  if (isSystemNode) refuseIfDenied(SYSTEM_CONFIG, constants.R_OK);
  if (isSystemNode && existsSync(SYSTEM_CONFIG)) env.PODWRIGHT_CONFIG = SYSTEM_CONFIG;
  // Only the settings that find the node are read here. The command reads all of its own when it runs.
  const read = async (): Promise<CommonFlags> =>
    (await configuredInvocation({ args: command.args }, words, env)).invocation.flags as CommonFlags;
  if (isSystemNode && !(await read())["state-dir"]) env.PODWRIGHT_STATE_DIR = SYSTEM_STATE_FOLDER;
  const flags = await read();
  let folder = stateFolderPath(flags["state-dir"]);
  while (!existsSync(folder)) folder = dirname(folder);
  refuseIfDenied(folder, constants.W_OK | constants.X_OK);
  return flags;
}

function refuseIfDenied(path: string, access: number): void {
  try {
    accessSync(path, access);
  } catch (error) {
    if (codeOf(error) !== "EACCES") return;
    const problem = `${process.env.USER ?? "this user"} may not use the node on ${hostname()}: permission denied on ${path}`;
    throw new Failure(
      "failed",
      `${problem}. Log in as root, or add --sudo if this user may run sudo with no password.`,
    );
  }
}

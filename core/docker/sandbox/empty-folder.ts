import { lstat } from "node:fs/promises";
import { isAbsolute, resolve } from "node:path";
import type { MountSettings } from "dockerode";
import { MINUTE } from "../../lib/clock";
import { codeOf, Failure } from "../../lib/errors";
import { printable } from "../../lib/text";
import type { EngineClient } from "../api/client";
import { factsOf } from "../api/info";
import type { HelperContainers } from "./helper-containers";

const TIMEOUT_MS = 10 * MINUTE;

export async function emptyFolder(engine: EngineClient, helpers: HelperContainers, path: string): Promise<void> {
  const refuse = (reason: string): Failure => new Failure("failed", `cannot empty ${printable(path)}: ${reason}`);
  const folder = resolve(path);
  if (!isAbsolute(path) || folder === "/") throw refuse("it is not the absolute path of a folder below /");
  // There the same path would be someone else's.
  if (!(await factsOf(engine)).info.sharesFiles) throw refuse("the engine cannot see this machine's files");
  const stats = await lstat(folder).catch((error) => {
    if (codeOf(error) !== "ENOENT") throw refuse(codeOf(error) ?? "it cannot be read");
  });
  if (!stats) return;
  // The engine would follow a symlink.
  if (!stats.isDirectory()) throw refuse("it is not a folder");
  // What is mounted below the folder is no part of it.
  const BindOptions = { NonRecursive: true } as unknown as MountSettings["BindOptions"];
  await helpers.run({
    what: `emptying ${printable(path)}`,
    args: ["empty", "/folder"],
    access: {
      CapAdd: ["DAC_OVERRIDE", "FOWNER"],
      Mounts: [{ Type: "bind", Source: folder, Target: "/folder", BindOptions }],
    },
    timeoutMs: TIMEOUT_MS,
  });
}

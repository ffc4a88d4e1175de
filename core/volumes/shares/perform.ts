// Only `podwright __share` runs this code. Any call here may block for as long as an NFS server is away.

import { lstatSync, mkdirSync, rmdirSync, statfsSync, unlinkSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { type EngineMounts, mountsBelow, mountsOfProcess, unmountBelow } from "../../host/engine-mounts";
import { endProcessAfter, inMountNamespace, unmount } from "../../host/mount-calls";
import { SECOND } from "../../lib/clock";
import { codeOf, ifPresent, messageOf } from "../../lib/errors";
import { printable, truncate } from "../../lib/text";
import type { Share } from "../../model/share";
import { makePrivateFolder } from "../files";
import { openBeneath } from "../open-beneath";
import { type MountStep, type ReachStep, type ShareStep, STEP_SECONDS, type StepResult } from "./steps";

/** The tmpfs holds only mount points. */
const FOLDER_BYTES = 2 ** 20;
/** The agent ends a step that is late. This much later the process ends itself, in case the agent has been killed. */
const SPARE_SECONDS = 5;
const MAX_MESSAGE_CHARACTERS = 250;
const FORBIDDEN = "this machine does not let podwright mount";

const MEANINGS: Record<string, string> = {
  EACCES: "the server denies access. It may map root to nobody (root_squash)",
  EROFS: "it is missing, and the share is read-only",
};

export async function performStep(step: ShareStep): Promise<StepResult> {
  endProcessAfter(STEP_SECONDS[step.kind] + SPARE_SECONDS);
  try {
    if (step.kind === "reach") return await reach(step);
    await (step.kind === "mount" ? mount(step) : release(step.folder));
    return {};
  } catch (error) {
    return { problem: messageOf(error) };
  }
}

/**
 * The mount point lies on a tmpfs, and is removed if the mount fails. So after a reboot or a failure there is no empty
 * folder that the engine could give to a container.
 */
async function mount({ enginePid, folder, mountPoint, share, program }: MountStep): Promise<void> {
  const engine = mountsOfProcess(enginePid);
  if (!isMounted(engine, folder)) {
    makePrivateFolder(folder);
    if (!(await engine.mountTmpfs(folder, FOLDER_BYTES))) throw new Error(FORBIDDEN);
  }
  if (isMounted(engine, mountPoint)) return;
  makePrivateFolder(engine.reach(mountPoint));
  const { stderr, exitCode } = inMountNamespace(enginePid, () =>
    Bun.spawnSync([program, share.path, mountPoint, "-o", optionsOf(share).join(",")], {
      stdio: ["ignore", "ignore", "pipe"],
      timeout: STEP_SECONDS.mount * SECOND,
      killSignal: "SIGKILL",
    }),
  );
  if (isMounted(engine, mountPoint)) return;
  rmdirSync(engine.reach(mountPoint));
  const said = stderr
    .toString()
    .replaceAll(` on ${mountPoint}`, "")
    .trim()
    .replace(/\s*\n\s*/g, " ");
  throw new Error(truncate(printable(said), MAX_MESSAGE_CHARACTERS) || `mount.nfs ended with code ${exitCode}`);
}

/** The agent does the retrying, so that the pod's status has the cause. With `bg`, mount.nfs would go on unwatched. */
function optionsOf({ options, readOnly }: Share): string[] {
  const given = options.flatMap((option) => option.split(",")).filter((option) => option !== "" && option !== "bg");
  return ["retry=0", ...given, ...(readOnly ? ["ro"] : [])];
}

async function reach({ enginePid, mountPoint, part }: ReachStep): Promise<StepResult> {
  const engine = mountsOfProcess(enginePid);
  try {
    // The kernel answers a stat from its cache, and always takes a statfs to the server.
    statfsSync(engine.reach(mountPoint));
  } catch (error) {
    // The server may have lost the export that this mount was of. The next attempt mounts afresh.
    removeMountPoint(engine, mountPoint);
    throw new Error(`the mount has stopped working (${codeOf(error)}), and will be made again`);
  }
  if (!part) return {};
  try {
    return await pinPart(engine, mountPoint, part);
  } catch (error) {
    // A system error's message has the path, in which a subPathExpr may have put a Secret's value.
    const code = codeOf(error);
    throw new Error(`cannot prepare the subPath: ${code ? (MEANINGS[code] ?? code) : messageOf(error)}`);
  }
}

/** As for any other volume, the checked and open file is what gets mounted. */
async function pinPart(
  engine: EngineMounts,
  mountPoint: string,
  { subPath, pin, propagation }: NonNullable<ReachStep["part"]>,
): Promise<StepResult> {
  removeMountPoint(engine, pin);
  using handle = openBeneath(engine.reach(mountPoint), subPath, "folder").handle;
  const isFile = !handle.stats.isDirectory();
  makePrivateFolder(engine.reach(dirname(pin)));
  if (isFile) writeFileSync(engine.reach(pin), "", { flag: "wx" });
  else mkdirSync(engine.reach(pin));
  if (!(await engine.bind(handle.descriptor, pin, propagation))) throw new Error(FORBIDDEN);
  return { isFile };
}

/** Nothing here is recursive, and the kernel refuses to remove a path that is still mounted on. */
function removeMountPoint(engine: EngineMounts, path: string): void {
  while (isMounted(engine, path)) inMountNamespace(engine.pid, () => unmount(path));
  const stats = ifPresent(() => lstatSync(engine.reach(path)));
  if (stats) (stats.isDirectory() ? rmdirSync : unlinkSync)(engine.reach(path));
}

/** Unmounting the tmpfs takes all of a pod's shares with it, and looks up no path on any of them. */
async function release(folder: string): Promise<void> {
  await unmountBelow(folder);
  ifPresent(() => rmdirSync(folder));
}

function isMounted({ pid }: EngineMounts, path: string): boolean {
  return mountsBelow(path, pid).includes(path);
}

import {
  chmodSync,
  existsSync,
  lstatSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { basename, dirname, join, normalize } from "node:path";
import { codeOf, ifPresent } from "../lib/errors";
import type { Owner } from "../model/container-config";
import type { VolumeFile } from "../podspec/volume-files";
import { giveToGroup, giveToUser } from "./fs-group";

// The kubelet's names: programs that reload their configuration watch for them.
const CURRENT = "..data";
const NEXT = "..data_tmp";

interface WriteOptions {
  fsGroup: number | undefined;
  remappedRoot?: Owner;
  /** Where containers mount something else, relative to the volume. In a sub-folder, they lie among the files. */
  mountPoints: string[];
}

export function hasFiles(volume: string): boolean {
  return currentVersion(volume) !== undefined;
}

/**
 * Makes a volume hold these files. Each name in it is a link through `..data` into a folder with one version of them
 * all, so one rename changes them together. Files that are right already are left alone.
 */
export function writeFiles(volume: string, files: VolumeFile[], options: WriteOptions): void {
  const isOurs = (point: string): boolean => files.some(({ path }) => `${normalize(path)}/`.startsWith(`${point}/`));
  const mountPoints = options.mountPoints.filter((point) => !isOurs(point));
  const old = currentVersion(volume);
  let version = old;
  if (version === undefined || !holds(join(volume, version), files, mountPoints)) {
    const moving = old === undefined ? [] : mountPoints.filter((path) => existsSync(join(volume, old, path)));
    version = writeVersion(volume, files, options, moving.map(dirname));
    rmSync(join(volume, NEXT), { force: true });
    symlinkSync(version, join(volume, NEXT));
    // Deleting a mount point would unmount what is on it. Renaming takes that along.
    for (const path of moving)
      if (!existsSync(join(volume, version, path)))
        renameSync(join(volume, old ?? "", path), join(volume, version, path));
    renameSync(join(volume, NEXT), join(volume, CURRENT));
  }
  // Also when nothing changed: the agent may have been killed just here.
  const unlinked = new Set(readdirSync(join(volume, version)));
  for (const entry of readdirSync(volume, { withFileTypes: true })) {
    if (unlinked.delete(entry.name) || entry.name === CURRENT || entry.name === version) continue;
    // Anything else is the mount point of another volume.
    if (entry.isSymbolicLink() || entry.name.startsWith("..")) rmSync(join(volume, entry.name), { recursive: true });
  }
  for (const name of unlinked) symlinkSync(`${CURRENT}/${name}`, join(volume, name));
}

function currentVersion(volume: string): string | undefined {
  return ifPresent(() => readlinkSync(join(volume, CURRENT)));
}

/** Modes come from the pod's spec, which never changes. */
function holds(folder: string, files: VolumeFile[], mountPoints: string[]): boolean {
  try {
    return (
      countFiles(folder, new Set(mountPoints.map((path) => join(folder, path)))) === files.length &&
      files.every(({ path, content }) => readFileSync(join(folder, path)).equals(content))
    );
  } catch (error) {
    if (["ENOENT", "EISDIR", "ENOTDIR", "EACCES"].includes(codeOf(error) ?? "")) return false;
    throw error;
  }
}

function countFiles(folder: string, except: Set<string>): number {
  return readdirSync(folder, { withFileTypes: true })
    .filter(({ name }) => !except.has(join(folder, name)))
    .reduce((count, entry) => count + (entry.isDirectory() ? countFiles(join(folder, entry.name), except) : 1), 0);
}

function writeVersion(
  volume: string,
  files: VolumeFile[],
  { fsGroup, remappedRoot }: WriteOptions,
  folders: string[],
): string {
  const version = mkdtempSync(join(volume, `..${new Date().toISOString().slice(0, 19).replace(/\D/g, "_")}.`));
  const setMode = (path: string, mode: number): void => {
    chmodSync(path, mode);
    if (fsGroup !== undefined) giveToGroup(path, { gid: fsGroup, readOnly: true });
  };
  const makeFolder = (path: string): void => {
    if (ifPresent(() => lstatSync(path))) return;
    makeFolder(dirname(path));
    mkdirSync(path);
    setMode(path, 0o755);
  };
  try {
    for (const { path, content, mode, owner } of files) {
      const file = join(version, path);
      makeFolder(dirname(file));
      writeFileSync(file, content);
      // An agent that cannot give a file away lets everyone read it. On the host, the state folder keeps others out.
      const uid = remappedRoot ? remappedRoot.uid + (owner ?? 0) : owner;
      setMode(file, uid === undefined || giveToUser(file, uid, remappedRoot?.gid) ? mode : mode | 0o044);
    }
    for (const folder of folders) makeFolder(join(version, folder));
    setMode(version, 0o755);
  } catch (error) {
    rmSync(version, { recursive: true, force: true });
    throw error;
  }
  return basename(version);
}

import { chmodSync, existsSync, type Stats, statSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { codeOf, messageOf } from "../lib/errors";
import { volumeError } from "../podspec/setup-errors";
import type { HostVolume } from "../podspec/volumes";
import { makePublicFolder } from "./files";

const DIRECTORY = { noun: "directory", matches: (stats: Stats) => stats.isDirectory() };
const FILE = { noun: "file", matches: (stats: Stats) => stats.isFile() };
const TYPES: Record<string, { noun: string; matches(stats: Stats): boolean }> = {
  Directory: DIRECTORY,
  DirectoryOrCreate: DIRECTORY,
  File: FILE,
  FileOrCreate: FILE,
  Socket: { noun: "socket file", matches: (stats) => stats.isSocket() },
  CharDevice: { noun: "character device", matches: (stats) => stats.isCharacterDevice() },
  BlockDevice: { noun: "block device", matches: (stats) => stats.isBlockDevice() },
};

/** Throws unless the path is what its type says, or can be made so. It changes nothing. */
export function checkHostPath({ name, path, type }: HostVolume): void {
  const expected = TYPES[type];
  if (!expected) return;
  const stats = look(name, path);
  if (stats ? expected.matches(stats) : type === "DirectoryOrCreate") return;
  if (stats || type !== "FileOrCreate")
    throw volumeError(name, `hostPath type check failed: ${path} is not a ${expected.noun}`);
  if (!existsSync(dirname(path))) throw volumeError(name, `cannot create ${path}: its folder does not exist`);
}

export function prepareHostPath(volume: HostVolume): void {
  checkHostPath(volume);
  const { path, type } = volume;
  if (existsSync(path)) return;
  try {
    if (type === "FileOrCreate") {
      writeFileSync(path, "", { flag: "a" });
      chmodSync(path, 0o644);
    } else {
      // With no type, a cluster's runtime makes a folder too.
      makePublicFolder(path);
    }
  } catch (error) {
    // The engine may well reach a path that an agent without root cannot.
    if (type !== "" || codeOf(error) !== "EACCES") throw error;
  }
}

function look(volume: string, path: string): Stats | undefined {
  try {
    return statSync(path);
  } catch (error) {
    if (codeOf(error) === "ENOENT") return undefined;
    throw volumeError(volume, `hostPath type check failed: ${messageOf(error)}`);
  }
}

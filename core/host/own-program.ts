import { closeSync, openSync, readSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { VERSION } from "../lib/version";
import { readKernelFile } from "./kernel-files";

/** OwnProgram is all that a container needs from the machine to run this podwright. Each path is the machine's. */
export interface OwnProgram {
  executable: string;
  /** These come between the executable and podwright's own arguments. */
  args: string[];
  /** The executable names this dynamic loader. A static one names none. */
  loader?: string;
  libraryFolders: string[];
  /** Bun reads the source from these folders, if podwright is not compiled. */
  sourceFolders: string[];
  /** This is set if only the executable's owner can be sure to run it. */
  owner?: number;
  /** This differs for each build. */
  build: string;
}

/** These are the C and C++ runtimes. Whatever else is mapped was loaded later, and differs between processes. */
const LINKED_LIBRARY = /^(ld-|lib(c|m|dl|pthread|stdc\+\+)[.-])/;
const OTHERS_MAY_RUN = 0o005;
/** The kernel adds this to the path of a file that has been replaced. */
const DELETED = / \(deleted\)$/;
/** This is the file that runs now, even if its path has another by now. */
const RUNNING = "/proc/self/exe";

function isCompiled(): boolean {
  return Bun.main.startsWith("/$bunfs/");
}

function ownArguments(): string[] {
  return isCompiled() ? [] : ["--no-env-file", "--no-install", "--config=/dev/null", Bun.main];
}

/** Returns the command that starts this very build again, also after an upgrade has replaced its file. */
export function ownCommand(): string[] {
  return [RUNNING, ...ownArguments()];
}

export function readOwnProgram(): OwnProgram {
  const { size, mtimeMs, mode, uid } = statSync(RUNNING);
  const mapped = readKernelFile("/proc/self/maps")
    .split("\n")
    .flatMap((line) => /\s(\/.*)$/.exec(line)?.[1] ?? []);
  const libraries = mapped.filter((path) => LINKED_LIBRARY.test(basename(path)));
  return {
    executable: process.execPath.replace(DELETED, ""),
    args: ownArguments(),
    loader: loaderOf(RUNNING),
    libraryFolders: [...new Set(libraries.map(dirname))].sort(),
    sourceFolders: isCompiled() ? [] : sourceFolders(),
    ...((mode & OTHERS_MAY_RUN) !== OTHERS_MAY_RUN && { owner: uid }),
    build: `${VERSION} ${size} ${Math.floor(mtimeMs / 1000)}`,
  };
}

/** npm may have put the dependencies beside podwright's folder, and not in it. */
function sourceFolders(): string[] {
  const root = join(dirname(Bun.main), "..");
  const modules = /^.*?\/node_modules(?=\/)/.exec(Bun.resolveSync("dns-packet", root))?.[0] ?? root;
  if (`${root}/`.startsWith(`${modules}/`)) return [modules];
  return modules.startsWith(`${root}/`) ? [root] : [root, modules];
}

/** These are offsets in the header of a 64-bit ELF file, and in each of its program headers. */
const ELF = { headers: 32, headerSize: 54, headerCount: 56, size: 64 };
const SEGMENT = { type: 0, offset: 8, size: 32 };
const PT_INTERP = 3;

function loaderOf(executable: string): string | undefined {
  const descriptor = openSync(executable, "r");
  const read = (position: number | bigint, length: number | bigint): Buffer => {
    const bytes = Buffer.alloc(Number(length));
    readSync(descriptor, bytes, 0, bytes.length, Number(position));
    return bytes;
  };
  try {
    const elf = read(0, ELF.size);
    const size = elf.readUInt16LE(ELF.headerSize);
    const headers = read(elf.readBigUInt64LE(ELF.headers), size * elf.readUInt16LE(ELF.headerCount));
    for (let at = 0; at < headers.length; at += size) {
      if (headers.readUInt32LE(at + SEGMENT.type) !== PT_INTERP) continue;
      const path = read(headers.readBigUInt64LE(at + SEGMENT.offset), headers.readBigUInt64LE(at + SEGMENT.size));
      return path.toString().replace(/\0+$/, "");
    }
    return undefined;
  } finally {
    closeSync(descriptor);
  }
}

// Only `podwright __files` runs this code. It changes its root for good, so that no link of a container's leads to a file
// of the host. That holds for this thread alone, so every file call here must be synchronous.

import { closeSync, existsSync, lstatSync, mkdirSync, openSync, readFileSync, readlinkSync, statSync } from "node:fs";
import { basename, dirname, isAbsolute, normalize } from "node:path/posix";
import type { Archive } from "../../archive/archive";
import { extract } from "../../archive/extract";
import { pack } from "../../archive/pack";
import { readKernelFile } from "../../host/kernel-files";
import { changeRoot, leaveMountNamespace, makeFilesAs, mountHere } from "../../host/mount-calls";
import { isInContainer } from "../../host/processes";
import { codeOf, Failure, quietly } from "../../lib/errors";
import type { Owner } from "../../model/container-config";
import type { PathInfo } from "../../model/container-files";
import type { ContainerdMount } from "../api/messages.generated";
import { type Bind, type FilesRequest, type FilesRoot, MAX_TEXT_BYTES } from "./requests";

const [MS_RDONLY, MS_REMOUNT, MS_BIND, MS_REC] = [1, 0x20, 0x1000, 0x4000];
const O_PATH = 0o10000000;
/** Any folder will do to mount on, in a namespace of our own. This one is always there, and holds nothing that is needed. */
const MOUNT_POINT = "/sys";
const MOST_LINKS = 40;

export async function* performFiles(
  { root, action }: FilesRequest,
  input: Archive,
): AsyncGenerator<Uint8Array | string> {
  const firstID = "pid" in root ? firstIDOf(root.pid) : undefined;
  enter(root);
  // The mounts of a user namespace take no new file from a user that it lacks.
  if (firstID?.uid) makeFilesAs(firstID);
  process.umask(0);
  switch (action.kind) {
    case "stat":
      return yield JSON.stringify(pathInfoOf(action.path));
    case "texts":
      return yield JSON.stringify(action.paths.map(textOf));
    case "read":
      if (!unlessAbsent(() => lstatSync(action.path)))
        throw new Failure("not-found", `${action.path}: no such file or folder`);
      return yield* pack(action.path, basename(action.path) || "root", undefined, (message, harmless) => {
        if (!harmless) throw new Failure("failed", message);
      });
    case "write":
      if (pathInfoOf(action.folder).kind !== "folder") throw new Failure("failed", "there is no such folder");
      return await extract(input, action.folder, firstID);
  }
}

/** Returns the node's IDs of a container's root. They are not 0 in a user namespace. */
function firstIDOf(pid: number): Owner {
  const firstIn = (file: string): number =>
    Number(/^\s*0\s+(\d+)/.exec(readKernelFile(`/proc/${pid}/${file}`))?.[1] ?? 0);
  return { uid: firstIn("uid_map"), gid: firstIn("gid_map") };
}

function enter(root: FilesRoot): void {
  if ("folder" in root) changeRoot(root.folder);
  else if ("snapshot" in root) assemble(root.snapshot, root.binds);
  else {
    const namespace = openSync(`/proc/${root.pid}/ns/mnt`, "r");
    if (!isInContainer(root.pid, root.id)) throw new Failure("failed", "the container has just ended. Try again");
    leaveMountNamespace(namespace);
    // In a pod with the host's PID namespace, /proc/1/root is a way out. A user namespace's mounts can only be covered.
    for (const target of ["/proc", "/sys"].filter(isKernelMount))
      mountHere({ source: "tmpfs", target, type: "tmpfs", flags: MS_RDONLY });
  }
}

function isKernelMount(path: string): boolean {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  return stats?.isDirectory() === true && stats.dev !== statSync("/").dev;
}

function assemble(snapshot: ContainerdMount[], binds: Bind[]): void {
  leaveMountNamespace();
  const sources = binds
    .toSorted((a, b) => a.containerPath.length - b.containerPath.length)
    .flatMap((bind) =>
      existsSync(bind.hostPath)
        ? { ...bind, isFolder: statSync(bind.hostPath).isDirectory(), source: openSync(bind.hostPath, O_PATH) }
        : [],
    );
  for (const mount of snapshot) mountSnapshot(mount);
  // A bind's target must be looked up in the new root, and its source outside. The working folder stays outside for that.
  changeRoot(MOUNT_POINT, "/proc/self/fd");
  for (const { source, containerPath: target, readonly, isFolder } of sources) {
    // A container that has never run has no mount points yet.
    quietly(() => {
      mkdirSync(isFolder ? target : dirname(target), { recursive: true, mode: 0o755 });
      if (!isFolder) closeSync(openSync(target, "wx", 0o644));
    });
    mountHere({ source: String(source), target, flags: MS_BIND | MS_REC });
    if (readonly) mountHere({ target, flags: MS_BIND | MS_REMOUNT | MS_RDONLY });
  }
  changeRoot("/");
}

function mountSnapshot({ type, source, options }: ContainerdMount): void {
  if (type === "bind") {
    mountHere({ source, target: MOUNT_POINT, flags: MS_BIND });
    return;
  }
  if (type !== "overlay")
    throw new Failure("failed", `podwright cannot read files from containerd's ${type} snapshots`);
  const layers = options.filter((option) => /^(lowerdir|upperdir|workdir|index)=|^userxattr$/.test(option)).join();
  // The kernel takes one page of options, which an image with many layers fits only with relative paths.
  const [, folder] = /lowerdir=([^:,]*\/snapshots\/)/.exec(layers) ?? [];
  if (folder) process.chdir(folder);
  mountHere({ source, target: MOUNT_POINT, type, options: folder ? layers.replaceAll(folder, "") : layers });
}

function unlessAbsent<T>(look: () => T): T | undefined {
  try {
    return look();
  } catch (error) {
    if (["ENOENT", "ENOTDIR"].includes(codeOf(error) ?? "")) return undefined;
    throw error;
  }
}

function pathInfoOf(typed: string): PathInfo {
  let path = typed;
  for (let links = 0; links <= MOST_LINKS; links++) {
    const stats = unlessAbsent(() => lstatSync(path));
    if (!stats?.isSymbolicLink()) return { path, kind: !stats ? "absent" : stats.isDirectory() ? "folder" : "file" };
    const target = readlinkSync(path);
    path = isAbsolute(target) ? target : `${dirname(path)}/${target}`;
    // Only the kernel can tell where `..` leads after a link.
    if (!path.includes("..")) path = normalize(path);
  }
  throw new Failure("failed", `${typed}: too many links`);
}

function textOf(path: string): string | null {
  const stats = unlessAbsent(() => statSync(path));
  if (!stats?.isFile()) return null;
  if (stats.size > MAX_TEXT_BYTES) throw new Failure("failed", `cannot read ${path}: it is larger than 1 MiB`);
  return readFileSync(path, "utf8");
}

import { closeSync, fstatSync, openSync } from "node:fs";
import { getSystemErrorName } from "node:util";
import type { Owner } from "../model/container-config";
import { openLibc } from "./libc";

const CLONE_FS = 0x200;
const CLONE_NEWNS = 0x20000;
const [MS_REC, MS_PRIVATE] = [0x4000, 0x40000];
const MNT_DETACH = 2;
const UMOUNT_NOFOLLOW = 8;
const [PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP] = [28, 4];

const { libc, errno } = openLibc({
  mount: { args: ["ptr", "ptr", "ptr", "u64", "ptr"], returns: "i32" },
  umount2: { args: ["ptr", "i32"], returns: "i32" },
  unshare: { args: ["i32"], returns: "i32" },
  setns: { args: ["i32", "i32"], returns: "i32" },
  fchdir: { args: ["i32"], returns: "i32" },
  alarm: { args: ["u32"], returns: "u32" },
  chroot: { args: ["ptr"], returns: "i32" },
  prctl: { args: ["i32", "u64"], returns: "i32" },
  setfsuid: { args: ["u32"], returns: "i32" },
  setfsgid: { args: ["u32"], returns: "i32" },
});

export interface MountCall {
  source: string;
  target: string;
  type: string;
  flags: number;
  options: string;
}

/** Mounts in the namespace of the process `pid`. Paths are as that process sees them. */
export function mountAs(pid: number, call: MountCall): void {
  inMountNamespace(pid, () => mountHere(call));
}

/** Mounts in this thread's namespace. */
export function mountHere({
  source = "none",
  target,
  type = "none",
  flags = 0,
  options = "",
}: Partial<MountCall> & { target: string }): void {
  check(`mount ${target}`, libc.mount(cString(source), cString(target), cString(type), flags, cString(options)));
}

/** Gives this thread, for good, a private copy of its mount namespace, or of the one that `namespace` is a descriptor of. */
export function leaveMountNamespace(namespace?: number): void {
  check("unshare", libc.unshare(CLONE_FS));
  if (namespace !== undefined) check("setns", libc.setns(namespace, CLONE_NEWNS));
  check("unshare", libc.unshare(CLONE_NEWNS));
  mountHere({ target: "/", flags: MS_REC | MS_PRIVATE });
}

/** Changes this thread's root for good. The working folder is looked up before that, and so may lie outside. */
export function changeRoot(root: string, workingFolder = root): void {
  const folder = openSync(workingFolder, "r");
  check("chroot", libc.chroot(cString(root)));
  check("fchdir", libc.fchdir(folder));
  closeSync(folder);
}

/** This thread then makes files as another user, and keeps all of root's rights. */
export function makeFilesAs({ uid, gid }: Owner): void {
  check("prctl", libc.prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP));
  libc.setfsgid(gid);
  libc.setfsuid(uid);
}

/** Unmounts in our own namespace, even what is in use. */
export function unmount(path: string): void {
  check(`unmount ${path}`, libc.umount2(cString(path), MNT_DETACH | UMOUNT_NOFOLLOW));
}

/** Has the kernel end this process after a time, even while it waits in a system call. */
export function endProcessAfter(seconds: number): void {
  libc.alarm(seconds);
}

/**
 * Moves this thread alone into the mount namespace of `pid`, for one synchronous step. `work` must start nothing that could
 * outlast it.
 */
export function inMountNamespace<T>(pid: number, work: () => T): T {
  using opened = new DisposableStack();
  const open = (path: string): number => opened.adopt(openSync(path, "r"), closeSync);
  const enter = (namespace: number): void => {
    // The kernel refuses a thread that shares its root and working folder with others.
    check("unshare", libc.unshare(CLONE_FS));
    check("setns", libc.setns(namespace, CLONE_NEWNS));
  };
  const [home, away] = [open("/proc/self/ns/mnt"), open(`/proc/${pid}/ns/mnt`)];
  if (fstatSync(home).ino === fstatSync(away).ino) return work();
  const [root, workingFolder, here] = [open("/"), open("."), cString(".")];
  enter(away);
  try {
    return work();
  } finally {
    enter(home);
    // Entering a namespace resets the root and the working folder, so both are restored.
    check("fchdir", libc.fchdir(root));
    check("chroot", libc.chroot(here));
    check("fchdir", libc.fchdir(workingFolder));
  }
}

function cString(text: string): Buffer {
  return Buffer.from(`${text}\0`);
}

function check(what: string, result: number): void {
  if (result === 0) return;
  const code = getSystemErrorName(-errno());
  throw Object.assign(new Error(`${what}: ${code}`), { code });
}

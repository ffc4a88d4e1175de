import { readFileSync, statSync } from "node:fs";
import { codeOf } from "../lib/errors";
import { unescapeMountPath } from "./kernel-files";
import type { MountCall } from "./mount-calls";
import { isInContainer } from "./processes";

const CAP_SYS_ADMIN = 21n;
const MS_BIND = 0x1000;
const MS_SLAVE = 0x80000;

/**
 * EngineMounts is the mount namespace in which the engine looks up what it mounts into containers. If that is not ours,
 * the engine would see an empty folder where we had mounted something. So mounts are made there, and reached through
 * /proc.
 */
export interface EngineMounts {
  /** This process is in that namespace. */
  pid: number;
  /** Returns a path by which we reach what the engine has at `path`. */
  reach(path: string): string;
  /** `mountTmpfs` and `bind` return false when the system forbids the mount. */
  mountTmpfs(path: string, bytes: number): Promise<boolean>;
  /** Mounts an open file or folder, which must have been opened through `reach`. */
  bind(descriptor: number, path: string, propagation: "receive" | "share"): Promise<boolean>;
}

export function mayMount(): boolean {
  if (process.platform !== "linux") return false;
  const capabilities = /^CapEff:\s*(\w+)/m.exec(readFileSync("/proc/self/status", "utf8"))?.[1] ?? "0";
  return ((BigInt(`0x${capabilities}`) >> CAP_SYS_ADMIN) & 1n) === 1n;
}

/**
 * Finds the engine's mount namespace through a running container, whose parent process is the engine's. It returns
 * undefined when we cannot see that process, or it has another folder than ours at `sharedFolder`.
 */
export function findEngineMounts(
  container: { id: string; pid: number },
  sharedFolder: string,
): EngineMounts | undefined {
  const pid = engineProcess(container, sharedFolder);
  return pid === undefined ? undefined : mountsOfProcess(pid);
}

export function mountsOfProcess(pid: number): EngineMounts {
  const mount = async (call: Partial<MountCall> & { target: string }): Promise<boolean> => {
    const { mountAs } = await import("./mount-calls");
    try {
      mountAs(pid, { source: "none", type: "none", flags: 0, options: "", ...call });
      return true;
    } catch (error) {
      if (codeOf(error) === "EPERM" || codeOf(error) === "EACCES") return false;
      throw error;
    }
  };
  return {
    pid,
    reach: (path) => `/proc/${pid}/root${path}`,
    mountTmpfs: (target, bytes) => mount({ source: "tmpfs", type: "tmpfs", target, options: `size=${bytes}` }),
    bind: async (descriptor, target, propagation) =>
      (await mount({ source: `/proc/self/fd/${descriptor}`, target, flags: MS_BIND })) &&
      (propagation === "share" || mount({ target, flags: MS_SLAVE })),
  };
}

function engineProcess({ id, pid }: { id: string; pid: number }, sharedFolder: string): number | undefined {
  try {
    const parent = Number(/^PPid:\s*(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]);
    if (id.length < 12 || !isInContainer(pid, id)) return undefined;
    const [ours, theirs] = [statSync(sharedFolder), statSync(`/proc/${parent}/root${sharedFolder}`)];
    return ours.dev === theirs.dev && ours.ino === theirs.ino ? parent : undefined;
  } catch (error) {
    if (["ENOENT", "ESRCH", "EACCES", "EPERM"].includes(codeOf(error) ?? "")) return undefined;
    throw error;
  }
}

/**
 * Unmounts all that we have at or below a folder, given by its real path. What is mounted there in other namespaces
 * alone is not in our way, and the kernel unmounts it when we delete its mount point.
 */
export async function unmountBelow(folder: string): Promise<void> {
  for (let left = mountsBelow(folder); left.length > 0; left = mountsBelow(folder)) {
    const { unmount } = await import("./mount-calls");
    // Unmounting the outermost mount also unmounts those inside it.
    unmount(left.reduce((a, b) => (b.length < a.length ? b : a)));
  }
}

/**
 * Lists the mounts at or below a folder. Unlike `mountPoints` it throws if it cannot tell, since callers delete the
 * folder.
 */
export function mountsBelow(folder: string, pid: number | "self" = "self"): string[] {
  if (process.platform !== "linux") return [];
  return readFileSync(`/proc/${pid}/mountinfo`, "utf8")
    .split("\n")
    .map((line) => line.split(" ")[4] ?? "")
    .map(unescapeMountPath)
    .filter((path) => path === folder || path.startsWith(`${folder}/`));
}

import { existsSync, mkdirSync, readdirSync, readFileSync, realpathSync, rmdirSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { whenAborted } from "../../cli/interruption";
import { complain } from "../../cli/output";
import { SECOND, systemClock } from "../../core/lib/clock";
import { codeOf } from "../../core/lib/errors";
import { attempt, interruption, isRoot, run, SYSTEM_PATH, waitUntil } from "../tool";
import { makeScratchFolder, removeFolder } from "./folders";

/** Set inside the namespaces, to the name of the cgroup that engines put their containers under. */
const MARKER = "PODWRIGHT_ISOLATION";
const UNSHARE = [
  "unshare",
  "--net",
  "--mount",
  "--propagation=slave",
  "--pid",
  "--fork",
  "--mount-proc",
  "--kill-child",
];
/** A namespace's first process must reap orphans, which a shell does while it waits. */
const INIT = ["sh", "-c", '"$@"; exit', "init"];
/** dockerd, containerd and CNI plugins read and write here, whatever their flags say. */
const ENGINE_FOLDERS = ["/etc/docker", "/opt/containerd", "/var/lib/cni"];
const CGROUPS = "/sys/fs/cgroup";
const CLEANUP_TIMEOUT_MS = 60 * SECOND;

export async function canIsolate(): Promise<boolean> {
  return isRoot() && (await attempt(...UNSHARE, "true")).ok;
}

/** The cgroup for containers, when this process runs under `runIsolated`. */
export function isolatedCgroup(): string | undefined {
  return process.env[MARKER];
}

/**
 * Runs this tool again in network, mount and PID namespaces of its own, with a temporary folder of its own, and
 * returns its exit code. The network has no uplink. When the tool ends, however it ends, the kernel takes every
 * process, mount and interface with it, which leaves only cgroups and files to remove.
 */
export async function runIsolated(): Promise<number> {
  const interrupted = interruption();
  const mountPoints = ENGINE_FOLDERS.filter((path) => !existsSync(path));
  for (const path of mountPoints) mkdirSync(path, { recursive: true });
  const folder = makeScratchFolder();
  const cgroup = basename(folder);
  try {
    const child = Bun.spawn([...UNSHARE, ...INIT, process.execPath, ...process.argv.slice(1)], {
      stdio: ["pipe", "inherit", "inherit"],
      detached: true,
      env: { ...process.env, PATH: SYSTEM_PATH, TMPDIR: folder, [MARKER]: cgroup },
    });
    await Promise.race([child.exited, whenAborted(interrupted)]);
    // The end of its input tells it to stop. That comes even if this process is killed.
    await child.stdin.end();
    const cancel = systemClock.after(CLEANUP_TIMEOUT_MS, () => child.kill("SIGKILL"));
    return await child.exited.finally(cancel);
  } finally {
    await removeCgroup(cgroup);
    removeFolder(folder);
    mountPoints.forEach(removeIfEmpty);
  }
}

/** Furnishes the namespaces from the inside. The signal aborts when it is time to stop. */
export async function enterIsolation(): Promise<AbortSignal> {
  const inputEnded = new AbortController();
  void Bun.stdin.text().finally(() => inputEnded.abort());
  await run("ip", "link", "set", "lo", "up");
  const resolver = existsSync("/etc/resolv.conf") ? realpathSync("/etc/resolv.conf") : undefined;
  const resolverText = resolver?.startsWith("/run/") ? readFileSync(resolver) : undefined;
  // /run has the system's containerd, and the bus on which dockerd would rewrite the host's firewall.
  // A node that joins a cluster links its pods' logs in /var/log.
  for (const path of ["/run", "/var/log", ...ENGINE_FOLDERS])
    await run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", path);
  if (resolver && resolverText) {
    mkdirSync(dirname(resolver), { recursive: true });
    writeFileSync(resolver, resolverText);
  }
  // As on a normal host, so that mount propagation works. Nothing reaches the real host, whose slaves these are.
  await run("mount", "--make-rshared", "/");
  return AbortSignal.any([inputEnded.signal, interruption()]);
}

export async function removeCgroup(name: string): Promise<void> {
  // Version 2 has one tree, and version 1 has one for each controller.
  const trees = existsSync(CGROUPS) ? [CGROUPS, ...subfolders(CGROUPS)] : [];
  const removeTree = (path: string): boolean =>
    !existsSync(path) || (subfolders(path).every(removeTree) && removeIfEmpty(path));
  // A cgroup is busy until the kernel has let go of its last process.
  const removed = await waitUntil(() => trees.every((tree) => removeTree(join(tree, name))), 10 * SECOND);
  if (!removed) complain("warning", `could not remove the cgroup ${name} from ${CGROUPS}`);
}

function subfolders(path: string): string[] {
  return readdirSync(path, { withFileTypes: true })
    .filter((entry) => entry.isDirectory())
    .map(({ name }) => join(path, name));
}

function removeIfEmpty(path: string): boolean {
  try {
    rmdirSync(path);
    return true;
  } catch (error) {
    return codeOf(error) === "ENOENT";
  }
}

import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { say } from "../../cli/output";
import { Failure } from "../../core/lib/errors";
import { attempt, isRoot, SYSTEM_PATH } from "../tool";

export function findProgram(name: string): string | null {
  return Bun.which(name, { PATH: SYSTEM_PATH });
}

export const CNI_PLUGINS = "/usr/lib/cni";

/** Debian's packages, each with a test for what it gives. `docker` itself proves nothing: it may be only a client. */
const PACKAGES = {
  "docker.io": () => findProgram("dockerd"),
  iptables: () => findProgram("iptables"),
  iproute2: () => findProgram("ip"),
  "qemu-system-x86": () => findProgram("qemu-system-x86_64"),
  mmdebstrap: () => findProgram("mmdebstrap"),
  e2fsprogs: () => findProgram("mke2fs"),
  wrk: () => findProgram("wrk"),
  zsh: () => findProgram("zsh"),
  fish: () => findProgram("fish"),
  "docker-registry": () => findProgram("docker-registry"),
  "containernetworking-plugins": () => existsSync(`${CNI_PLUGINS}/bridge`),
  "busybox-static": async () => {
    const busybox = findProgram("busybox");
    return busybox && !(await attempt("ldd", busybox)).ok;
  },
};

export type PackageName = keyof typeof PACKAGES;

export const ENGINE_PACKAGES: PackageName[] = ["docker.io", "iptables", "iproute2", "busybox-static"];

export function canInstall(): boolean {
  return isRoot() && findProgram("apt-get") !== null;
}

/** Installs those that are missing. It says which first, and asks when there is a terminal to ask on. */
export async function ensurePackages(names: PackageName[], purpose: string): Promise<void> {
  const missing: PackageName[] = [];
  for (const name of names) if (!(await PACKAGES[name]())) missing.push(name);
  if (missing.length === 0) return;
  const byHand = `On Debian or Ubuntu: sudo apt-get install ${missing.join(" ")}`;
  if (!canInstall()) throw new Failure("failed", `${purpose} needs ${missing.join(", ")}. ${byHand}`);

  say(`${purpose} needs these packages, which apt-get will install: ${missing.join(", ")}`);
  const services = missing.filter((name) => name.startsWith("docker"));
  if (services.length > 0) say(`They stay installed, and apt-get may start the services of ${services.join(" and ")}.`);
  if (process.stdin.isTTY && process.stdout.isTTY && !agrees("Install them? (y/n)")) {
    throw new Failure("failed", `nothing was installed. ${byHand}`);
  }
  // One unreachable source fails the update, though the others may have all that is needed.
  await aptGet("update");
  if (!(await aptGet("install", "--yes", "--no-install-recommends", ...missing))) {
    throw new Failure("failed", `apt-get could not install ${missing.join(", ")}`);
  }
}

/** Fetches the packages into a folder, with those that they need and this machine lacks. It installs nothing. */
export async function downloadPackages(names: string[], folder: string): Promise<void> {
  say(`Downloading Debian's ${names.join(", ")} for a test image`);
  mkdirSync(join(folder, "partial"), { recursive: true });
  const options = ["--yes", "--no-install-recommends", "--download-only", "--reinstall"];
  const download = () => aptGet("-o", `Dir::Cache::archives=${folder}`, "install", ...options, ...names);
  if (await download()) return;
  await aptGet("update");
  if (!(await download())) throw new Failure("failed", `apt-get could not download ${names.join(", ")}`);
}

function agrees(question: string): boolean {
  // prompt() gives its default for an empty line, and null at end of input.
  return /^y(es)?$/i.test(prompt(question, "y")?.trim() ?? "");
}

async function aptGet(...args: string[]): Promise<boolean> {
  const child = Bun.spawn(["apt-get", "-qq", "-o", "DPkg::Lock::Timeout=120", ...args], {
    stdio: ["ignore", "ignore", "inherit"],
    env: { ...process.env, PATH: SYSTEM_PATH, DEBIAN_FRONTEND: "noninteractive" },
  });
  return (await child.exited) === 0;
}

import { existsSync, mkdirSync, readdirSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { say } from "../../cli/output";
import { Failure } from "../../core/lib/errors";
import { run } from "../tool";
import { CACHE_FOLDER, fillCache } from "./folders";

/** The system's Docker, or Debian unstable's with its usual image store or with containerd's. */
const ENGINE_KINDS = ["system", "newer", "newer-containerd"] as const;
export type EngineKind = (typeof ENGINE_KINDS)[number];

/** Docker 20.10 starts no privileged container on a machine that lacks a capability, so these run only when asked for. */
export const PRIVILEGED_TESTS = "test/privileged";

/** Not runc, which needs a newer C library than a stable system has. The system's does the job. */
const PACKAGES = ["docker.io", "containerd"];
const PROGRAMS = ["usr/sbin/dockerd", "usr/sbin/docker-proxy", "usr/bin/containerd", "usr/bin/containerd-shim-runc-v2"];
export const DEBIAN_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg";
const INSTALLED = join(CACHE_FOLDER, "newer-engine");

/** What a private engine is, unless its test needs a certain kind. */
export function chosenEngineKind(): EngineKind {
  const wanted = process.env.PODWRIGHT_TEST_ENGINE || "system";
  const kind = ENGINE_KINDS.find((each) => each === wanted);
  if (kind) return kind;
  throw new Failure("usage", `PODWRIGHT_TEST_ENGINE is one of ${ENGINE_KINDS.join(", ")}, not "${wanted}"`);
}

/** What starts a dockerd of this kind, which finds its containerd on the PATH. */
export function dockerdCommand(kind: EngineKind): string[] {
  if (kind === "system") return ["dockerd"];
  return [...newerProgram("dockerd"), `--feature=containerd-snapshotter=${kind === "newer-containerd"}`];
}

/** What starts one of the newer engine's daemons, with the others first on its PATH. */
export function newerProgram(name: "dockerd" | "containerd"): string[] {
  if (!existsSync(INSTALLED)) throw new Failure("failed", "the newer engine is not installed. `npm test` does that.");
  return ["env", `PATH=${INSTALLED}:${process.env.PATH}`, name];
}

/** Unpacks it into the cache, and changes nothing of the system. It needs the network, so it comes before isolation. */
export function installNewerEngine(): Promise<void> {
  return fillCache(INSTALLED, async (draft) => {
    say(`Downloading Debian unstable's ${PACKAGES.join(" and ")} into ${INSTALLED}`);
    const work = join(draft, "apt");
    const aptGet = privateApt(work, `deb [signed-by=${DEBIAN_KEYRING}] ${await debianMirror()} unstable main`);
    await run(...aptGet, "update");
    await run("env", `--chdir=${work}`, ...aptGet, "download", ...PACKAGES);
    for (const name of readdirSync(work).filter((name) => name.endsWith(".deb")))
      await run("dpkg-deb", "--extract", join(work, name), join(work, "root"));
    for (const path of PROGRAMS) renameSync(join(work, "root", path), join(draft, path.replace(/.*\//, "")));
    await run("rm", "-r", work);
    await run(join(draft, "dockerd"), "--version");
  });
}

/** The one that this machine has its own packages from. */
export async function debianMirror(): Promise<string> {
  const listed = () => run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian");
  // A fresh machine may have no package lists yet.
  const [mirror] = ((await listed()) || (await run("apt-get", "-qq", "update").then(listed))).split("\n");
  if (mirror) return mirror;
  throw new Failure("failed", "the newer engine comes from Debian, and apt has no Debian mirror on this machine");
}

/** An apt-get that knows only this source, and keeps its lists in the folder. */
function privateApt(folder: string, source: string): string[] {
  for (const path of ["lists/partial", "cache/archives/partial"]) mkdirSync(join(folder, path), { recursive: true });
  writeFileSync(join(folder, "sources.list"), `${source}\n`);
  writeFileSync(join(folder, "status"), "");
  const settings = {
    "Dir::Etc::sourcelist": join(folder, "sources.list"),
    "Dir::Etc::sourceparts": "-",
    "Dir::State::lists": join(folder, "lists"),
    "Dir::State::status": join(folder, "status"),
    "Dir::Cache": join(folder, "cache"),
    // Its usual user cannot enter root's home.
    "APT::Sandbox::User": "root",
  };
  return ["apt-get", "-qq", ...Object.entries(settings).map(([name, value]) => `--option=${name}=${value}`)];
}

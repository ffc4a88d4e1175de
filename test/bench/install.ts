import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { complain, say } from "../../cli/output";
import { Failure } from "../../core/lib/errors";
import { installClusterPrograms } from "../../scripts/lab/cluster-programs";
import { downloadDebianImage, NGINX } from "../../scripts/lab/debian-image";
import { CACHE_FOLDER } from "../../scripts/lab/folders";
import { installNewerEngine } from "../../scripts/lab/newer-engine";
import { ENGINE_PACKAGES, ensurePackages, findProgram } from "../../scripts/lab/packages";
import { LATEST_RELEASE, releasedBinary } from "../../scripts/lab/past-releases";
import { installTraefik } from "../../scripts/lab/traefik";
import { type ContenderName, isJoined } from "./options";

const PODMAN_VERSION = "5.8";
const PODMAN = join(CACHE_FOLDER, `podman-${PODMAN_VERSION}`);
/** An installation that was cut short lacks it. */
const COMPLETE = join(PODMAN, ".complete");

/** It needs the network, so it comes before isolation. A peer that cannot be had fails later, in its own column. */
export async function installPeers(contenders: ContenderName[]): Promise<void> {
  await ensurePackages([...ENGINE_PACKAGES, "containernetworking-plugins"], "The benchmark");
  await installNewerEngine();
  if (contenders.includes("released")) await releasedBinary(LATEST_RELEASE);
  if (contenders.some((name) => name === "kubelet" || isJoined(name))) await installClusterPrograms();
  if (contenders.includes("podman")) await installPodman();
}

export async function installForRoutes(): Promise<void> {
  await ensurePackages(["wrk"], "The front door's benchmark");
  await downloadDebianImage(NGINX);
  await installTraefik();
}

export function podmanPrefix(): string {
  if (existsSync(COMPLETE)) return PODMAN;
  throw new Failure("failed", "podman is not installed. With micromamba on the PATH, it comes from conda-forge.");
}

async function installPodman(): Promise<void> {
  const micromamba = findProgram("micromamba");
  if (existsSync(COMPLETE) || !micromamba) return;
  say(`The benchmark needs podman ${PODMAN_VERSION}, which micromamba will install from conda-forge into ${PODMAN}`);
  rmSync(PODMAN, { recursive: true, force: true });
  mkdirSync(dirname(PODMAN), { recursive: true });
  const options = ["--yes", "--quiet", "--prefix", PODMAN, "--override-channels", "--channel", "conda-forge"];
  const child = Bun.spawn([micromamba, "create", ...options, `podman=${PODMAN_VERSION}`], {
    stdio: ["ignore", "ignore", "inherit"],
  });
  if ((await child.exited) === 0) writeFileSync(COMPLETE, "");
  else complain("warning", "micromamba could not install podman");
}

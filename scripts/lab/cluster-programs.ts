import { existsSync, mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { complain, say } from "../../cli/output";
import { ROOT } from "../tool";
import { CACHE_FOLDER } from "./folders";
import { findProgram } from "./packages";

export const CLUSTER_TESTS = "test/cluster";

const VERSION = "1.34";
const ETCD_VERSION = "3.4";
const PROGRAMS = [
  "etcd",
  "kube-apiserver",
  "kube-scheduler",
  "kube-controller-manager",
  "kubectl",
  "kubeadm",
  "kube-proxy",
];
const PACKAGES = [
  ...["server", "node", "client"].map((part) => `kubernetes-${part}=${VERSION}`),
  `etcd=${ETCD_VERSION}`,
];
const CACHE = join(CACHE_FOLDER, `kubernetes-${VERSION}-etcd-${ETCD_VERSION}`);
/** An installation that was cut short lacks it. */
const COMPLETE = join(CACHE, ".complete");

export const HOW_TO_GET_THEM =
  `Put ${PROGRAMS.join(", ")} (Kubernetes ${VERSION}) on the PATH, or install micromamba ` +
  "(https://mamba.readthedocs.io), with which `npm test` gets them from conda-forge.";

/** A PATH that has all the programs of a control plane, if there is one. */
export function clusterPath(): string | undefined {
  const { PATH = "" } = process.env;
  const candidates = existsSync(COMPLETE) ? [PATH, `${join(CACHE, "bin")}:${PATH}`] : [PATH];
  return candidates.find((path) => PROGRAMS.every((program) => Bun.which(program, { PATH: path })));
}

/** Installs them if they are missing and micromamba is not. It needs the network, so it comes before isolation. */
export async function installClusterPrograms(): Promise<void> {
  const micromamba = findProgram("micromamba");
  if (clusterPath() || !micromamba) return;
  say(`The cluster tests need ${PACKAGES.join(", ")}, which micromamba will install from conda-forge into ${CACHE}`);
  rmSync(CACHE, { recursive: true, force: true });
  mkdirSync(dirname(CACHE), { recursive: true });
  const options = ["--yes", "--quiet", "--prefix", CACHE, "--override-channels", "--channel", "conda-forge"];
  const child = Bun.spawn([micromamba, "create", ...options, ...PACKAGES], { stdio: ["ignore", "ignore", "inherit"] });
  if ((await child.exited) === 0) writeFileSync(COMPLETE, "");
  else complain("warning", "micromamba could not install them");
}

export function selectsClusterTests(args: string[]): boolean {
  return selectsAny(
    args,
    readdirSync(join(ROOT, CLUSTER_TESTS)).map((name) => `${CLUSTER_TESTS}/${name}`),
  );
}

/** Whether `bun test` with these arguments would run any of the files. It takes each filter as a part of a path. */
export function selectsAny(args: string[], files: string[]): boolean {
  const filters = args.filter(
    (arg, index) => !arg.startsWith("-") && !/^(-t|--test-name-pattern|--timeout)$/.test(args[index - 1] ?? ""),
  );
  return (
    filters.length === 0 ||
    filters.some((filter) => files.some((file) => `./${file}`.includes(filter.replace(ROOT, "."))))
  );
}

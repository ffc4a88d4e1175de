import { existsSync, mkdirSync, readdirSync, renameSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { complain, say } from "../../cli/output";
import { Failure, messageOf } from "../../core/lib/errors";
import { run } from "../tool";
import { CACHE_FOLDER, fillCache } from "./folders";

/** A private engine is the system's Docker, a newer one with its usual image store or with containerd's, or containerd by CRI. */
const ENGINE_KINDS = ["system", "newer", "newer-containerd", "cri"] as const;
export type EngineKind = (typeof ENGINE_KINDS)[number];

/** Docker 20.10 starts no privileged container on a machine that lacks a capability, so these run only when asked for. */
export const PRIVILEGED_TESTS = "test/privileged";

/** These need the kind `cri`, so they run only when asked for. */
export const CONTAINERD_TESTS = "test/containerd";

/** Names the upstream versions to take from one release of Debian. Any patch release of them will do. */
interface EnginePin {
  suite: string;
  docker: string;
  containerd: string;
}

/**
 * The newer engine is the first of these that Debian still has. Its testing release drops a version when it takes the
 * next, so the last pin names a stable release, whose versions stay.
 */
const PINS: EnginePin[] = [
  { suite: "forky", docker: "28.5", containerd: "2.1" },
  { suite: "trixie", docker: "26.1", containerd: "1.7" },
];

/** The list leaves out runc: Debian's newer builds need a newer C library, and the system's runc does the job. */
const PROGRAMS = ["usr/sbin/dockerd", "usr/sbin/docker-proxy", "usr/bin/containerd", "usr/bin/containerd-shim-runc-v2"];
export const DEBIAN_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg";

/** What a private engine is, unless its test needs a certain kind. */
export function chosenEngineKind(): EngineKind {
  const wanted = process.env.PODWRIGHT_TEST_ENGINE || "system";
  const kind = ENGINE_KINDS.find((each) => each === wanted);
  if (kind) return kind;
  throw new Failure("usage", `PODWRIGHT_TEST_ENGINE is one of ${ENGINE_KINDS.join(", ")}, not "${wanted}"`);
}

/** Returns the pins to try. PODWRIGHT_TEST_DOCKER narrows them to the one with that version of Docker. */
function chosenPins(): EnginePin[] {
  const wanted = process.env.PODWRIGHT_TEST_DOCKER;
  const pins = PINS.filter(({ docker }) => !wanted || docker === wanted);
  if (pins.length > 0) return pins;
  const versions = PINS.map(({ docker }) => docker).join(", ");
  throw new Failure("usage", `PODWRIGHT_TEST_DOCKER is one of ${versions}, not "${wanted}"`);
}

function folderOf({ docker, containerd }: EnginePin): string {
  return join(CACHE_FOLDER, `docker-${docker}-containerd-${containerd}`);
}

/** Returns the command that starts a dockerd of this kind. */
export function dockerdCommand(kind: EngineKind): string[] {
  if (kind === "system") return ["dockerd"];
  return [
    ...newerProgram("dockerd"),
    `--config-file=${join(installedFolder(), `${kind === "cri" ? "newer-containerd" : kind}.json`)}`,
  ];
}

/** Returns the command that starts one of the newer engine's daemons, with the others first on its PATH. */
export function newerProgram(name: "dockerd" | "containerd"): string[] {
  return ["env", `PATH=${installedFolder()}:${process.env.PATH}`, name];
}

function installedFolder(): string {
  const folder = chosenPins().map(folderOf).find(existsSync);
  if (folder) return folder;
  throw new Failure("failed", "the newer engine is not installed. `npm test` does that.");
}

/** Unpacks the newer engine into the cache, and changes nothing of the system. It needs the network. */
export async function installNewerEngine(): Promise<void> {
  for (const pin of chosenPins()) {
    try {
      return await fillCache(folderOf(pin), (draft) => unpackEngine(pin, draft));
    } catch (error) {
      complain("warning", `cannot get Docker ${pin.docker} from Debian ${pin.suite}: ${messageOf(error)}`);
    }
  }
  throw new Failure("failed", "no newer engine could be installed. Its versions are in scripts/lab/newer-engine.ts.");
}

async function unpackEngine(pin: EnginePin, folder: string): Promise<void> {
  say(
    `Downloading Docker ${pin.docker} and containerd ${pin.containerd} from Debian ${pin.suite} into ${folderOf(pin)}`,
  );
  const work = join(folder, "apt");
  const aptGet = privateApt(work, `deb [signed-by=${DEBIAN_KEYRING}] ${await debianMirror()} ${pin.suite} main`);
  await run(...aptGet, "update");
  const packages = [`docker.io=${pin.docker}.*`, `containerd=${pin.containerd}.*`];
  await run("env", `--chdir=${work}`, ...aptGet, "download", ...packages);
  for (const name of readdirSync(work).filter((name) => name.endsWith(".deb")))
    await run("dpkg-deb", "--extract", join(work, name), join(work, "root"));
  for (const path of PROGRAMS) renameSync(join(work, "root", path), join(folder, basename(path)));
  await run("rm", "-r", work);
  // A later build of the same version may need a newer C library than this machine has.
  for (const name of ["dockerd", "containerd", "containerd-shim-runc-v2"]) await run(join(folder, name), "-v");
  // Docker 26 has no flag for this setting.
  for (const kind of ["newer", "newer-containerd"]) {
    const features = { "containerd-snapshotter": kind === "newer-containerd" };
    writeFileSync(join(folder, `${kind}.json`), JSON.stringify({ features }));
  }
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

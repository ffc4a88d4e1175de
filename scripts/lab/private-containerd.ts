import { closeSync, mkdirSync, openSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { CriClient } from "../../core/cri/api/client";
import { MINUTE, SECOND, systemClock } from "../../core/lib/clock";
import { Failure } from "../../core/lib/errors";
import { endProcess, run, waitUntil } from "../tool";
import type { CondaProgram } from "./conda-program";
import { PAUSE_IMAGE, writePauseImage } from "./image-archives";
import { newerProgram } from "./newer-engine";
import { CNI_PLUGINS } from "./packages";

export interface ContainerdPlace {
  /** Its files go in here. */
  folder: string;
  /** Its sockets' paths must be short. */
  runFolder: string;
  /** This comes before its command, to enter namespaces. */
  entry: string[];
  cniFolder?: string;
  /** The default is the runc on the PATH. */
  runc?: string;
}

/** Debian 12's runc is too old for user namespaces. */
export const NEWER_RUNC: CondaProgram = { name: "runc", version: "1.4", libraries: ["libseccomp.so.2"] };

/** A containerd 2 that serves CRI. It has a sandbox image, and no CNI configuration. */
export class PrivateContainerd {
  readonly socket: string;
  readonly endpoint: string;
  readonly cniFolder: string;
  readonly client: CriClient;
  #daemon: Bun.Subprocess | undefined;

  constructor(private readonly place: ContainerdPlace) {
    this.socket = join(place.folder, "containerd.sock");
    this.endpoint = `unix://${this.socket}`;
    this.cniFolder = place.cniFolder ?? join(place.folder, "cni");
    this.client = new CriClient(this.endpoint, systemClock);
  }

  /** Also starts it again after `stop`. */
  async start(): Promise<void> {
    if (this.#daemon) return;
    const { folder, entry } = this.place;
    mkdirSync(folder, { recursive: true });
    const [configFile, logFile] = [join(folder, "containerd.toml"), join(folder, "containerd.log")];
    writeFileSync(configFile, this.#configuration());
    const log = openSync(logFile, "a");
    const command = [...entry, ...newerProgram("containerd"), "--config", configFile];
    const daemon = Bun.spawn(command, { stdio: ["ignore", log, log], detached: true });
    closeSync(log);
    this.#daemon = daemon;
    const answers = (): Promise<boolean> =>
      this.client.call("Status", {}, { what: "asking" }).then(Boolean, () => false);
    await waitUntil(() => daemon.exitCode !== null || answers(), MINUTE);
    if (!(await answers())) {
      await this.stop("SIGKILL");
      throw new Failure(
        "no-engine",
        `containerd did not start. Its log ends:\n${readFileSync(logFile, "utf8").slice(-2000)}`,
      );
    }
    if (!(await this.#hasImage(PAUSE_IMAGE))) await this.importImage(writePauseImage(folder));
    await this.waitForImage(PAUSE_IMAGE);
  }

  async importImage(archive: string): Promise<void> {
    await run("ctr", "--address", this.socket, "--namespace", "k8s.io", "images", "import", archive);
  }

  /** CRI learns of an imported image a moment later. */
  async waitForImage(reference: string): Promise<void> {
    await waitUntil(() => this.#hasImage(reference), MINUTE);
  }

  /** Containers run on, whatever the signal. */
  async stop(signal: NodeJS.Signals = "SIGTERM"): Promise<void> {
    if (this.#daemon) await endProcess(this.#daemon, signal, 30 * SECOND);
    this.#daemon = undefined;
  }

  setFrozen(frozen: boolean): void {
    this.#daemon?.kill(frozen ? "SIGSTOP" : "SIGCONT");
  }

  async #hasImage(image: string): Promise<boolean> {
    return (await this.client.call("ImageStatus", { image: { image } }, { what: "asking" })).image !== null;
  }

  #configuration(): string {
    return `version = 3
root = "${this.place.folder}/data"
state = "${this.place.runFolder}"
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.nri.v1.nri"]
[grpc]
address = "${this.socket}"
[plugins."io.containerd.cri.v1.images"]
pinned_images.sandbox = "${PAUSE_IMAGE}"
[plugins."io.containerd.cri.v1.runtime"]
# The machine may lack CAP_SYS_RESOURCE.
restrict_oom_score_adj = true
disable_apparmor = true
cni.bin_dirs = ["${CNI_PLUGINS}"]
cni.conf_dir = "${this.cniFolder}"
[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.BinaryName = "${this.place.runc ?? ""}"
`;
  }
}

/** Removes sandboxes with their containers. */
export async function removeSandboxes(
  client: CriClient,
  isChosen: (labels: Record<string, string>) => boolean,
): Promise<void> {
  const call = { what: "removing sandboxes", timeoutMs: MINUTE };
  const chosen = (await client.call("ListPodSandbox", {}, call)).items.filter(({ labels }) => isChosen(labels));
  await Promise.all(chosen.map(({ id }) => client.call("RemovePodSandbox", { podSandboxId: id }, call)));
}

import { chmodSync, closeSync, mkdtempSync, openSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { MINUTE, SECOND } from "../../core/lib/clock";
import { Failure } from "../../core/lib/errors";
import { attempt, endProcess, run, waitUntil } from "../tool";
import { findCondaProgram } from "./conda-program";
import { engineRequest, listContainers, removeContainers } from "./engine-api";
import { removeFolder } from "./folders";
import { isolatedCgroup } from "./isolation";
import { chosenEngineKind, dockerdCommand, type EngineKind } from "./newer-engine";
import { NEWER_RUNC, PrivateContainerd, removeSandboxes } from "./private-containerd";

interface EngineOptions {
  kind?: EngineKind;
  /** The path of a network namespace that it has to itself. */
  netns?: string;
  /** The path of a mount namespace for it to run in. */
  mountns?: string;
  /** containerd reads its CNI configuration here. */
  cniFolder?: string;
}

/**
 * A dockerd with files, containers and images of its own. It starts only inside the namespaces of `npm start` and
 * `npm test`, where a test may start another, to stop or kill it without troubling other tests.
 *
 * With the kind `cri`, pods run on its `containerd`. The dockerd then shares that one's images, and only serves to make them.
 */
export class PrivateEngine implements AsyncDisposable {
  readonly #folder = mkdtempSync(join(tmpdir(), "engine-"));
  readonly #name = basename(this.#folder);
  /** Its sockets' paths must be short. */
  readonly #runFolder = `/run/${this.#name}`;
  readonly #command: string[];
  readonly #flags: string[];
  #bridge: string | undefined;
  #daemon: Bun.Subprocess | undefined;

  /** The value for DOCKER_HOST. */
  readonly host = `unix://${this.#folder}/docker.sock`;

  readonly containerd: PrivateContainerd | undefined;
  readonly cgroup: string;

  /** With these variables, podwright uses this engine. */
  get env(): Record<string, string> {
    if (!this.containerd) return { DOCKER_HOST: this.host };
    return {
      DOCKER_HOST: "",
      PODWRIGHT_CONTAINER_RUNTIME_ENDPOINT: this.containerd.endpoint,
      PODWRIGHT_CGROUP_ROOT: this.cgroup,
    };
  }

  /** `flags` go to dockerd: `--live-restore`, say. It has no images yet: see `importBusybox`. */
  static async create(flags: string[] = [], options: EngineOptions = {}): Promise<PrivateEngine> {
    const cgroup = isolatedCgroup();
    if (!cgroup) throw new Failure("failed", "a private engine starts only under `npm test` or `npm start`, as root");
    const engine = new PrivateEngine(cgroup, flags, options);
    try {
      if (!options.netns && !engine.containerd) await engine.#shareNetwork();
      await engine.start();
      return engine;
    } catch (error) {
      await engine.dispose();
      throw error;
    }
  }

  private constructor(
    cgroup: string,
    flags: string[],
    { kind = chosenEngineKind(), netns, mountns, cniFolder }: EngineOptions,
  ) {
    const namespaces = [...(netns ? [`--net=${netns}`] : []), ...(mountns ? [`--mount=${mountns}`] : [])];
    const entry = namespaces.length > 0 ? ["nsenter", ...namespaces] : [];
    this.#command = [...entry, ...dockerdCommand(kind)];
    this.cgroup = `/${cgroup}/${this.#name}`;
    const place = { folder: join(this.#folder, "cri"), runFolder: `${this.#runFolder}/cri`, entry, cniFolder };
    this.containerd =
      kind === "cri" ? new PrivateContainerd({ ...place, runc: findCondaProgram(NEWER_RUNC) }) : undefined;
    const forImages = ["--containerd-namespace=k8s.io", "--bridge=none", "--iptables=false", "--ip6tables=false"];
    // A remapped root must reach its files.
    chmodSync(this.#folder, 0o711);
    this.#flags = [
      `--host=${this.host}`,
      "--group=root",
      `--data-root=${this.#folder}/data`,
      `--exec-root=${this.#runFolder}`,
      `--pidfile=${this.#runFolder}.pid`,
      `--cgroup-parent=${this.cgroup}`,
      "--exec-opt=native.cgroupdriver=cgroupfs",
      ...(this.containerd ? [`--containerd=${this.containerd.socket}`, ...forImages] : []),
      ...flags,
    ];
  }

  /** Starts it again after `stop`. */
  async start(): Promise<void> {
    await this.containerd?.start();
    if (this.#daemon) return;
    rmSync(`${this.#runFolder}.pid`, { force: true });
    const logFile = join(this.#folder, "dockerd.log");
    const log = openSync(logFile, "a");
    const daemon = Bun.spawn([...this.#command, ...this.#flags], {
      stdio: ["ignore", log, log],
      detached: true,
    });
    closeSync(log);
    this.#daemon = daemon;
    const answers = (): Promise<boolean> => engineRequest(this.host, "GET", "/_ping").then(Boolean, () => false);
    await waitUntil(() => daemon.exitCode !== null || answers(), MINUTE);
    if (await answers()) return;
    await this.stop("SIGKILL");
    const lastLines = readFileSync(logFile, "utf8").trim().split("\n").slice(-10).join("\n");
    throw new Failure("no-engine", `the private Docker engine did not start. Its log ends:\n${lastLines}`);
  }

  /** SIGTERM also stops the containers, unless it has `--live-restore`. SIGKILL is a crash. */
  async stop(signal: NodeJS.Signals = "SIGTERM"): Promise<void> {
    if (this.#daemon) await endProcess(this.#daemon, signal, 30 * SECOND);
    this.#daemon = undefined;
  }

  /** A frozen daemon accepts connections and answers none. */
  setFrozen(frozen: boolean): void {
    this.#daemon?.kill(frozen ? "SIGSTOP" : "SIGCONT");
  }

  /** Removes the containers, the daemon and its files. */
  async dispose(): Promise<void> {
    this.setFrozen(false);
    this.containerd?.setFrozen(false);
    try {
      // Containers can outlive a daemon, and only a daemon can remove them.
      await this.start();
      await removeContainers(this.host, await listContainers(this.host));
      if (this.containerd) await removeSandboxes(this.containerd.client, () => true);
    } catch {
      // An engine too broken for that is swept away with the namespaces.
    }
    await this.stop();
    await this.containerd?.stop();
    if (this.#bridge) await attempt("ip", "link", "delete", this.#bridge);
    removeFolder(this.#runFolder);
    removeFolder(this.#folder);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.dispose();
  }

  /** Beside another engine, it takes a bridge of its own and leaves the firewall to the first. */
  async #shareNetwork(): Promise<void> {
    if (!(await attempt("ip", "link", "show", "docker0")).ok) return;
    for (let subnet = 1; subnet < 255 && !this.#bridge; subnet++) {
      const bridge = `engine${subnet}`;
      if (!(await attempt("ip", "link", "add", bridge, "type", "bridge")).ok) continue;
      this.#bridge = bridge;
      await run("ip", "address", "add", `10.213.${subnet}.1/24`, "dev", bridge);
      await run("ip", "link", "set", bridge, "up");
      await attempt("iptables", "--wait", "--insert", "FORWARD", "-i", bridge, "-o", bridge, "--jump", "ACCEPT");
      this.#flags.push(`--bridge=${bridge}`, "--iptables=false");
    }
    if (!this.#bridge) throw new Failure("failed", "cannot add a bridge for a second engine");
  }
}

import { closeSync, mkdirSync, mkdtempSync, openSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { openCluster } from "../../core/kube/connect";
import { systemClock } from "../../core/lib/clock";
import { HOW_TO_GET_THEM } from "../../scripts/lab/cluster-programs";
import { ControlPlane } from "../../scripts/lab/control-plane";
import { engineRequest } from "../../scripts/lab/engine-api";
import { isolatedCgroup } from "../../scripts/lab/isolation";
import { PrivateEngine } from "../../scripts/lab/private-engine";
import { attempt, run } from "../../scripts/tool";
import { TestCluster } from "../support/cluster";
import { until } from "./calls";
import { allPids, isAlive, readProc } from "./processes";

/** What all labs of a run have in common. */
export interface Equipment {
  binary: string;
  /** The released commit's, if it takes part. */
  released?: string;
  /** Paths of image archives. */
  images: string[];
}

/**
 * Where contenders run. Those of one lab share its Docker engine and control plane, each started on first use. Only one
 * lab exists at a time: disposing of it ends every process that began since, and empties the network.
 */
export class Lab implements AsyncDisposable {
  readonly #earlier = new Set(allPids());
  #engine: Promise<string> | undefined;
  #cluster: Promise<TestCluster> | undefined;
  #networks = 0;

  constructor(
    readonly equipment: Equipment,
    readonly maxPods: number,
  ) {
    if (!isolatedCgroup()) throw new Error("a lab needs the namespaces of `npm run bench`");
  }

  /** A new folder. It lasts until the run ends. */
  folder(): string {
    return mkdtempSync(join(tmpdir(), "b-"));
  }

  /** The value for DOCKER_HOST. */
  engine(): Promise<string> {
    this.#engine ??= PrivateEngine.create([], { kind: "newer" }).then(async ({ host }) => {
      for (const archive of this.equipment.images) {
        await (await engineRequest(host, "POST", "/images/load", Bun.file(archive))).text();
      }
      return host;
    });
    return this.#engine;
  }

  cluster(): Promise<TestCluster> {
    this.#cluster ??= Promise.try(async () => {
      if (!Bun.which("kube-apiserver", { PATH: process.env.PATH })) throw new Error(HOW_TO_GET_THEM);
      const plane = new ControlPlane();
      await plane.start();
      return new TestCluster(plane, (await openCluster(plane.admin.kubeconfig, systemClock)).client);
    });
    return this.#cluster;
  }

  /** A folder with the CNI configuration that all contenders get, on a bridge and subnet of its own. */
  cniConfiguration(): string {
    const [folder, number] = [this.folder(), ++this.#networks];
    const ipam = {
      type: "host-local",
      dataDir: join(folder, "leases"),
      ranges: [[{ subnet: `10.${100 + number}.0.0/16` }]],
      routes: [{ dst: "0.0.0.0/0" }],
    };
    const plugins = [
      { type: "bridge", bridge: `cni${number}`, isGateway: true, ipam },
      { type: "portmap", capabilities: { portMappings: true } },
    ];
    writeFile(join(folder, "net.d/10-pods.conflist"), JSON.stringify({ cniVersion: "1.0.0", name: "pods", plugins }));
    return join(folder, "net.d");
  }

  /** Starts a program, waits until it is up, and returns its process ID. */
  async daemon(name: string, command: string[], isUp: (pid: number) => boolean | Promise<boolean>): Promise<number> {
    const logFile = join(this.folder(), "log");
    const log = openSync(logFile, "a");
    const child = Bun.spawn(command, { stdio: ["ignore", log, log], detached: true, env: process.env });
    closeSync(log);
    const ended = (): boolean => child.exitCode !== null || child.signalCode !== null;
    const up = await until(name, () => ended() || isUp(child.pid)).catch(() => false);
    if (up && !ended()) return child.pid;
    const lastLines = readFileSync(logFile, "utf8").trim().split("\n").slice(-3).join("\n");
    throw new Error(`${name} did not start. Its log ends: ${lastLines}`);
  }

  /**
   * A mount namespace with its own copy of the folders that peers write to whatever they are told. Returns the words
   * that run a command in it.
   */
  async privateMounts(): Promise<string[]> {
    const holder = await this.daemon(
      "a mount namespace",
      ["unshare", "--mount", "--propagation=private", "sleep", "infinity"],
      (pid) => readProc(pid, "comm") === "sleep\n",
    );
    const inside = ["nsenter", `--target=${holder}`, "--mount"];
    for (const path of ["/run", "/dev/shm"]) await run(...inside, "mount", "-t", "tmpfs", "tmpfs", path);
    for (const path of ["/var/lib", "/var/log"]) await run(...inside, "mount", "--bind", this.folder(), path);
    await run(...inside, "mount", "--make-rshared", "/");
    return inside;
  }

  /** Those that have begun since it did. */
  processes(): number[] {
    return allPids().filter((pid) => !this.#earlier.has(pid) && isAlive(pid));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await until("the lab's processes to end", () => {
      const left = this.processes();
      for (const pid of left) kill(pid);
      return left.length === 0;
    });
    const bridges: { ifname?: string }[] = JSON.parse(await run("ip", "-json", "link", "show", "type", "bridge"));
    for (const { ifname } of bridges) if (ifname) await attempt("ip", "link", "delete", ifname);
    for (const table of ["filter", "nat"]) {
      for (const action of ["--flush", "--delete-chain"]) await attempt("iptables", "--table", table, action);
    }
  }
}

export function writeFile(path: string, content: string): string {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
  return path;
}

function kill(pid: number): void {
  try {
    process.kill(pid, "SIGKILL");
  } catch {
    // It ended by itself.
  }
}

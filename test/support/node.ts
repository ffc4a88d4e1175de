import { existsSync, mkdirSync, mkdtempSync, realpathSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { OWNER_LABEL } from "../../core/docker/containers/labels";
import { systemClock } from "../../core/lib/clock";
import { digest } from "../../core/lib/digest";
import { quietly } from "../../core/lib/errors";
import type { Pod, PodStatus } from "../../core/model/pod";
import { removePolicyRules } from "../../core/network-policy/linux/firewall";
import { removeServiceRules } from "../../core/services/linux/dataplane";
import { readStore } from "../../core/store/sqlite-store";
import { removeFolder } from "../../scripts/lab/folders";
import { removeSandboxes } from "../../scripts/lab/private-containerd";
import { BINARY, isRoot } from "../../scripts/tool";
import { criContainers } from "./cri";
import { BUSYBOX, containerd, criEnv, docker, uniqueNodeName } from "./engine";
import { eventually } from "./eventually";
import { manifestText } from "./pods";
import { type ProcessOptions, TestProcess } from "./process";

const binary = resolve(process.env.PODWRIGHT_BINARY || BINARY);

/** The command that runs podwright: the compiled binary, or its source under bun. */
export const podwright = binary.endsWith(".ts") ? [process.execPath, binary] : [binary];

interface CommandOptions extends ProcessOptions {
  /** Another podwright than the one under test. */
  command?: string[];
}

export type ShownPod = Pod & { status: PodStatus };

/** A node of its own on the shared engine. Call `dispose`, or declare it with `await using`. */
export function testNode() {
  if (!existsSync(binary)) throw new Error(`${binary} does not exist. Run \`npm run build\`.`);
  return new TestNode();
}

export class TestNode {
  readonly dir = realpathSync(mkdtempSync(join(tmpdir(), "pw-")));
  readonly stateDir = join(this.dir, "state");
  readonly manifestsDir = join(this.dir, "manifests");
  readonly socket = join(this.stateDir, "agent.sock");
  readonly name = uniqueNodeName();
  /** What every command of this node gets. DOCKER_CONFIG keeps the user's registry logins out of the tests. */
  readonly env = {
    PODWRIGHT_STATE_DIR: this.stateDir,
    PODWRIGHT_NODE_NAME: this.name,
    DOCKER_CONFIG: join(this.dir, "docker-config"),
    ...criEnv,
  };
  readonly #processes: TestProcess[] = [];
  #agent: TestProcess | undefined;

  constructor(
    readonly engine = docker,
    readonly cri = containerd,
  ) {
    mkdirSync(this.manifestsDir);
  }

  /** What marks its containers and firewall rules. */
  get owner() {
    return `${this.name}.${digest(this.stateDir).slice(0, 8)}`;
  }

  /** Starts a command and leaves it running, with its stdin open unless the options fill it. */
  spawn(args: string[], { stdin = { open: true }, env, cwd = this.dir, command = podwright }: CommandOptions = {}) {
    const started = new TestProcess([...command, ...args], { stdin, cwd, env: { ...this.env, ...env } });
    this.#processes.push(started);
    return started;
  }

  /** Runs a command to its end. */
  cli(args: string[], options: CommandOptions = {}) {
    return this.spawn(args, { ...options, stdin: options.stdin ?? "" }).result;
  }

  /** Runs the agent on the manifests folder, and waits until it serves. */
  async startAgent(extraArgs: string[] = [], options: CommandOptions = {}) {
    const agent = this.spawn(["run", this.manifestsDir, ...extraArgs], options);
    this.#agent = agent;
    await eventually(async () => !agent.running || (await this.request("/healthz")).ok, {
      what: "the agent to answer /healthz",
      context: () => agent.log(),
    });
    if (agent.running) return agent;
    const { code } = await agent.result;
    throw new Error(`The agent ended with code ${code}:\n${agent.log()}`);
  }

  /** Writes atomically, relative to the manifests folder. Returns the path. */
  write(file: string, content: string | object | object[]) {
    const path = resolve(this.manifestsDir, file);
    const draft = join(this.dir, ".draft");
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(draft, manifestText(content));
    renameSync(draft, path);
    return path;
  }

  remove(file: string) {
    rmSync(resolve(this.manifestsDir, file));
  }

  /** Throws when there is no such pod. */
  async pod(name: string, namespace = "default"): Promise<ShownPod> {
    const { code, stdout, stderr } = await this.cli(["status", name, "-n", namespace, "-o", "json"]);
    if (code !== 0) throw new Error(`status ${name} ended with code ${code}: ${stderr}`);
    return JSON.parse(stdout);
  }

  waitForPod(name: string, condition: (pod: ShownPod) => unknown, { namespace = "default", timeoutMs = 20_000 } = {}) {
    let last: ShownPod | undefined;
    return eventually(
      async () => {
        last = await this.pod(name, namespace);
        return condition(last) ? last : undefined;
      },
      {
        what: `pod ${name} to satisfy ${condition}`,
        timeoutMs,
        context: () => `Status: ${JSON.stringify(last?.status, null, 2)}\nAgent: ${this.#agent?.log() ?? "none"}`,
      },
    );
  }

  /** An HTTP request to the agent's socket. */
  request(path: string, init: RequestInit = {}) {
    return fetch(`http://localhost${path}`, { ...init, unix: this.socket });
  }

  /** This node's containers in every state, sandboxes included, as the engine lists them. */
  async containers() {
    if (this.cri) return criContainers(this.cri, (labels) => this.#owns(labels));
    const owned = await this.engine.listContainers({ all: true, filters: { label: [OWNER_LABEL] } });
    return owned.filter(({ Labels }) => this.#owns(Labels));
  }

  #owns(labels: Record<string, string>) {
    return labels[OWNER_LABEL]?.startsWith(`${this.name}.`) ?? false;
  }

  /** Leaves no process, container, rule, mount or file behind. */
  async dispose() {
    await Promise.all(this.#processes.map((started) => started.stop("SIGKILL")));
    if (isRoot()) await removeServiceRules(this.owner, systemClock);
    if (isRoot() && quietly(() => hasPolicyRules(this.stateDir))) await removePolicyRules(this.owner, systemClock);
    await eventually(
      async () => {
        if (this.cri) await removeSandboxes(this.cri, (labels) => this.#owns(labels));
        const left = await this.containers();
        await Promise.all(left.map(({ Id }) => this.engine.getContainer(Id).remove({ force: true, v: true })));
        return left.length === 0;
      },
      { what: `the containers of ${this.name} to be removed` },
    );
    try {
      removeFolder(this.dir);
    } catch (error) {
      if (isRoot()) throw error;
      // Without root, only a container can delete what containers wrote.
      await emptyAsRoot(this.dir);
      removeFolder(this.dir);
    }
  }

  [Symbol.asyncDispose]() {
    return this.dispose();
  }
}

function hasPolicyRules(stateDir: string) {
  using store = readStore(stateDir);
  return store.setting("policyRules");
}

async function emptyAsRoot(folder: string) {
  const container = await docker.createContainer({
    Image: BUSYBOX,
    Cmd: ["sh", "-c", "rm -rf /folder/* /folder/.[!.]* /folder/..?*"],
    HostConfig: { Binds: [`${folder}:/folder`], NetworkMode: "none" },
  });
  try {
    await container.start();
    await container.wait();
  } finally {
    await container.remove({ force: true });
  }
}

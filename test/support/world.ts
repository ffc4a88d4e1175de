import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type Agent, startAgent } from "../../core/agent/agent";
import type { AgentOptions } from "../../core/agent/options";
import { ImageFetcher } from "../../core/images/fetcher";
import { SECOND } from "../../core/lib/clock";
import { Loops } from "../../core/lib/loops";
import { readManifest } from "../../core/manifests/read";
import type { Project } from "../../core/model/app";
import { SANDBOX_NAME } from "../../core/model/container-config";
import type { Gauges } from "../../core/model/eviction";
import { formatDiagnostic } from "../../core/model/manifest";
import { allContainerStatuses } from "../../core/model/pod";
import { DEFAULT_POLICY, type Policy } from "../../core/model/policy";
import type { Store } from "../../core/model/store";
import type { SyncRequest } from "../../core/model/sync";
import { NOTHING_FOLLOWED } from "../../core/sources/sources";
import { databasePath } from "../../core/store/database";
import { HistoryFiles } from "../../core/store/history-files";
import { createPodSetup } from "../../core/volumes/pod-setup";
import { TEST_IMAGE } from "../../scripts/lab/busybox";
import { FakeClock } from "./fake-clock";
import { FakeRuntime } from "./fake-runtime";
import { manifestText } from "./pods";
import { openStore } from "./store";

type Content = string | object | object[];

/** Covers a rescan and the quiet that a removal waits for. */
const FILES_SETTLE_MS = 3 * SECOND;

const reader = (bytes: Uint8Array, origin: string) =>
  readManifest(bytes, { origin, namespace: "default", validate: "strict" });

/** The whole agent on a fake clock and runtime, with a real store and real files. Declare it with `await using`. */
export async function startWorld(policy: Partial<Policy> = {}) {
  const world = new World({ ...DEFAULT_POLICY, ...policy });
  await world.start();
  return world;
}

class AgentCrashed extends Error {}

export class World {
  readonly clock = new FakeClock();
  readonly runtime = new FakeRuntime(this.clock);
  readonly dir = mkdtempSync(join(tmpdir(), "pw-world-"));
  readonly stateDir = join(this.dir, "state");
  readonly folder = join(this.dir, "pods");
  readonly log: string[] = [];
  /** While set, every write to the store fails. */
  diskFull = false;
  gauges: Gauges = {};
  agent!: Agent;
  #life: { alive: boolean; store: Store } | undefined;

  constructor(readonly policy: Policy = DEFAULT_POLICY) {
    mkdirSync(this.stateDir);
    mkdirSync(this.folder);
    this.runtime.images.add(TEST_IMAGE);
  }

  async start(options: Partial<AgentOptions> = {}) {
    const life = { alive: true, store: openStore(this.stateDir) };
    this.#life = life;
    const runtime = guarded(this.runtime, (_name, call) => (life.alive ? call() : new Promise(() => {})));
    const store = guarded(life.store, (name, call) => {
      if (!life.alive) throw new AgentCrashed(`the agent has crashed, and still calls the store's ${name}`);
      if (this.diskFull && /^(put|add|update|delete)/.test(name)) throw new Error("disk is full");
      return call();
    });
    const note = (message: string) => void this.log.push(message);
    this.agent = await startAgent({
      agentRunning: true,
      stateDir: this.stateDir,
      node: {
        name: "node",
        ip: "192.0.2.1",
        cpuMillis: 4000,
        memoryBytes: 2 ** 33,
        storageBytes: 2 ** 36,
        sharesFiles: true,
      },
      policy: this.policy,
      followed: { ...NOTHING_FOLLOWED, paths: [this.folder], reader },
      clock: this.clock,
      random: () => 0.5,
      logger: { debug() {}, info: note, warn: note, error: note },
      loops: new Loops(this.clock, { error: note }),
      setup: guarded(createPodSetup({ stateDir: this.stateDir, runtime }), (_name, call) =>
        life.alive ? this.clock.standStillFor(call()) : new Promise(() => {}),
      ),
      images: new ImageFetcher({ runtime, clock: this.clock, env: { DOCKER_CONFIG: this.dir } }),
      readGauges: () => this.gauges,
      labels: { "kubernetes.io/os": "linux" },
      history: guarded(new HistoryFiles(this.stateDir, this.clock), (name, call) => {
        return life.alive || !/^(put|prune)/.test(name) ? call() : undefined;
      }),
      store,
      runtime,
      ...options,
    });
    await this.advance();
  }

  /** Like `kill -9`: from now on the agent changes nothing. */
  crash() {
    if (!this.#life?.alive) return;
    this.#life.alive = false;
    void this.agent.stop();
    this.#life.store.close();
  }

  async restart(options: Partial<AgentOptions> = {}) {
    this.crash();
    await this.start(options);
  }

  loseDatabase() {
    this.crash();
    for (const suffix of ["", "-wal", "-shm"]) rmSync(databasePath(this.stateDir) + suffix, { force: true });
  }

  /** The state folder and the engine's share one disk of 64Gi. */
  leaveDiskFree(available: number) {
    const gauge = { available, capacity: 2 ** 36, disk: { folder: "/state", device: 1 } };
    this.gauges = { ...this.gauges, "nodefs.available": gauge, "imagefs.available": gauge };
  }

  advance(ms = 0) {
    return this.clock.advance(ms);
  }

  /** As `podwright sync` would. No time passes. */
  async sync(content: Content, options: Partial<SyncRequest> & { origin?: string; project?: Project } = {}) {
    const { origin = "/synced.yaml", project } = options;
    const { declarations, errors } = reader(Buffer.from(manifestText(content)), origin);
    if (errors.length > 0) throw new Error(errors.map(formatDiagnostic).join("\n"));
    const result = await this.agent.control.sync({
      files: [{ origin, declarations, project }],
      mode: "apply",
      dryRun: false,
      ...options,
    });
    await this.advance();
    return result;
  }

  delete(content: Content, graceSeconds?: number) {
    return this.sync(content, { mode: "delete", graceSeconds });
  }

  path(file: string) {
    return join(this.folder, file);
  }

  async write(file: string, content: Content) {
    writeFileSync(this.path(file), manifestText(content));
    await this.settleFiles();
  }

  async remove(file: string) {
    rmSync(this.path(file));
    await this.settleFiles();
  }

  /** Has the followed files read now, by an empty dry run. That may still be waiting for quiet when the test ends. */
  scanNow() {
    this.agent.control.sync({ files: [], mode: "apply", dryRun: true }).catch((error) => {
      if (!(error instanceof AgentCrashed)) throw error;
    });
  }

  settleFiles() {
    return this.advance(FILES_SETTLE_MS);
  }

  async names() {
    return (await this.agent.view.snapshot()).pods.map(({ pod }) => pod.metadata.name);
  }

  async problems() {
    return (await this.agent.view.snapshot()).problems.map(formatDiagnostic);
  }

  async view(name: string) {
    const view = (await this.agent.view.snapshot()).pods.find(({ pod }) => pod.metadata.name === name);
    if (!view) throw new Error(`no pod ${name}. Log:\n${this.log.join("\n")}`);
    return view;
  }

  async status(name: string) {
    return (await this.view(name)).pod.status;
  }

  async container(pod: string, name = "main") {
    const status = allContainerStatuses(await this.status(pod)).find((one) => one.name === name);
    if (!status) throw new Error(`pod ${pod} has no container ${name}`);
    return status;
  }

  async condition(pod: string, type: string) {
    return (await this.status(pod)).conditions?.find((one) => one.type === type);
  }

  async reasons(pod: string) {
    return (await this.agent.view.events()).filter(({ podName }) => podName === pod).map(({ reason }) => reason);
  }

  /** The latest container of that name in the runtime. */
  find(pod: string, container = "main") {
    const found = this.runtime.find(pod, container);
    if (!found) throw new Error(`the runtime has no ${pod}/${container}. Log:\n${this.log.join("\n")}`);
    return found;
  }

  /** The names of the running containers, without sandboxes. */
  running() {
    return this.runtime
      .running()
      .map(({ identity }) => identity.container)
      .filter((name) => name !== SANDBOX_NAME);
  }

  async exit(pod: string, container: string, code: number) {
    this.runtime.exit(this.find(pod, container).id, code);
    await this.advance();
  }

  count(method: string) {
    return this.runtime.calls.filter((call) => call.method === method).length;
  }

  async [Symbol.asyncDispose]() {
    this.crash();
    await this.advance(2 * SECOND);
    rmSync(this.dir, { recursive: true, force: true });
  }
}

function guarded<T extends object>(target: T, guard: (name: string, call: () => unknown) => unknown): T {
  return new Proxy(target, {
    get(_target, name) {
      const member = Reflect.get(target, name);
      return typeof member === "function"
        ? (...args: unknown[]) => guard(String(name), () => member.apply(target, args))
        : member;
    },
  });
}

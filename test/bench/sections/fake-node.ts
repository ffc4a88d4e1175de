// The whole agent on the real clock, store and files, and the fake runtime. Prints its samples as JSON.
//   bun fake-node.ts PODS WINDOW_MS
import { heapStats } from "bun:jsc";
import { PassThrough } from "node:stream";
import { readOwnProgram } from "../../../core/host/own-program";
import { ImageFetcher } from "../../../core/images/fetcher";
import { systemClock as clock, MINUTE } from "../../../core/lib/clock";
import type { ContainerConfig, SandboxConfig } from "../../../core/model/container-config";
import type { ContainerID } from "../../../core/model/container-id";
import { EMPTY_IMAGE } from "../../../core/model/image-reference";
import { DEFAULT_POLICY } from "../../../core/model/policy";
import type { PodNetwork } from "../../../core/model/routing-table";
import { createPodSetup } from "../../../core/volumes/pod-setup";
import { TEST_IMAGE } from "../../../scripts/lab/busybox";
import { settle as nextTurn } from "../../support/fake-clock";
import type { FakeContainer } from "../../support/fake-container";
import { FakeDataplane } from "../../support/fake-dataplane";
import { FakeRuntime } from "../../support/fake-runtime";
import { manifestText } from "../../support/pods";
import { service } from "../../support/services";
import { replicated } from "../../support/workloads";
import { World } from "../../support/world";
import { until } from "../calls";
import { writeFile } from "../lab";
import type { Measure } from "../measures";
import { metricTotal, SYNC_COUNT } from "../metrics";
import { residentMemory } from "../processes";
import { APP, benchPod, podName } from "../workload";
import { patienceFor, settle } from "./pods";

const RESTARTS = 50;
const SNAPSHOTS = 9;
const REPLICAS = 3;
/** 300 among 1,100 pods. The pods that are left over stand alone. */
const WORKLOADS_PER_POD = 3 / 11;

/** Lists a pod without a scan, and logs no calls. Creating and exiting still scan, so their time is taken off. */
class IndexedRuntime extends FakeRuntime {
  readonly byPod = new Map<string, Map<string, FakeContainer>>();
  readonly #podOf = new Map<string, string>();
  ownMs = 0;

  override list(podUid?: string) {
    this.calls.length = 0;
    if (podUid === undefined) return super.list();
    const containers = [...(this.byPod.get(podUid)?.values() ?? [])];
    return Promise.resolve(containers.map(({ id, identity, state }) => ({ id, identity: { ...identity }, state })));
  }

  override createSandbox(config: SandboxConfig) {
    return this.#indexed(() => super.createSandbox(config));
  }

  override createContainer(config: ContainerConfig) {
    // An engine keeps the variables in its own memory, and a container has several for each Service.
    return this.#indexed(() => super.createContainer({ ...config, env: [] }));
  }

  override runCommand(id: ContainerID, command: string[], signal: AbortSignal) {
    this.calls.length = 0;
    return super.runCommand(id, command, signal);
  }

  override exit(id: ContainerID, code: number) {
    this.#timed(() => super.exit(id, code));
  }

  override remove(id: ContainerID) {
    this.byPod.get(this.#podOf.get(id.id) ?? "")?.delete(id.id);
    return super.remove(id);
  }

  async #indexed(create: () => Promise<ContainerID>): Promise<ContainerID> {
    const { id } = await this.#timed(create);
    const container = this.#timed(() => this.all().findLast((one) => one.id.id === id));
    if (!container) throw new Error(`the fake runtime lost ${id}`);
    const { podUid } = container.identity;
    this.byPod.set(podUid, (this.byPod.get(podUid) ?? new Map()).set(id, container));
    this.#podOf.set(id, podUid);
    return container.id;
  }

  #timed<T>(work: () => T): T {
    const start = performance.now();
    const result = work();
    this.ownMs += performance.now() - start;
    return result;
  }
}

class IndexedDataplane extends FakeDataplane {
  override isAlive({ uid, sandbox }: PodNetwork) {
    return runtime.byPod.get(uid)?.get(sandbox.id)?.state === "running";
  }
}

const [pods = 0, windowMs = 0] = process.argv.slice(2).map(Number);
const samples: [Measure, number][] = [];
const runtime = new IndexedRuntime(clock);
runtime.images.add(TEST_IMAGE);
runtime.images.add(EMPTY_IMAGE);
runtime.onDial(() => new PassThrough());
const dataplane = new IndexedDataplane(runtime);
const world = new World({ ...DEFAULT_POLICY, maxPods: pods });
await world.start({
  clock,
  runtime,
  random: Math.random,
  logger: { debug() {}, info() {}, warn() {}, error() {} },
  proxy: dataplane.proxy(),
  nameServer: {
    isPossible: () => true,
    stateDir: world.stateDir,
    program: readOwnProgram,
    upstreams: () => [],
    network: () => ({
      addresses: [],
      routes: [
        { first: 0, prefix: 1 },
        { first: 2 ** 31, prefix: 1 },
      ],
    }),
  },
  setup: createPodSetup({ stateDir: world.stateDir, runtime }),
  images: new ImageFetcher({ runtime, clock, env: { DOCKER_CONFIG: world.dir } }),
});
const { agent } = world;

function cpuMs(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000 - runtime.ownMs;
}

function liveHeap(): number {
  runtime.calls.length = 0;
  Bun.gc(true);
  return heapStats().heapSize;
}

function runningApp(podUid: string): FakeContainer | undefined {
  const containers = runtime.byPod.get(podUid)?.values();
  return containers?.find(({ identity, state }) => identity.container === APP && state === "running");
}

async function startPods(): Promise<void> {
  // An exec probe, because the fake's pods have addresses that nothing answers at.
  const readinessProbe = { exec: { command: ["true"] }, initialDelaySeconds: 0, periodSeconds: 10 };
  const workloads = Array.from({ length: Math.floor(pods * WORKLOADS_PER_POD) }, podName);
  for (const name of workloads) {
    const deployment = replicated("Deployment", name, { replicas: REPLICAS }, benchPod(name, { readinessProbe }).spec);
    writeFile(world.path(`${name}.yaml`), manifestText([service(name), deployment]));
  }
  for (const name of Array.from({ length: pods - workloads.length * REPLICAS }, podName)) {
    writeFile(world.path(`${name}.yaml`), manifestText(benchPod(name, { readinessProbe })));
  }
  const before = cpuMs();
  const allRun = (): boolean => runtime.byPod.keys().filter(runningApp).toArray().length === pods;
  await until(`${pods} fake pods to run`, allRun, { timeoutMs: patienceFor(pods) });
  const routed = (): number => dataplane.table?.services.flatMap(({ otherPorts }) => otherPorts).length ?? 0;
  // The name server is one more.
  await until("the Services to have their pods", () => routed() === workloads.length * REPLICAS + 1);
  await agent.idle();
  samples.push(["startCpuPerPod", (cpuMs() - before) / pods]);
}

async function rest(): Promise<void> {
  await settle(windowMs);
  const before = cpuMs();
  await Bun.sleep(windowMs);
  samples.push(["cpuPerPod", (cpuMs() - before) / (windowMs / MINUTE) / pods]);
  samples.push(["rss", residentMemory(process.pid).rss]);
}

async function timeSnapshot(): Promise<void> {
  const start = performance.now();
  JSON.stringify(await agent.view.snapshot());
  samples.push(["snapshotPerPod", (performance.now() - start) / pods]);
}

async function restart(podUid: string): Promise<void> {
  const syncs = (): number => metricTotal(agent.metrics.render([]), SYNC_COUNT);
  const app = runningApp(podUid);
  if (!app) throw new Error(`pod ${podUid} no longer runs`);
  const syncsBefore = syncs();
  runtime.exit(app.id, 1);
  const start = performance.now() - runtime.ownMs;
  const elapsed = (): number => performance.now() - runtime.ownMs - start;
  while (!runningApp(podUid)) {
    if (elapsed() > MINUTE) throw new Error(`pod ${podUid} was not restarted`);
    await nextTurn();
  }
  samples.push(["restart", elapsed()]);
  await agent.idle();
  samples.push(["sync", elapsed() / (syncs() - syncsBefore)]);
}

const emptyHeap = liveHeap();
await startPods();
await rest();
samples.push(["heapPerPod", (liveHeap() - emptyHeap) / 1024 / pods]);
for (let round = 0; round < SNAPSHOTS; round++) await timeSnapshot();
for (const podUid of [...runtime.byPod.keys()].filter(runningApp).slice(0, RESTARTS)) await restart(podUid);
await Bun.write(Bun.stdout, JSON.stringify(samples));
process.exit(0);

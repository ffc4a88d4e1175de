import { type Agent, startAgent } from "../../core/agent/agent";
import { ImageFetcher } from "../../core/images/fetcher";
import { SECOND, sleep } from "../../core/lib/clock";
import { messageOf } from "../../core/lib/errors";
import { Loops } from "../../core/lib/loops";
import { Notifier } from "../../core/lib/notifier";
import { type PodSetup, SetupError } from "../../core/model/pod-setup";
import { DEFAULT_POLICY } from "../../core/model/policy";
import type { PodRecord } from "../../core/model/record";
import type { Store } from "../../core/model/store";
import type { ServiceProxy } from "../../core/services/node-services";
import type { PodRecords, RecordChange } from "../../core/store/pod-records";
import { FakeClock } from "../support/fake-clock";
import { FakeDataplane } from "../support/fake-dataplane";
// An agent loads this when it first needs it, and the simulated clock would not wait for the disk.
import "../../core/services/proxier";
import { ApiServer } from "./api-server";
import { Engine } from "./engine";
import { Invariants } from "./invariants";
import { guarded, Life } from "./life";
import { MemorySetup } from "./memory-setup";
import { MemoryStore } from "./memory-store";
import type { Random } from "./random";
import { Trace } from "./trace";
import { WorkloadInvariants } from "./workload-invariants";
import { WriterInvariants } from "./writer-invariants";

/** Far more than the few pods of a run need in one second, even if all of them start and stop in it. */
const MAX_CALLS_PER_SECOND = 1000;

const NODE = {
  name: "node",
  ip: "192.0.2.1",
  cpuMillis: 4000,
  memoryBytes: 2 ** 33,
  storageBytes: 2 ** 36,
  sharesFiles: true,
};

/** All that outlives an agent, and a supervisor that starts a new one after each crash. */
export class Machine {
  readonly clock = new FakeClock();
  readonly trace = new Trace(this.clock);
  readonly invariants = new Invariants(this.clock, this.trace);
  readonly store = new MemoryStore();
  readonly workloadInvariants = new WorkloadInvariants(this.clock, this.trace);
  readonly writerInvariants = new WriterInvariants(this.trace);
  readonly setup = new MemorySetup();
  readonly engine: Engine;
  readonly api: ApiServer;
  readonly dataplane: FakeDataplane;
  readonly manifestsStored = new Notifier();
  readonly recordChanges = new Notifier<RecordChange>();
  /** Set while one runs. */
  running: { agent: Agent; records: PodRecords; life: Life } | undefined;
  /** These are the last agent's records, also while it is still starting. */
  records: PodRecords | undefined;
  /** The moments so far at which an agent could have crashed: before and after each runtime call and commit. */
  points = 0;
  crashesAt: (point: number) => boolean = () => false;
  diskFull = false;
  readonly #unsaved = new Set<string>();
  #life: Life | undefined;
  #pace = { second: 0, points: 0 };

  constructor(
    private readonly random: Random,
    /** A lone node is in no cluster, so its Services have addresses. */
    private readonly isLone = false,
  ) {
    this.engine = new Engine(this.clock, random.fork(), this.trace, this.invariants);
    this.engine.onCreate = (identity) => this.workloadInvariants.creates({ identity });
    this.engine.onStart = (container) => this.writerInvariants.started(container, this.engine.fake.running());
    this.dataplane = new FakeDataplane(this.engine.fake);
    this.api = new ApiServer(this.clock, random.fork(), this.trace);
  }

  async start(): Promise<void> {
    const { trace, invariants, random } = this;
    if (trace.failure !== undefined) return;
    const life = new Life(this.clock, (when, call) => this.#point(when, call));
    this.#life = life;
    trace.note("agent", "starts");
    invariants.reloaded(this.store.records(), this.#unsaved);
    this.#unsaved.clear();
    const runtime = this.engine.connect(life);
    let records!: PodRecords;
    try {
      const agent = await startAgent({
        agentRunning: true,
        stateDir: "/state",
        node: NODE,
        policy: { ...DEFAULT_POLICY, maxRestartBackoffMs: 40 * SECOND },
        clock: life.clock,
        random: () => random.next(),
        logger: {
          debug() {},
          info: (message, { pod } = {}) => life.alive && !pod && trace.note("agent", message),
          warn: (message, { pod = "" } = {}) => life.alive && trace.note("agent", `warns: ${pod} ${message}`),
        },
        loops: new Loops(life.clock, { error: (message) => life.alive && trace.note("agent", `warns: ${message}`) }),
        store: this.#storeFor(life),
        setup: this.#setupFor(life),
        runtime,
        images: new ImageFetcher({ runtime, clock: life.clock, env: { DOCKER_CONFIG: "/dev/null" } }),
        readGauges: () => ({}),
        labels: {},
        proxy: this.isLone ? this.#proxyFor(life) : undefined,
        joinCluster: (parts) => {
          records = this.records = parts.records;
          records.changes.listen(({ before, after }) => {
            if (life.alive) this.workloadInvariants.changed({ before, after }, records.all());
            if (life.alive && after) this.writerInvariants.published(after);
            if (life.alive && after) invariants.published(after);
            else if (life.alive && before) invariants.removed(before.pod.metadata.uid);
            if (life.alive) this.recordChanges.notify({ before, after });
          });
          return this.isLone ? undefined : this.api.join(life, records);
        },
      });
      if (life.alive) this.running = { agent, records, life };
    } catch (error) {
      if (life.alive) this.crash(`as it starts: ${messageOf(error)}`);
    }
  }

  crash(when: string): void {
    if (!this.#life?.alive) return;
    this.trace.note("fault", `the agent crashes ${when}`);
    this.#life.crash();
    this.running = undefined;
    this.clock.after(this.random.duration(30 * SECOND), () => void this.start());
  }

  #point(when: "before" | "after", call: string): void {
    const second = Math.floor(this.clock.now() / SECOND);
    if (second !== this.#pace.second) this.#pace = { second, points: 0 };
    if (++this.#pace.points > 2 * MAX_CALLS_PER_SECOND) this.trace.fail(`a tight loop of calls, such as ${call}`);
    // After a failure, this is also what ends a loop.
    if (this.crashesAt(this.points++) || this.trace.failure !== undefined) this.crash(`${when} ${call}`);
  }

  #storeFor(life: Life): Store {
    return guarded<Store>(this.store, (method, [subject], apply) => {
      if (!/^(put|add|update|delete)/.test(method)) return apply();
      const isCommit = method !== "addEvent";
      if (!(isCommit ? life.reaches(method) : life.alive)) return;
      const uid = method === "putRecord" ? (subject as PodRecord).pod.metadata.uid : undefined;
      if (this.diskFull) {
        if (uid) this.#unsaved.add(uid);
        throw new Error("the disk is full");
      }
      apply();
      if (uid) this.#unsaved.delete(uid);
      if (uid) this.workloadInvariants.stored(subject as PodRecord);
      if (method === "updateManifests") this.manifestsStored.notify();
      if (method === "updateManifests") this.workloadInvariants.manifestsStored(this.store.manifests());
      if (method === "updateManifests") this.writerInvariants.manifestsStored();
      if (isCommit) life.reaches(method, "after");
    });
  }

  /** A write to the kernel is a point to crash at. */
  #proxyFor(life: Life): ServiceProxy {
    const dataplane = guarded(this.dataplane, (method, [table], apply) => {
      const writes = method === "clear" || (method === "apply" && !Bun.deepEquals(table, this.dataplane.table));
      return (writes ? life.reaches(`${method} of rules`) : life.alive) ? apply() : new Promise(() => {});
    });
    return { ...this.dataplane.proxy(), openDataplane: async () => dataplane };
  }

  #setupFor(life: Life): PodSetup {
    const { random, engine } = this;
    return guarded<PodSetup>(this.setup, async (method, _args, apply) => {
      if (random.chance(engine.rates.slow / 4)) await sleep(life.clock, random.duration(SECOND));
      if (!life.alive) return new Promise(() => {});
      if (method === "forget" || !random.chance(engine.rates.fail / 2)) return apply();
      this.trace.note("fault", `the pod files' ${method} fails`);
      throw new SetupError("ContainerCreating", "a volume cannot be made");
    });
  }
}

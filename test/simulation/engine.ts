import { type Clock, MINUTE, SECOND, sleep } from "../../core/lib/clock";
import { engineTimeout, Failure, messageOf } from "../../core/lib/errors";
import { type ContainerIdentity, SANDBOX_NAME } from "../../core/model/container-config";
import type { ContainerID } from "../../core/model/container-id";
import { restartPolicyOf } from "../../core/model/pod";
import type { Runtime, RuntimeWatch } from "../../core/model/runtime";
import type { Behaviour, FakeContainer } from "../support/fake-container";
import { FakeRuntime } from "../support/fake-runtime";
import type { Invariants } from "./invariants";
import { guarded, type Life } from "./life";
import { IMAGES } from "./pods";
import type { Random } from "./random";
import { containerTag, type Trace } from "./trace";

/** How likely each fault is, for one call or event. */
export interface FaultRates {
  slow: number;
  fail: number;
  hang: number;
  unanswered: number;
  event: number;
  /** That a container, probe or hook does not do its job. */
  misbehave: number;
}

export const NO_FAULTS: FaultRates = { slow: 0, fail: 0, hang: 0, unanswered: 0, event: 0, misbehave: 0 };

const CHANGES = new Set(["createSandbox", "createContainer", "start", "signal", "remove"]);
// The real runtime's deadlines, and the time that dockerd gives containers when it shuts down.
const READ_TIMEOUT_MS = 30 * SECOND;
const CHANGE_TIMEOUT_MS = 2 * MINUTE;
const SHUTDOWN_MS = 10 * SECOND;

/** The fake runtime, with programs that misbehave inside it and an unreliable line to each agent. */
export class Engine {
  readonly fake: FakeRuntime;
  rates = NO_FAULTS;
  /** Calls that changed something, and calls that are still on their way. */
  changes = 0;
  callsUnderWay = 0;
  onCreate: (identity: ContainerIdentity) => void = () => {};
  onStart: (container: FakeContainer) => void = () => {};
  /** By container ID: the image that it has started with. This outlasts the container. */
  readonly imageIDs = new Map<string, string>();
  #away = false;

  constructor(
    private readonly clock: Clock,
    private readonly random: Random,
    private readonly trace: Trace,
    private readonly invariants: Invariants,
  ) {
    this.fake = new FakeRuntime(clock);
    this.fake.images.add(IMAGES.local);
    this.fake.images.pullable.add(IMAGES.remote);
    this.fake.onCommand(() => ({ exitCode: random.chance(this.rates.misbehave / 2) ? 1 : 0, output: "" }));
  }

  get away(): boolean {
    return this.#away;
  }

  connect(life: Life): Runtime {
    return guarded<Runtime>(this.fake, (method, args, apply) => {
      if (!life.reaches(method)) return new Promise(() => {});
      if (method === "watch") return this.#watch(life, args[0] as RuntimeWatch);
      const answer = this.#call(method, args, apply);
      return life.answered(method, answer);
    });
  }

  restart(liveRestore: boolean): void {
    if (this.#away) return;
    const { random, clock, fake } = this;
    const downMs = SHUTDOWN_MS + random.duration(MINUTE);
    this.trace.note("fault", `the engine is away for ${downMs} ms, ${liveRestore ? "with" : "without"} live-restore`);
    this.#setAway(true);
    clock.after(downMs, () => this.#setAway(false));
    for (const container of liveRestore ? [] : fake.running()) {
      if (this.invariants.isStrangers(container)) continue;
      const isSandbox = container.identity.container === SANDBOX_NAME;
      // The sandbox's end is the only evidence, so a container that had lost its sandbox before leaves none.
      const { config } = container;
      const leavesEvidence = "sandbox" in config && this.#containerOf(config.sandbox)?.state === "running";
      clock.after(random.duration(isSandbox ? SECOND : SHUTDOWN_MS), () => {
        if (container.state === "running" && leavesEvidence) this.invariants.cutShort(container);
        this.exit(container, random.pick([0, 0, 143, 255]));
      });
    }
  }

  exit(container: FakeContainer, code: number): void {
    if (container.state !== "running") return;
    this.trace.note("engine", `${containerTag(container.identity)} exits with ${code}`);
    this.fake.exit(container.id, code);
  }

  /** Whether a healthy run of this container comes to an end. */
  finishes({ container, podUid }: ContainerIdentity): boolean {
    const pod = this.invariants.recordOf(podUid)?.pod;
    return container.startsWith("init") || (container.startsWith("app") && !!pod && restartPolicyOf(pod) !== "Always");
  }

  #setAway(away: boolean): void {
    if (!away) this.trace.note("engine", "is back");
    this.#away = away;
    this.fake.setAway(away);
  }

  async #call(method: string, args: unknown[], apply: () => unknown): Promise<unknown> {
    const { random, rates, clock } = this;
    const target = this.#containerOf(args[0]);
    const identity = target?.identity ?? (args[0] as { identity?: ContainerIdentity } | undefined)?.identity;
    const label = [method, identity && containerTag(identity), method === "signal" && args[1]]
      .filter(Boolean)
      .join(" ");
    const fault = (text: string): void => this.trace.note("fault", `${label} ${text}`);
    const pause = () => (random.chance(rates.slow) ? sleep(clock, random.duration(5 * SECOND)) : undefined);
    // Docker runs an ended container again when told to start it, and has no conditional start. It does take one
    // container's starts in turn, so a delayed one is assumed not to come after a whole run.
    const overtaken = () => method === "start" && target?.startedAt !== undefined;
    const takeEffect = async () => (overtaken() ? undefined : this.#takeEffect(method, label, target, apply));
    if (CHANGES.has(method) && identity) this.invariants.asked(method, identity, target, args[1]);
    if (method === "createContainer" && identity) this.onCreate(identity);

    this.callsUnderWay++;
    try {
      if (random.chance(rates.fail)) {
        fault("fails");
        throw new Failure("failed", `${method} failed`);
      }
      if (random.chance(rates.hang)) {
        const timeoutMs = CHANGES.has(method) ? CHANGE_TIMEOUT_MS : READ_TIMEOUT_MS;
        // The engine does not know of the deadline, and may carry on after it.
        const appliesMs = CHANGES.has(method) ? random.maybe(0.7, random.below(1.3 * timeoutMs)) : undefined;
        fault(appliesMs === undefined ? "hangs" : `hangs, and applies after ${appliesMs} ms`);
        if (appliesMs !== undefined) {
          this.callsUnderWay++;
          clock.after(appliesMs, () => void Promise.allSettled([takeEffect()]).then(() => this.callsUnderWay--));
        }
        await sleep(clock, timeoutMs);
        throw engineTimeout(`${method} took longer than ${timeoutMs / SECOND}s`);
      }
      await pause();
      const result = await takeEffect();
      await pause();
      if (!random.chance(rates.unanswered)) return result;
      fault("applies, and its answer is lost");
      throw new Failure("no-engine", "the connection was cut");
    } finally {
      this.callsUnderWay--;
    }
  }

  async #takeEffect(method: string, label: string, target: FakeContainer | undefined, apply: () => unknown) {
    if (!CHANGES.has(method)) return apply();
    this.changes++;
    const before = target?.state;
    if (method === "start" && target) this.fake.behave(target.identity.container, this.#behaviourOf(target.identity));
    const answer = apply() as Promise<unknown>;
    this.trace.note("engine", this.#away ? `${label}: the engine is away` : label);
    if (target?.state === "running" && before !== "running") this.#started(target);
    if (method === "signal" && target?.state === "running" && this.random.chance(0.5)) {
      this.clock.after(this.random.duration(10 * SECOND), () => this.exit(target, 0));
    }
    return answer.catch((error) => {
      if (!this.#away) this.trace.note("engine", `${label}: ${messageOf(error)}`);
      throw error;
    });
  }

  #started(container: FakeContainer): void {
    const { random, rates } = this;
    this.invariants.started(container, this.fake.all());
    this.imageIDs.set(container.id.id, container.imageID);
    this.onStart(container);
    const crashes = container.identity.container !== SANDBOX_NAME && random.chance(rates.misbehave);
    if (!crashes && !this.finishes(container.identity)) return;
    const code = crashes ? random.pick([0, 1, 1]) : 0;
    this.clock.after(random.duration(40 * SECOND), () => this.exit(container, code));
  }

  #behaviourOf({ container }: ContainerIdentity): Behaviour {
    const { random, rates } = this;
    if (random.chance(rates.misbehave / 6)) return { startError: "it cannot start" };
    return container === SANDBOX_NAME ? {} : { ignoresStop: random.chance(0.4), exitCode: random.pick([0, 143]) };
  }

  #containerOf(argument: unknown): FakeContainer | undefined {
    const id = (argument as ContainerID | undefined)?.id;
    return id === undefined ? undefined : this.fake.all().find((container) => container.id.id === id);
  }

  /** Events are lost, doubled, and delayed past later ones. */
  #watch(life: Life, watch: RuntimeWatch): Promise<void> {
    const { random } = this;
    const onChange = (podUid: string): void => {
      const disturbed = random.chance(this.rates.event);
      if (!disturbed) watch.onChange(podUid);
      for (let copies = disturbed ? random.below(3) : 0; copies > 0; copies--)
        life.clock.after(random.duration(10 * SECOND), () => watch.onChange(podUid));
    };
    return this.fake.watch({ ...watch, signal: AbortSignal.any([watch.signal, life.signal]), onChange });
  }
}

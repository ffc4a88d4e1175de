import { MINUTE, SECOND } from "../../core/lib/clock";
import { SANDBOX_NAME } from "../../core/model/container-config";
import { divergence } from "./convergence";
import { Deployer } from "./deployer";
import { type FaultRates, NO_FAULTS } from "./engine";
import { STRANGER } from "./invariants";
import { Machine } from "./machine";
import { Mover } from "./mover";
import { Operator } from "./operator";
import { IMAGES } from "./pods";
import { Random } from "./random";
import { containerTag } from "./trace";
import { User } from "./user";

const STEPS = 30;
const SHORT_STEPS = 5;
/** Beyond the longest back-off, hang and grace period together. */
const CONVERGENCE_MS = 15 * MINUTE;
/** Covers a resync of each pod. */
const REST_MS = 70 * SECOND;

type Person = User | Operator | Mover | Deployer;

/** A third of the seeds have workloads, a sixth have claims that change hands, a sixth apps, and a third single pods. */
function personOf(seed: number) {
  if (seed % 3 === 0) return Operator;
  return { 4: Mover, 5: Deployer }[seed % 6] ?? User;
}

export const hasApps = (seed: number): boolean => personOf(seed) === Deployer;

export interface Scenario {
  seed: number;
  /** Makes the run a short one with a single crash, at this point. At -1 it has none. */
  crashAt?: number;
}

export interface Outcome extends Scenario {
  failure?: string;
  trace: string[];
  /** How many points to crash at there were before the faults stopped. */
  points: number;
}

/** One run: faults, then calm, then the removal of every pod. The scenario decides all that happens. */
export async function simulate(scenario: Scenario): Promise<Outcome> {
  const { seed, crashAt } = scenario;
  const random = new Random(seed);
  const machine = new Machine(random.fork(), hasApps(seed));
  const { clock, engine, trace } = machine;
  const user = new (personOf(seed))(machine, random.fork());
  const crashes = random.fork();
  const crashRate = random.pick([0, 0.001, 0.005]);
  machine.crashesAt = (point) => (crashAt === undefined ? crashes.chance(crashRate) : point === crashAt);
  engine.rates = randomRates(random);
  engine.fake.seedPod({ podName: STRANGER });
  machine.setup.folders.set(STRANGER, new Set());

  void machine.start();
  await clock.advance();
  user.applyNew();
  // Each run leaves some kinds of step out, so that the others come thick enough to meet.
  const steps = stepsOf(machine, user, random.fork()).filter(() => random.chance(0.7));
  for (let left = crashAt === undefined ? STEPS : SHORT_STEPS; left > 0 && trace.failure === undefined; left--) {
    await clock.advance(random.duration(30 * SECOND) - 1 + (random.maybe(0.3, 5 * SECOND) ?? 0));
    random.pick(steps)?.();
  }
  await clock.advance(10 * SECOND);
  const { points } = machine;

  trace.note("check", "the faults stop");
  Object.assign(machine, { diskFull: false, crashesAt: () => false });
  engine.rates = NO_FAULTS;
  engine.fake.images.pullable.add(IMAGES.late);
  user.calmDown();
  await converge(machine, user);
  await rest(machine, user);
  user.removeAll();
  await converge(machine, user);
  await shutDown(machine);
  return { ...scenario, failure: trace.failure, trace: trace.lines, points };
}

/** One short run without a crash, and then once for each point at which its agent could have crashed. */
export async function* sweep(seed: number): AsyncGenerator<Outcome> {
  const whole = await simulate({ seed, crashAt: -1 });
  yield whole;
  for (let crashAt = 0; crashAt < whole.points; crashAt++) yield await simulate({ seed, crashAt });
}

export function report({ seed, crashAt, failure, trace }: Outcome): string {
  const again = `npm run simulate -- --seed ${seed}${crashAt === undefined ? "" : ` --crash-at=${crashAt}`}`;
  return [...trace, "", `Seed ${seed} ${failure === undefined ? "passed" : `failed: ${failure}`}`, again].join("\n");
}

function randomRates(random: Random): FaultRates {
  return {
    slow: random.pick([0, 0.05, 0.3]),
    fail: random.pick([0, 0.01, 0.06]),
    hang: random.pick([0, 0, 0.01]),
    unanswered: random.pick([0, 0.01, 0.06]),
    event: random.pick([0, 0.3, 1]),
    misbehave: random.pick([0.05, 0.2, 0.5]),
  };
}

function stepsOf(machine: Machine, user: Person, random: Random): (() => void)[] {
  const { engine, trace, api, invariants } = machine;
  const { fake } = engine;
  const ours = () => fake.all().filter((container) => !invariants.isStrangers(container));
  const anyRunning = (sandbox: boolean) =>
    random.pick(
      ours().filter(({ state, identity }) => state === "running" && (identity.container === SANDBOX_NAME) === sandbox),
    );
  const exit = (sandbox: boolean) => () => {
    const container = anyRunning(sandbox);
    if (container) engine.exit(container, random.pick([0, 1, 137]));
  };
  const fault = (text: string, cause: () => void) => () => {
    trace.note("fault", text);
    cause();
  };
  const removeByHand = (): void => {
    const container = anyRunning(random.chance(0.3));
    if (!container || engine.away) return;
    trace.note("fault", `someone removes ${containerTag(container.identity)}`);
    machine.invariants.removedByHand(container);
    void fake.remove(container.id);
  };
  const fillDisk = (): void => {
    machine.diskFull = true;
    machine.clock.after(random.duration(30 * SECOND) + SECOND, () => {
      trace.note("fault", "the disk has room again");
      machine.diskFull = false;
    });
  };
  return [
    ...user.steps,
    exit(false),
    exit(false),
    exit(true),
    removeByHand,
    () => machine.crash("while it waits"),
    () => engine.restart(random.chance(0.4)),
    fault("the disk fills", fillDisk),
    fault("dead containers are pruned", () => engine.away || fake.prune()),
    fault(`${IMAGES.remote} is pruned`, () => fake.images.remove(IMAGES.remote)),
    fault(`${IMAGES.late} is pushed`, () => fake.images.pullable.add(IMAGES.late)),
    fault("the API server's watch breaks", () => api.interrupt()),
  ];
}

async function converge(machine: Machine, user: Person): Promise<void> {
  const { clock, trace } = machine;
  const deadline = clock.now() + CONVERGENCE_MS;
  // Twice in a row, because a container that was doomed before the faults stopped looks healthy for a while.
  for (let calm = 0; calm < 2 && trace.failure === undefined; ) {
    user.retry();
    await clock.advance(calm === 0 ? 20 * SECOND : 45 * SECOND);
    const problem = await problemOf(machine, user);
    calm = problem === undefined ? calm + 1 : 0;
    if (problem !== undefined && clock.now() > deadline) trace.fail(`the node does not converge: ${problem}`);
  }
}

async function problemOf(machine: Machine, user: Person): Promise<string | undefined> {
  const wanted = await user.wanted();
  return typeof wanted === "string" ? wanted : divergence(machine, wanted);
}

async function rest(machine: Machine, user: Person): Promise<void> {
  const { clock, engine, trace } = machine;
  if (trace.failure !== undefined) return;
  trace.note("check", "the node has converged");
  const { changes } = engine;
  await clock.advance(REST_MS);
  const problem = engine.changes > changes ? "it changed containers" : await problemOf(machine, user);
  if (problem !== undefined) trace.fail(`the node does not stay at rest: ${problem}`);
}

async function shutDown({ running, clock, trace }: Machine): Promise<void> {
  if (!running || trace.failure !== undefined) return;
  void running.agent.stop();
  await clock.advance();
  if (running.life.pendingTimers > 0) trace.fail("a stopped agent has left timers behind");
}

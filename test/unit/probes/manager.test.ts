import { expect, test } from "bun:test";
import { PassThrough } from "node:stream";
import { Failure } from "../../../core/lib/errors";
import type { EventNote } from "../../../core/model/event";
import type { Probe } from "../../../core/model/pod";
import type { ProbeAssignment, ProbeType } from "../../../core/model/probe";
import { probeSettings } from "../../../core/podspec/probe-settings";
import { ProbeManager } from "../../../core/probes/manager";
import { ProbeResults } from "../../../core/probes/results";
import { FakeClock } from "../../support/fake-clock";
import { FakeRuntime } from "../../support/fake-runtime";

const POD = "uid";
const FIRST_VERDICTS = { startup: undefined, liveness: true, readiness: false };

/** One exec probe. `script` gives each try's end: pass, fail, error, or hang. Its last letter repeats. */
function probed(
  type: ProbeType,
  script: string,
  probe: Probe = {},
  { delayMs = 0, verdict = FIRST_VERDICTS[type] } = {},
) {
  const clock = new FakeClock();
  const start = clock.now();
  const seconds = () => (clock.now() - start) / 1000;
  const runtime = new FakeRuntime(clock);
  const { sandbox, containers } = runtime.seedPod({ podName: "web" });
  const [id] = containers;
  if (!id) throw new Error("no container");

  const tries: number[] = [];
  const signals: AbortSignal[] = [];
  runtime.onCommand((_command, _container, signal) => {
    const step = script[tries.length] ?? script.at(-1);
    tries.push(seconds());
    signals.push(signal);
    if (step === "e") throw new Failure("failed", "cannot exec");
    return step === "h" ? new Promise(() => {}) : { exitCode: step === "p" ? 0 : 1, output: "not well\n" };
  });

  const results = new ProbeResults();
  const state = () => results.states(POD)[0];
  const changes: [number, boolean | undefined][] = [];
  results.changes.listen(() => changes.push([seconds(), state()?.verdict]));
  const events: EventNote[] = [];
  const outcomes: string[] = [];
  const manager = new ProbeManager({
    runtime,
    clock,
    results,
    onEvent: (_pod, note) => events.push(note),
    onOutcome: ({ type: kind }, { result }) => outcomes.push(`${kind} ${result}`),
  });
  const container = { name: "app", [`${type}Probe`]: { exec: { command: ["check"] }, ...probe } };
  const assignment: ProbeAssignment = {
    container,
    id,
    sandbox,
    podIP: "10.0.0.2",
    type,
    firstAt: start + delayMs,
    verdict,
  };
  manager.match(POD, [assignment], String);
  const pass = (amount: number) => clock.advance(amount * 1000);
  return { clock, runtime, results, manager, assignment, tries, signals, changes, events, outcomes, state, pass };
}

test("0 and absent both mean the default", () => {
  const defaults = { periodSeconds: 10, timeoutSeconds: 1, successThreshold: 1, failureThreshold: 3 };
  expect(probeSettings({})).toEqual(defaults);
  expect(probeSettings({ periodSeconds: 0, timeoutSeconds: 0, successThreshold: 0, failureThreshold: 0 })).toEqual(
    defaults,
  );
});

test("the first probe runs when the delay ends, and the others a period apart", async () => {
  const { tries, changes, state, pass, assignment, outcomes } = probed("readiness", "p", {}, { delayMs: 3000 });
  expect(state()).toMatchObject({ verdict: false, streak: 0, nextAt: assignment.firstAt });
  await pass(25);
  expect(tries).toEqual([3, 13, 23]);
  expect(changes).toEqual([[3, true]]);
  expect(outcomes).toEqual(Array(3).fill("readiness success"));
});

test("thresholds count results in a row", async () => {
  const { changes, pass } = probed("readiness", "pfppffpfffp", { periodSeconds: 1, successThreshold: 2 });
  await pass(20);
  expect(changes).toEqual([
    [3, true],
    [9, false],
    [11, true],
  ]);
});

test("a failed liveness probe is announced, and not run again", async () => {
  const { tries, changes, events, state, pass, manager, assignment } = probed("liveness", "f");
  await pass(25);
  manager.match(POD, [assignment], String);
  await pass(60);
  expect(tries).toEqual([0, 10, 20]);
  expect(changes).toEqual([[20, false]]);
  expect(state()?.nextAt).toBeUndefined();
  const event = { type: "Warning", reason: "Unhealthy", message: "Liveness probe failed: not well", container: "app" };
  expect(events).toEqual(Array(3).fill({ ...event, failedProbe: { type: "liveness", output: "not well" } }));
});

test.each([
  ["ffp", true],
  ["fff", false],
])("the startup probe %s is decided as %p, once", async (script, verdict) => {
  const { tries, changes, pass } = probed("startup", script);
  await pass(100);
  expect(tries).toEqual([0, 10, 20]);
  expect(changes).toEqual([[20, verdict]]);
});

test("a recorded verdict stands until a threshold is crossed", async () => {
  const { changes, pass } = probed("readiness", "f", {}, { verdict: true, delayMs: -3_600_000 });
  await pass(30);
  expect(changes).toEqual([[20, false]]);
});

test("an error is tried three times, then ignored without breaking a run of failures", async () => {
  const { tries, changes, events, pass } = probed("liveness", "feeeeff");
  await pass(60);
  expect(tries).toEqual([0, 10, 10, 10, 20, 20, 30]);
  expect(changes).toEqual([[30, false]]);
  expect(events[1]?.message).toBe("Liveness probe errored and resulted in unknown state: cannot exec");
});

test("a timeout is a failure, ends the command, and never overlaps the next probe", async () => {
  const { tries, signals, changes, events, pass } = probed("liveness", "h", { periodSeconds: 1, timeoutSeconds: 4 });
  await pass(30);
  expect(tries).toEqual([0, 4, 8]);
  expect(signals.map(({ aborted }) => aborted)).toEqual([true, true, true]);
  expect(changes).toEqual([[12, false]]);
  expect(events[0]?.message).toBe('Liveness probe failed: command timed out: "check" timed out after 4s');
});

test("kept output is bounded", async () => {
  const { runtime, events, state, pass } = probed("readiness", "f");
  runtime.onCommand(() => ({ exitCode: 1, output: "x".repeat(1_000_000) }));
  await pass(0);
  expect(state()?.last?.output).toHaveLength(1024);
  expect(events[0]?.message).toHaveLength("Readiness probe failed: ".length + 1024);
});

test("nothing is judged while the engine is away", async () => {
  const { runtime, changes, events, pass } = probed("liveness", "f", { failureThreshold: 1 });
  runtime.setAway(true);
  await pass(55);
  expect([changes, events]).toEqual([[], []]);
  runtime.setAway(false);
  await pass(5);
  expect(changes).toEqual([[60, false]]);
});

test.each([1.1, 45])("a timeout is not judged when the engine hangs for %d s", async (seconds) => {
  const { runtime, changes, events, state, pass } = probed("liveness", "p", { failureThreshold: 1 });
  const releases = [runtime.hang("runCommand"), runtime.hang("inspect")];
  await pass(seconds);
  for (const release of releases) release();
  await pass(20);
  expect([changes, events, state()?.last?.result]).toEqual([[], [], "success"]);
});

test("a container that has just exited is not judged", async () => {
  const { runtime, assignment, changes, events, pass } = probed("liveness", "f", { failureThreshold: 1 });
  runtime.onCommand(() => {
    runtime.exit(assignment.id, 0);
    return { exitCode: 137, output: "" };
  });
  await pass(30);
  expect([changes, events]).toEqual([[], []]);
});

test("matching again changes nothing", async () => {
  const { manager, assignment, tries, state, pass } = probed("readiness", "p");
  await pass(5);
  manager.match(POD, [{ ...assignment, verdict: false }], String);
  await pass(5);
  expect(tries).toEqual([0, 10]);
  expect(state()).toMatchObject({ verdict: true, streak: 2 });
});

test("the late answer of a replaced container is dropped", async () => {
  const { runtime, manager, assignment, results, changes, events, clock, pass } = probed("readiness", "p");
  const answer = Promise.withResolvers<{ exitCode: number; output: string }>();
  runtime.onCommand(() => answer.promise);
  await pass(0.1);
  const id = { runtime: "fake", id: "next" };
  manager.match(POD, [{ ...assignment, id, firstAt: clock.now() + 60_000 }], String);
  answer.resolve({ exitCode: 0, output: "" });
  await pass(30);
  expect(results.states(POD)).toMatchObject([{ id, verdict: false, streak: 0 }]);
  expect([changes, events]).toEqual([[], []]);
});

test("a listener may stop the probe that it hears of", async () => {
  const { results, manager, clock, pass } = probed("readiness", "p");
  results.changes.listen((podUid) => manager.match(podUid, [], String));
  await pass(1);
  expect([results.states(POD), clock.pendingTimers]).toEqual([[], 0]);
});

test("stopping leaves no timer, command or result, for good", async () => {
  const { manager, assignment, results, signals, clock, pass } = probed("liveness", "h");
  await pass(0.1);
  manager.stop();
  manager.match(POD, [assignment], String);
  await pass(0);
  expect([signals[0]?.aborted, clock.pendingTimers, results.states(POD)]).toEqual([true, 0, []]);
});

test("the overdue probes of a full node start one after another", async () => {
  const { manager, assignment, tries, pass } = probed("liveness", "p", {}, { delayMs: -60_000 });
  for (let pod = 1; pod < 110; pod++) manager.match(`pod-${pod}`, [assignment], String);
  await pass(5);
  expect(tries).toHaveLength(110);
  expect(tries.filter((at) => at === 0)).toHaveLength(10);
  expect(new Set(tries).size).toBe(101);
});

test.each(["readiness", "startup"] as const)(
  "a %s probe looks again soon while a new container's port is closed, and counts only the runs that were due",
  async (type) => {
    const { runtime, pass, state, events, changes } = probed(type, "", { exec: undefined, tcpSocket: { port: 80 } });
    let dials = 0;
    runtime.onDial(() => {
      if (++dials <= 5) throw Object.assign(new Error("refused"), { code: "ECONNREFUSED" });
      return new PassThrough();
    });
    await pass(1);
    expect([dials, events.length, state()?.verdict]).toEqual([6, 1, true]);
    expect(changes.at(-1)?.[0]).toBeLessThan(0.4);
  },
);

test("a port that stays closed is soon tried only once a period", async () => {
  const { runtime, pass, events } = probed("readiness", "", { exec: undefined, tcpSocket: { port: 80 } });
  let dials = 0;
  runtime.onDial(() => {
    dials++;
    throw Object.assign(new Error("refused"), { code: "ECONNREFUSED" });
  });
  await pass(65);
  const before = dials;
  await pass(100);
  expect([before < 30, dials - before, events.length]).toEqual([true, 10, 17]);
});

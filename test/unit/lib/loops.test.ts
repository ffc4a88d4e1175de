import { expect, test } from "bun:test";
import { MINUTE, SECOND, sleep } from "../../../core/lib/clock";
import { Loops } from "../../../core/lib/loops";
import { FakeClock } from "../../support/fake-clock";

function sweeper() {
  const clock = new FakeClock();
  const stop = new AbortController();
  const log: string[] = [];
  const loops = new Loops(clock, { error: (message) => log.push(message) });
  const state = { broken: false, rounds: 0 };
  loops.keep("sweeps", stop.signal, async () => {
    while (!stop.signal.aborted) {
      await sleep(clock, 10 * SECOND, stop.signal);
      if (state.broken) throw new Error("no broom");
      state.rounds++;
    }
  });
  return { clock, stop, log, loops, state };
}

test("a loop that dies is a problem until it has been started again", async () => {
  const { clock, log, loops, state } = sweeper();
  state.broken = true;
  await clock.advance(10 * SECOND);
  expect(loops.problem).toBe("the loop that sweeps failed: no broom");
  expect(log).toEqual(["The loop that sweeps failed, and is started again: no broom"]);
  state.broken = false;
  await clock.advance(11 * SECOND);
  expect([loops.problem, state.rounds]).toEqual([undefined, 1]);
});

test("one that keeps dying stays a problem, in few lines of the log, until it has lasted", async () => {
  const { clock, log, loops, state } = sweeper();
  state.broken = true;
  await clock.advance(21 * SECOND);
  for (let seconds = 0; seconds < 300; seconds += 5) {
    await clock.advance(5 * SECOND);
    expect(loops.problem).toBeDefined();
  }
  expect(log).toHaveLength(2);
  state.broken = false;
  await clock.advance(3 * MINUTE);
  expect(loops.problem).toBeUndefined();
});

test.each([10, 11])("an abort after %d s leaves no problem and no timer", async (seconds) => {
  const { clock, stop, loops, state } = sweeper();
  state.broken = true;
  await clock.advance(seconds * SECOND);
  stop.abort();
  await clock.advance();
  expect([loops.problem, clock.pendingTimers]).toEqual([undefined, 0]);
});

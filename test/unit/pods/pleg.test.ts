import { expect, test } from "bun:test";
import { MINUTE, SECOND } from "../../../core/lib/clock";
import { Failure } from "../../../core/lib/errors";
import { Loops } from "../../../core/lib/loops";
import { Pleg } from "../../../core/pods/pleg";
import { FakeClock } from "../../support/fake-clock";
import { FakeRuntime } from "../../support/fake-runtime";

async function startPleg() {
  const clock = new FakeClock();
  const runtime = new FakeRuntime(clock);
  const told: (string | undefined)[] = [];
  const pleg = new Pleg(runtime, clock, { onChange() {}, onRelist() {}, onEngine: (error) => told.push(error) });
  pleg.start([], new Loops(clock, console));
  await clock.advance(SECOND);
  return { clock, runtime, told, [Symbol.dispose]: () => pleg.stop() };
}

test("a frozen engine, whose stream stays open, is away until it answers again", async () => {
  using node = await startPleg();
  node.runtime.hang("list");
  node.runtime.ping = () => Promise.reject(new Failure("no-engine", "frozen"));
  await node.clock.advance(2 * SECOND);
  expect(node.told).toEqual(["frozen"]);
  await node.clock.advance(MINUTE);
  node.runtime.ping = async () => {};
  await node.clock.advance(2 * SECOND);
  expect(node.told).toEqual(["frozen", undefined]);
});

test("an engine too busy to list counts as away only after 3 minutes", async () => {
  using node = await startPleg();
  const undo = node.runtime.failAlways("list", new Failure("failed", "too slow"));
  await node.clock.advance(3 * MINUTE - 5 * SECOND);
  expect(node.told).toEqual([]);
  await node.clock.advance(MINUTE);
  expect(node.told).toEqual(["too slow"]);
  undo();
  await node.clock.advance(SECOND);
  expect(node.told).toEqual(["too slow", undefined]);
});

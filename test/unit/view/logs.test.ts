import { expect, test } from "bun:test";
import { Failure } from "../../../core/lib/errors";
import type { LogOptions } from "../../../core/model/log-options";
import type { PodStatus } from "../../../core/model/pod";
import type { ContainerDetails, LogRequest } from "../../../core/model/runtime";
import { containerLogs } from "../../../core/view/logs";
import { FakeClock } from "../../support/fake-clock";
import { mainStatus, viewOf } from "../../support/pod-views";

const clock = new FakeClock();

/** A run's log is its ID, over and over when followed. */
async function read(status: PodStatus, options: LogOptions = {}, container = "main", requests: LogRequest[] = []) {
  const logs = containerLogs({
    clock,
    locate: async () => viewOf("web", { status }),
    runtime: {
      inspect: async ({ id }) =>
        ({ identity: { namespace: "default", podName: id, container: "main" } }) as ContainerDetails,
      async logs({ id }, request) {
        requests.push(request);
        if (id === "pruned") throw new Failure("not-found", "no such container");
        return (async function* () {
          do yield Buffer.from(id);
          while (request.follow);
        })();
      },
    },
  });
  const chunks = await logs({ namespace: "default", name: "web", container }, options, new AbortController().signal);
  return Buffer.concat(await Array.fromAsync(chunks)).toString();
}

test.each([
  [{ running: "new", last: "old" }, false, "new"],
  [{ running: "new", last: "old" }, true, "old"],
  [{ ended: "new", last: "old" }, false, "new"],
  [{ waiting: "CrashLoopBackOff", last: "old" }, false, "old"],
  [{ waiting: "CrashLoopBackOff", last: "old" }, true, "old"],
])("of %j with previous %p, reads %s", async (runs, previous, expected) => {
  expect(await read(mainStatus(runs), { previous })).toBe(expected);
});

test("says why there is no log", async () => {
  await expect(read(mainStatus({ waiting: "ErrImagePull" }))).rejects.toThrow("is waiting to start: ErrImagePull");
  await expect(read({ phase: "Failed", reason: "OutOfDisk" })).rejects.toThrow("never started: OutOfDisk");
  await expect(read(mainStatus({ running: "a" }), { previous: true })).rejects.toThrow("has no previous run");
  await expect(read(mainStatus({ ended: "pruned" }))).rejects.toThrow("was removed from the engine");
  await expect(read({}, {}, "other")).rejects.toMatchObject({ kind: "not-found" });
});

test("limitBytes ends even an endless log, at the exact byte", async () => {
  expect(await read(mainStatus({ running: "abc" }), { follow: true, limitBytes: 7 })).toBe("abcabca");
});

test("both ways of saying since reach the runtime as a time", async () => {
  const requests: LogRequest[] = [];
  for (const options of [{ sinceSeconds: 60 }, { sinceTime: "2030-01-01T01:59:00+02:00" }, { sinceSeconds: 1e15 }]) {
    await read(mainStatus({ running: "a" }), options, "main", requests);
  }
  expect(requests.map(({ sinceMs }) => sinceMs)).toEqual([clock.now() - 60_000, clock.now() - 60_000, 0]);
});

test("a run that is named by ID must belong to the container", async () => {
  expect(await read({}, { instance: { runtime: "fake", id: "web" } })).toBe("web");
  await expect(read({}, { instance: { runtime: "fake", id: "db" } })).rejects.toMatchObject({ kind: "not-found" });
});

import { expect, test } from "bun:test";
import { isNews, ProgressPrinter } from "../../../cli/sync/progress";
import { waitForChanges } from "../../../cli/sync/wait";
import { mainStatus, snapshotOf, viewOf } from "../../support/pod-views";

const conditions = [{ type: "Ready", status: "True" }];
const running = snapshotOf(viewOf("job", { status: { ...mainStatus({ running: "c1" }), conditions } }));
const failed = snapshotOf({
  ...viewOf("job", { status: { ...mainStatus({ ended: "c1" }), phase: "Failed" } }),
  stopped: true,
});

/** The status says that the pod runs for longer than the command waits, and then that it has failed. */
async function outcome(usage: () => Promise<object>) {
  const node = {
    usage,
    events: async () => [],
    snapshot: async () => running,
    async *watch() {
      yield* [running, failed];
    },
  };
  const [result] = await waitForChanges(
    { node: node as never, agentRunning: true, signal: new AbortController().signal },
    [{ kind: "Pod", namespace: "default", name: "job", uid: "uid-job", action: "create" }],
    { goal: "ready", someEnd: true, begunAt: 0, dependenciesChanged: false, stillWanted: async (all) => all },
    new ProgressPrinter(),
  );
  return result?.goalState;
}

test.concurrent.each([
  ["has ended, though the engine has yet to say so", async () => ({}), "failed"],
  ["lives", async () => ({ "fake://c1": {} }), "unproven"],
  ["cannot be measured", () => Promise.reject(new Error("no cgroups")), "unproven"],
] as const)("a pod with no probe whose process %s", async (_, usage, state) => {
  expect(await outcome(usage)).toBe(state);
});

test("progress tells of a crash, and not of the exit of a container that was stopped", () => {
  expect(isNews({ reason: "Exited", type: "Warning" })).toBe(true);
  expect(isNews({ reason: "Exited", type: "Normal" })).toBe(false);
});

import { expect, test } from "bun:test";
import { chooseReads } from "../../../cli/logs/reads";
import { targetSelector } from "../../../cli/logs/targets";
import { WORKLOAD_ANNOTATION } from "../../../core/model/pod";
import type { Snapshot } from "../../../core/model/view";

const WORKLOAD = "deployment/web";

function past(name: string, endedAt: number, id: string, crash?: string) {
  const runs = [{ id: { runtime: "docker", id }, container: "main", endedAt, crash, hasLog: true }];
  return { namespace: "default", name, workload: WORKLOAD, defaultContainer: "main", runs };
}

function node(...names: string[]) {
  const pods = names.map((name) => ({
    pod: {
      metadata: {
        namespace: "default",
        name,
        labels: { app: "web" },
        annotations: { [WORKLOAD_ANNOTATION]: WORKLOAD },
      },
      spec: { containers: [{ name: "main" }] },
      status: { containerStatuses: [{ name: "main", containerID: "docker://now", state: { running: {} } }] },
    },
  }));
  return {
    pods,
    workloads: [],
    services: [{ namespace: "default", name: "front", selector: { app: "web" } }],
    problems: [],
  } as unknown as Snapshot;
}

const history = { pods: [past("web-1", 1, "ab1", "exited with code 3"), past("web-0", 2, "ab2")], notes: [] };

async function chosen(snapshot: Snapshot, pods: string, { previous, run, container }: Record<string, unknown> = {}) {
  const selection = { namespace: "default", pods, container, allContainers: false };
  const wish = { selection, select: targetSelector(selection, () => {}), options: { previous }, run };
  const [read] = await chooseReads(wish, snapshot, async () => history);
  return `${read.target.name} ${read.options().instance?.id ?? "present"}`;
}

test.each([
  ["web-0", {}, "web-0 present"],
  ["web-0", { previous: true }, "web-0 ab2"],
  [WORKLOAD, { previous: true }, "web-1 ab1"],
  ["web-1", {}, "web-1 ab1"],
  [WORKLOAD, { run: "ab1" }, "web-1 ab1"],
  ["web-0", { run: "no" }, "web-0 now"],
])("after a rollout, logs %s %j reads %s", async (typed, flags, expected) => {
  expect(await chosen(node("web-0"), typed, flags)).toBe(expected);
});

/** Returns three pods, of which `web-2` has a container that waits after a crash at this time. */
function stalled(crashedAt: number, list = "containerStatuses", name = "main") {
  const snapshot = node("web-0", "web-1", "web-2");
  const terminated = { exitCode: 1, containerID: "docker://live", finishedAt: new Date(crashedAt).toISOString() };
  const state = { waiting: { reason: "CrashLoopBackOff" } };
  snapshot.pods[2].pod.status[list] = [{ name, state, lastState: { terminated } }];
  return snapshot;
}

test.each([WORKLOAD, "web", "svc/front"])("logs %s --previous reads the latest crash of any pod", async (typed) => {
  const previous = { previous: true };
  expect(await chosen(stalled(5000), typed, previous)).toBe("web-2 live");
  expect(await chosen(stalled(5000, "initContainerStatuses", "setup"), typed, previous)).toBe("web-2 live");
  expect(await chosen(stalled(-5000), typed, previous)).toBe("web-1 ab1");
});

test("--previous keeps to the pod or the container that is named", async () => {
  const snapshot = stalled(5000, "initContainerStatuses", "setup");
  expect(await chosen(snapshot, WORKLOAD, { previous: true, container: "main" })).toBe("web-1 ab1");
  expect(await chosen(snapshot, "web-0", { previous: true })).toBe("web-0 ab2");
});

test("a deleted workload's name stands for its last run", async () => {
  expect(await chosen(node(), "web")).toBe("web-0 ab2");
});

test.each([
  [WORKLOAD, { run: "ab" }, "several runs begin"],
  ["web-0", { run: "ab1" }, "has no log of run"],
  ["web-1", { container: "typo" }, "Choose one with -c: main"],
  ["other", {}, "not found"],
])("logs %s %j is refused", async (typed, flags, message) => {
  await expect(chosen(node("web-0"), typed, flags)).rejects.toThrow(message);
});

test("a followed workload stays with its pod's name, and takes another pod when that name has gone", () => {
  const select = targetSelector({ namespace: "default", pods: WORKLOAD, allContainers: false }, () => {});
  const names = [node("web-1"), node("web-0", "web-1"), node("web-0")].map((snapshot) => select(snapshot)[0].name);
  expect(names).toEqual(["web-1", "web-1", "web-0"]);
});

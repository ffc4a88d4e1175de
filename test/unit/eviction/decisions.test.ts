import { expect, test } from "bun:test";
import { parseInvocation } from "../../../cli/args/command";
import { evictionFlags, evictionPolicy } from "../../../cli/flags/eviction";
import { checkPressure } from "../../../core/admission/pressure";
import { chooseVictim, diskShare } from "../../../core/eviction/ranking";
import { exceededStorageLimit, hasStorageLimit } from "../../../core/eviction/storage-limits";
import { metThresholds } from "../../../core/model/eviction";
import { idle, pod } from "../../support/pods";

const policy = (text: string) => evictionPolicy(parseInvocation(evictionFlags, ["--eviction-hard", text]).flags);

test("thresholds are quantities or percentages, and 0% and 100% are none", () => {
  expect(policy("memory.available<100Mi, nodefs.available<7.5%,pid.available<0%")).toEqual({
    hard: { "memory.available": { quantity: 100 * 2 ** 20 }, "nodefs.available": { percent: 7.5 } },
    transitionMs: 300_000,
  });
  expect(policy("imagefs.available<100%")).toBeUndefined();
});

test.each([
  ["memory.available", "takes thresholds such as"],
  ["memory.available>1Gi", "takes thresholds such as"],
  ["memory.available<-1", "takes thresholds such as"],
  ["nodefs.available<101%", "takes thresholds such as"],
  ["memory<1Gi", 'has no signal "memory". It has: memory.available,'],
])("--eviction-hard %s is refused", (text, message) => {
  expect(() => policy(text)).toThrow(message);
});

test("a threshold is met below it, memory first, and never for what was not measured", () => {
  const gauge = (available) => ({ available, capacity: 1000 });
  const gauges = { "nodefs.available": gauge(99), "memory.available": gauge(4), "imagefs.available": gauge(100) };
  const { hard } = policy("nodefs.available<10%,imagefs.available<10%,memory.available<5,pid.available<5");
  expect(metThresholds(gauges, hard).map(({ signal }) => signal)).toEqual(["memory.available", "nodefs.available"]);
});

test.each([
  ["memory.available", ["far-over", "over", "over-important", "within"]],
  ["pid.available", ["within", "over", "far-over", "over-important"]],
])("the order for %s", (signal, expected) => {
  const candidate = (name, used, memory, priority = 0) => ({
    pod: pod(name, { priority, containers: [idle("c", { resources: { requests: { memory } } })] }),
    used,
  });
  let left = [
    candidate("within", 900, "1000"),
    candidate("over-important", 5000, "0", 1),
    candidate("over", 600, "500"),
    candidate("far-over", 200, "0"),
  ];
  const order = expected.map(() => {
    const victim = chooseVictim({ signal, threshold: 2, available: 1, capacity: 9 }, left).pod;
    left = left.filter((one) => one.pod !== victim);
    return victim.metadata.name;
  });
  expect(order).toEqual(expected);
});

const usage = ({ a = 0, logs = 0, b = 0, volume = 0 }) => ({
  containers: new Map([
    ["a", { rootfs: { usedBytes: a, inodesUsed: 3 }, logs: { usedBytes: logs } }],
    ["b", { rootfs: { usedBytes: b } }],
  ]),
  volumes: [
    { name: "v", ephemeral: true, usedBytes: volume, inodesUsed: 4 },
    { name: "claim", ephemeral: false, usedBytes: 1e9, inodesUsed: 1e9 },
  ],
});

test.each([
  ["nodefs.available", 1, 111],
  ["nodefs.available", 2, 100],
  ["imagefs.available", 2, 11],
  ["nodefs.inodesFree", 1, 7],
])("for %s, with the engine on disk %d, a pod counts for %d", (signal, device, expected) => {
  const gauges = { "nodefs.available": { disk: { device: 1 } }, "imagefs.available": { disk: { device } } };
  const disk = { device: signal.startsWith("nodefs") ? 1 : device };
  expect(diskShare({ signal, disk }, gauges, usage({ a: 10, logs: 1, volume: 100 }))).toBe(expected);
});

test.each([
  [{ a: 100, b: 50, volume: 50 }, undefined],
  [{ volume: 51 }, 'Usage of EmptyDir volume "v" exceeds the limit "50". '],
  [{ a: 100, b: 100, volume: 1 }, "Pod ephemeral local storage usage exceeds the total limit of containers 200. "],
  [{ a: 100, logs: 1 }, 'Container a exceeded its local ephemeral storage limit "100". '],
])("a pod that uses %j", (used, message) => {
  const more = {
    resources: { limits: { "ephemeral-storage": "100" } },
    volumeMounts: [{ name: "v", mountPath: "/v" }],
  };
  const limited = pod("p", {
    containers: [idle("a", more), idle("b", more)],
    volumes: [{ name: "v", emptyDir: { sizeLimit: "50" } }],
  });
  expect([hasStorageLimit(limited), exceededStorageLimit(limited, usage(used))]).toEqual([true, message]);
});

const burstable = { containers: [idle("c", { resources: { requests: { cpu: "1" } } })] };
test.each([
  [{}, "MemoryPressure", "Evicted"],
  [burstable, "MemoryPressure", undefined],
  [{ tolerations: [{ operator: "Exists" }] }, "MemoryPressure", undefined],
  [{ tolerations: [{ key: "other", operator: "Exists" }] }, "MemoryPressure", "Evicted"],
  [burstable, "DiskPressure", "Evicted"],
  [{ priority: 2e9 }, "DiskPressure", undefined],
])("an API pod with %j under %s", (spec, pressure, reason) => {
  expect(checkPressure({ pod: pod("p", spec), source: { kind: "api" } }, [pressure])?.reason).toBe(reason);
});

test.each([
  ["memory.available", "unknown"],
  ["nodefs.inodesFree", "unknown"],
  ["pid.available", "lowly"],
] as const)("for %s, of an unmeasured pod and one of lower priority, the %s one goes", (signal, name) => {
  const candidates = [
    { pod: pod("lowly", { priority: -1 }), used: 5 },
    { pod: pod("unknown"), used: undefined },
  ];
  expect(chooseVictim({ signal, threshold: 2, available: 1 }, candidates)?.pod.metadata.name).toBe(name);
});

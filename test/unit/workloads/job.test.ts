import { expect, test } from "bun:test";
import { idle } from "../../support/pods";
import { job } from "../../support/workloads";
import { Bench } from "./bench";

/** `pods("02")` is job-0 and job-2. */
const pods = (indexes: string) => [...indexes].map((index) => `job-${index}:main`).join(" ");
const INDEXED = { completionMode: "Indexed", completions: 3, parallelism: 2, backoffLimitPerIndex: 0 };

const onExit = (action: string, operator: string, ...values: number[]) => ({
  podFailurePolicy: { rules: [{ action, onExitCodes: { operator, values } }] },
});
const until = (rule: object) => ({
  completionMode: "Indexed",
  completions: 3,
  parallelism: 3,
  successPolicy: { rules: [rule] },
});
const exit = (bench: Bench, code: number, index: number) =>
  bench.finish("Failed", index).change([index], ({ containers: { main } }) => ({
    containers: { main: { current: { ...main.current, exit: { code, reason: "Error", finishedAt: bench.now } } } },
  }));
const uids = (bench: Bench) => bench.result.pods.map(({ pod }) => pod.metadata.uid);

function started(spec: object) {
  const bench = new Bench(job("job", spec));
  bench.step();
  return bench;
}

test("the example at reconcileJob", () => {
  const bench = new Bench(job("job", { completions: 4, parallelism: 2, backoffLimit: 2 }));
  const rows: [() => unknown, string, number, number, string][] = [
    [() => {}, "01", 0, 0, "Running"],
    [() => bench.finish("Succeeded", 0), "012", 1, 0, "Running"],
    [() => bench.finish("Failed", 1).wait(10), "012", 1, 1, "Running"],
    [() => bench.finish("Failed", 1).wait(20), "012", 1, 2, "Running"],
    [() => bench.finish("Failed", 2), "012", 1, 3, "Failed"],
  ];
  for (const [happen, wanted, succeeded, failures, condition] of rows) {
    happen();
    expect(bench.step()).toBe(pods(wanted));
    expect(bench.result.status).toMatchObject({ condition, job: { succeeded, failures } });
  }
  expect(bench.result.pods.map(({ ended }) => ended?.reason)).toEqual(Array(3).fill("BackoffLimitExceeded"));
});

test.each([
  [{}, "0", "Running"],
  [{ parallelism: 3 }, "012", "Running"],
  [{ completions: 2, parallelism: 5 }, "01", "Running"],
  [{ completions: 0 }, "", "Complete"],
  [{ suspend: true }, "", "Suspended"],
  [{ completions: 2, parallelism: 0 }, "", "Suspended"],
])("a new Job with %j", (spec, wanted, condition) => {
  const bench = new Bench(job("job", spec));
  expect([bench.step(), bench.result.status.condition]).toEqual([pods(wanted), condition]);
});

// biome-ignore format: one case a line
test.each([
  ["all pods succeed", { parallelism: 2 }, (b) => b.finish("Succeeded", 0, 1), "01", "Complete", undefined],
  ["a pod fails", { completions: 2 }, (b) => b.finish("Failed", 0), "0", "Running", undefined],
  ["one worker succeeds", { parallelism: 2 }, (b) => b.finish("Succeeded", 1), "01", "Running", undefined],
  ["and the other fails", { parallelism: 2 }, (b) => b.finish("Succeeded", 1).finish("Failed", 0), "01", "Complete", undefined],
  ["a rule fails the Job", onExit("FailJob", "In", 42), (b) => exit(b, 42, 0), "0", "Failed", "PodFailurePolicy"],
  ["it names another code", onExit("FailJob", "In", 42), (b) => exit(b, 1, 0), "0", "Running", undefined],
  ["it names all others", onExit("FailJob", "NotIn", 42), (b) => exit(b, 1, 0), "0", "Failed", "PodFailurePolicy"],
  ["a rule ignores a failure", { ...onExit("Ignore", "In", 1), backoffLimit: 0 }, (b) => exit(b, 1, 0), "0", "Running", undefined],
  ["a rule fails an index", { ...onExit("FailIndex", "In", 1), ...INDEXED, completions: 1, backoffLimitPerIndex: 5 }, (b) => exit(b, 1, 0), "0", "Failed", "FailedIndexes"],
  ["the leader succeeds", until({ succeededIndexes: "0" }), (b) => b.finish("Succeeded", 0), "0", "Complete", "SuccessPolicy"],
  ["another does", until({ succeededIndexes: "0" }), (b) => b.finish("Succeeded", 1), "012", "Running", undefined],
  ["enough do", until({ succeededCount: 2 }), (b) => b.finish("Succeeded", 0, 2), "02", "Complete", "SuccessPolicy"],
  ["too few of those named do", until({ succeededIndexes: "1-2", succeededCount: 2 }), (b) => b.finish("Succeeded", 0, 2), "012", "Running", undefined],
  ["the deadline is near", { activeDeadlineSeconds: 60 }, (b) => b.wait(59), "0", "Running", undefined],
  ["the deadline comes", { activeDeadlineSeconds: 60 }, (b) => b.wait(60), "0", "Failed", "DeadlineExceeded"],
  ["it comes under parallelism 0", { activeDeadlineSeconds: 60, parallelism: 0 }, (b) => b.wait(60), "", "Failed", "DeadlineExceeded"],
  ["the leader succeeded too late", { ...until({ succeededIndexes: "0" }), activeDeadlineSeconds: 60 }, (b) => b.wait(61).finish("Succeeded", 0), "012", "Failed", "DeadlineExceeded"],
  ["it succeeded in time, unseen", { ...until({ succeededIndexes: "0" }), activeDeadlineSeconds: 60 }, (b) => b.finish("Succeeded", 0).wait(61), "0", "Complete", "SuccessPolicy"],
  ["an eviction is within backoffLimit", { backoffLimit: 1 }, (b) => b.finish("Evicted", 0), "0", "Running", undefined],
  ["an eviction is over it", { backoffLimit: 0 }, (b) => b.finish("Evicted", 0), "0", "Failed", "BackoffLimitExceeded"],
  ["one index fails", INDEXED, (b) => b.finish("Failed", 0), "012", "Running", undefined],
  ["too many do", { ...INDEXED, maxFailedIndexes: 1 }, (b) => b.finish("Failed", 0, 1), "01", "Failed", "MaxFailedIndexesExceeded"],
  ["the others end", { ...INDEXED, completions: 2 }, (b) => b.finish("Failed", 0).finish("Succeeded", 1), "01", "Failed", "FailedIndexes"],
])("%s", (_, spec, happen, wanted, condition, reason) => {
  const bench = happen(started(spec));
  expect([bench.step(), bench.result.status.condition, bench.result.status.reason]).toEqual([pods(wanted), condition, reason]);
});

test("the deadline waits until the pods have been observed", () => {
  const bench = started({ activeDeadlineSeconds: 60 }).wait(600);
  bench.step({ unobserved: true });
  expect(bench.result.status.condition).toBe("Running");
});

test("suspend stops the running pods, keeps the finished ones, and starts the deadline again", () => {
  const spec = { completions: 2, parallelism: 2, activeDeadlineSeconds: 60 };
  const bench = started(spec).finish("Succeeded", 0).wait(50);
  expect(bench.edit(job("job", { ...spec, suspend: true })).step()).toBe(pods("0"));
  expect(bench.wait(600).edit(job("job", spec)).step()).toBe(pods("01"));
  expect(bench.result.wakeAt).toBe(bench.now + 60_000);
});

test.each([
  ["nothing", {}, {}, "0", "Complete"],
  ["more completions", { completions: 2 }, {}, "01", "Running"],
  ["backoffLimit", { backoffLimit: 1 }, {}, "0", "Complete"],
  ["the deadline", { activeDeadlineSeconds: 5 }, {}, "0", "Complete"],
  ["suspend", { suspend: true }, {}, "0", "Complete"],
  ["the template", {}, { containers: [idle("main", { image: "other" })] }, "0", "Running"],
])("a complete Job after a change of %s", (_, spec, podSpec, wanted, condition) => {
  const bench = started({ completions: 1 }).finish("Succeeded", 0);
  bench.step();
  bench.edit(job("job", { completions: 1, ...spec }, podSpec));
  expect([bench.step(), bench.result.status.condition]).toEqual([pods(wanted), condition]);
});

test("ttlSecondsAfterFinished removes the pods, and the Job does not run again", () => {
  const bench = started({ ttlSecondsAfterFinished: 60 }).finish("Succeeded", 0);
  const steps = [bench.step(), bench.wait(60).step({ readOnly: true }), bench.step(), bench.step()];
  expect(steps).toEqual([pods("0"), pods("0"), "", ""]);
  expect(bench.result.status.condition).toBe("Complete");
});

test("a failed pod is replaced after a back-off that doubles up to 10 minutes", () => {
  const bench = started({ backoffLimit: 9 });
  const waits = Array.from({ length: 8 }, () => {
    const failed = uids(bench);
    bench.finish("Failed", 0).step();
    const seconds = ((bench.result.wakeAt ?? bench.now) - bench.now) / 1000;
    expect(uids(bench)).toEqual(failed);
    bench.wait(seconds).step();
    expect(uids(bench)).not.toEqual(failed);
    return seconds;
  });
  expect(waits).toEqual([10, 20, 40, 80, 160, 320, 600, 600]);
});

const waitOf = (bench: Bench) => ((bench.result.wakeAt ?? bench.now) - bench.now) / 1000;

test("the failures of all pods make one back-off, which a success ends", () => {
  const bench = started({ completions: 5, parallelism: 3 });
  bench.finish("Failed", 0, 1).step();
  expect(waitOf(bench)).toBe(20);
  const failed = uids(bench).slice(0, 2);
  expect(bench.wait(1).finish("Succeeded", 2).step()).toBe(pods("0123"));
  expect(uids(bench).filter((uid) => failed.includes(uid))).toEqual([]);
  bench.finish("Failed", 0).step();
  expect(waitOf(bench)).toBe(10);
});

test("under backoffLimitPerIndex each index has its own back-off", () => {
  const bench = started({ ...INDEXED, backoffLimitPerIndex: 3 });
  bench.finish("Failed", 0, 1).step();
  expect(waitOf(bench)).toBe(10);
});

test.each([
  ["two containers fail", { backoffLimit: 1 }, 2],
  ["a rule ignores the failure", { ...onExit("Ignore", "In", 1), backoffLimit: 0 }, 1],
])("a pod counts once it has stopped, and so the Job goes on when %s", (_, spec, failures) => {
  const bench = exit(started(spec), 1, 0);
  for (const stage of ["stopping", "stopped"] as const) {
    bench.change([0], () => ({ stage, failures })).step();
    expect(bench.result.status.condition).toBe("Running");
  }
});

test("under OnFailure the restarts of a pod that has succeeded no longer count", () => {
  const bench = new Bench(job("job", { completions: 3, backoffLimit: 1 }, { restartPolicy: "OnFailure" }));
  bench.step();
  for (const index of [0, 1, 2]) {
    bench.crash(index).step();
    bench.finish("Succeeded", index).step();
  }
  expect(bench.result.status).toMatchObject({ condition: "Complete", job: { failures: 3 } });
});

test("a lower parallelism stops the surplus pods, and that is no failure", () => {
  const bench = started({ completions: 3, parallelism: 3, backoffLimit: 0 });
  expect(bench.edit(job("job", { completions: 3, parallelism: 1, backoffLimit: 0 })).step()).toBe(pods("0"));
  expect(bench.finish("Succeeded", 0).step()).toBe(pods("01"));
});

test("under OnFailure each failed run counts, and an index that is over its limit is ended", () => {
  const bench = new Bench(job("job", { ...INDEXED, backoffLimitPerIndex: 1 }, { restartPolicy: "OnFailure" }));
  bench.step();
  bench.crash(0, 0, 1).step();
  expect(bench.result.status.job.failures).toBe(3);
  expect(bench.result.pods.map(({ ended }) => ended?.reason)).toEqual(["BackoffLimitExceeded", undefined, undefined]);
});

test.each([
  [{ parallelism: 0 }, { parallelism: 3 }],
  [{ completions: 1 }, { completions: 2 }],
])("a complete Job of two pods does not run again after %j and %j", (...edits) => {
  const bench = started({ parallelism: 2 }).finish("Succeeded", 0, 1);
  bench.step();
  for (const spec of edits) bench.edit(job("job", spec)).step();
  expect(bench.result.status.condition).toBe("Complete");
  expect(bench.records.filter(({ outcome }) => !outcome)).toEqual([]);
});

test("an edit to a limit replaces no running pod, applies at once, and does not revive the Job", () => {
  const bench = started({ backoffLimit: 3 });
  const before = uids(bench);
  bench.edit(job("job", { backoffLimit: 0, activeDeadlineSeconds: 60 })).step();
  expect(uids(bench)).toEqual(before);
  bench.finish("Failed", 0).step();
  bench.edit(job("job", { backoffLimit: 9 })).step();
  expect([uids(bench), bench.result.status.reason]).toEqual([before, "BackoffLimitExceeded"]);
});

test("failures are remembered through a suspension", () => {
  const bench = started({ backoffLimit: 1 });
  bench.finish("Failed", 0).wait(10).step();
  bench.edit(job("job", { backoffLimit: 1, suspend: true })).step();
  bench.edit(job("job", { backoffLimit: 1 })).step();
  bench.finish("Failed", 0).step();
  expect(bench.result.status.reason).toBe("BackoffLimitExceeded");
});

test("tries are still told apart when their count wraps around in the UID", () => {
  const bench = started({ backoffLimit: 9999 });
  bench.state.job.tries = { 0: { pods: 4095, failures: 4095 } };
  bench.records = [];
  bench.step();
  bench.finish("Failed", 0).wait(600).step();
  bench.finish("Succeeded", 0).step();
  expect(bench.result.status).toMatchObject({ condition: "Complete", job: { failures: 4096 } });
});

test("a pod that failed under a release that retried in place gets no further try", () => {
  const bench = started({});
  const before = uids(bench);
  bench.state = {};
  bench.finish("Failed", 0).change([0], ({ pod }) => ({
    pod: { ...pod, metadata: { ...pod.metadata, annotations: { "podwright.io/backoff-limit": "6" } } },
  }));
  bench.step();
  expect([uids(bench), bench.result.status.condition]).toEqual([before, "Failed"]);
});

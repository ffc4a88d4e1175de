import { expect, test } from "bun:test";
import { idle } from "../../support/pods";
import { replicated } from "../../support/workloads";
import { Bench } from "./bench";

const PROBED = { readinessProbe: { exec: { command: ["ready"] } } };
const db = (version: string, spec = {}) =>
  replicated("StatefulSet", "db", { replicas: 3, ...spec }, { containers: [idle(version, PROBED)] });
/** `pods("112")` is db-0 and db-1 in version v1, and db-2 in v2. */
const pods = (versions: string) => [...versions].map((version, index) => `db-${index}:v${version}`).join(" ");
const PARTITION = { updateStrategy: { rollingUpdate: { partition: 1 } } };
const PARALLEL = { podManagementPolicy: "Parallel" };
const ON_DELETE = { updateStrategy: { type: "OnDelete" } };

// Each row has the pods that are down at the edit, and then for each step those that turn Ready and those wanted.
// biome-ignore format: one case a line
test.each([
  ["the example at reconcileStatefulSet", PARTITION, [], [[[], "112"], [[], "112"], [[2], "122"], [[1], "122"]]],
  ["that example with db-1 down", PARTITION, [1], [[[], "121"], [[], "121"], [[1], "122"], [[2], "122"]]],
  ["an update with two pods down", {}, [0, 2], [[[], "211"], [[0], "212"], [[2], "222"], [[1], "222"]]],
  ["an update under Parallel", PARALLEL, [], [[[], "112"], [[], "112"], [[2], "122"], [[1], "222"], [[0], "222"]]],
  ["an edit under OnDelete", ON_DELETE, [], [[[], "111"]]],
  ["an edit with a scale-down, which goes first", { replicas: 2 }, [], [[[], "11"], [[], "12"], [[1], "22"], [[0], "22"]]],
])("%s", (_, spec, down, steps) => {
  const bench = Bench.settled(db("v1")).unready(...down).edit(db("v2", spec));
  for (const [nowReady, wanted] of steps) expect(bench.ready(...nowReady).step()).toBe(pods(wanted));
  expect(bench.result.status.condition).toBe("Available");
});

// biome-ignore format: one case a line
test.each([
  ["OrderedReady", {}, [[[], "1"], [[], "1"], [[0], "11"], [[1], "111"]]],
  ["Parallel", PARALLEL, [[[], "111"]]],
])("%s creates its pods", (_, spec, steps) => {
  const bench = new Bench(db("v1", spec));
  for (const [nowReady, wanted] of steps) expect(bench.ready(...nowReady).step()).toBe(pods(wanted));
});

test.each([
  ["OrderedReady", {}, ["11", "1"]],
  ["Parallel", PARALLEL, ["1", "1"]],
])("%s scales down", (_, spec, steps) => {
  const bench = Bench.settled(db("v1", spec)).edit(db("v1", { ...spec, replicas: 1 }));
  expect(steps.map(() => bench.step())).toEqual(steps.map(pods));
});

test("a fixed manifest frees an update that is stuck on a broken pod", () => {
  const bench = Bench.settled(db("v1")).edit(db("v2"));
  bench.step();
  expect(bench.crash(2).wait(3600).step()).toBe(pods("112"));
  expect(bench.edit(db("v3")).step()).toBe(pods("113"));
});

test("an old pod that goes down is not replaced while a new one is still starting", () => {
  const bench = Bench.settled(db("v1")).edit(db("v2"));
  bench.step();
  expect([bench.unready(0).step(), bench.ready(2).step()]).toEqual([pods("112"), pods("212")]);
});

test("unobserved records cost no pod", () => {
  expect(Bench.settled(db("v1")).edit(db("v2")).step({ unobserved: true })).toBe(pods("111"));
});

test("OnDelete gives the new version to the pod that is restarted", () => {
  const bench = Bench.settled(db("v1")).edit(db("v2", ON_DELETE));
  bench.state.restarts = [bench.records[1].pod.metadata.uid];
  expect(bench.step()).toBe(pods("121"));
});

test("a pod that is added below the partition gets the version of the last complete update", () => {
  const spec = { ...PARALLEL, serviceName: "db", updateStrategy: { rollingUpdate: { partition: 2 } } };
  const bench = Bench.settled(db("v1", spec));
  const before = bench.records[1].pod;
  bench.edit(db("v2", { ...spec, replicas: 1 })).step();
  expect(bench.edit(db("v2", spec)).step()).toBe(pods("112"));
  expect(bench.records[1].pod).toEqual(before);
});

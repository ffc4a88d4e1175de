import { expect, test } from "bun:test";
import { whyNoTarget } from "../../../cli/debug/container";
import { formatTable } from "../../../cli/status/table";
import { usageTable } from "../../../cli/top/table";
import { usageBetween } from "../../../cli/top/usage";

const MI = 2 ** 20;
const plain = (_style, text) => text;
const running = (name) => ({ name, containerID: `docker://${name}`, state: { running: {} } });
const viewOf = (name, containers, ephemeralContainers = []) => ({
  pod: {
    metadata: { namespace: "default", name },
    spec: { containers, ephemeralContainers },
    status: {
      containerStatuses: containers.map(({ name }) => running(name)),
      ephemeralContainerStatuses: ephemeralContainers.map(({ name }) => running(name)),
    },
  },
});
const readings = (at, figures) =>
  new Map(
    Object.entries(figures).map(([name, [cpuMs, mebibytes]]) => [
      `docker://${name}`,
      { at, cpuNanoseconds: cpuMs * 1e6, memory: { workingSetBytes: mebibytes * MI } },
    ]),
  );

const resources = { requests: { cpu: "100m" }, limits: { cpu: "0.5", memory: "64Mi" } };
const usages = usageBetween(
  [
    viewOf("db", [{ name: "a", resources }], [{ name: "debugger" }]),
    viewOf("web", [{ name: "b", resources }, { name: "new" }]),
  ],
  readings(0, { a: [100, 1], b: [0, 1], debugger: [0, 1] }),
  readings(2000, { a: [600, 32], b: [20, 60], new: [5, 2], debugger: [0, 9] }),
);
const table = (columns, width) =>
  formatTable(usageTable(usages, { sortBy: "name", ...columns }), plain, width).map((line) => line.replace(/ +/g, " "));

test("a pod has its own containers' sum, and a limit only if each has one", () => {
  expect(table({ sortBy: "memory" })).toEqual([
    "NAME CPU CPU/R CPU/L %CPU/L MEMORY MEM/R MEM/L %MEM/L",
    "web 10m 100m - - 62Mi 64Mi - -",
    "db 250m 100m 500m 50% 32Mi 64Mi 64Mi 50%",
  ]);
});

test("containers are sorted across pods, and one that has just started has no rate", () => {
  expect(table({ containers: true, sortBy: "cpu" }).map((line) => line.split(" ", 3).join(" "))).toEqual([
    "POD NAME CPU",
    "db a 250m",
    "web b 10m",
    "db debugger 0m",
    "web new -",
  ]);
});

test("a narrow terminal loses only as many spare columns as it must", () => {
  expect(table({}, 80)).toEqual(table({}));
  expect(table({}, 62)[0]).toBe("NAME CPU CPU/R CPU/L MEMORY MEM/R MEM/L %MEM/L");
  expect(table({}, 38)[0]).toBe("NAME CPU CPU/L MEMORY MEM/L");
  expect(table({}, 10)[0]).toBe("NAME: db");
});

test.each([
  [undefined, 1, undefined],
  [2, 1, "keeps ending"],
  [2, 30, undefined],
  [600, 1, undefined],
])("after a run of %p s, debug says of a container that is %p s old: %p", (lastRun, age, reason) => {
  const time = (seconds) => new Date(seconds * 1000).toISOString();
  const lastState = lastRun && { terminated: { startedAt: time(0), finishedAt: time(lastRun) } };
  const status = { containerStatuses: [{ name: "a", state: { running: { startedAt: time(1000) } }, lastState }] };
  expect(whyNoTarget({ status }, "a", (1000 + age) * 1000)).toBe(reason);
});

test("a table that can spare no column becomes blocks", () => {
  const blocks = {
    header: ["NAME", "PATH"],
    rows: [{ cells: ["a", "/data/a"] }, { cells: ["b", "/data/b"] }],
    narrow: "blocks",
  };
  expect(formatTable(blocks, plain, 14)).toHaveLength(3);
  expect(formatTable(blocks, plain, 13)).toEqual(["NAME:   a", "PATH:   /data/a", "", "NAME:   b", "PATH:   /data/b"]);
});

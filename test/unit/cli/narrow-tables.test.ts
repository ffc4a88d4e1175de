import { expect, test } from "bun:test";
import { fitTo } from "../../../cli/status/fit";
import { eventTable, podTable } from "../../../cli/status/resource-tables";
import { formatTable, type Table } from "../../../cli/status/table";
import { usageTable } from "../../../cli/top/table";

const paint = (_style: string, text: string) => text;
const NAME = `${"checkout-frontend-".repeat(3)}12`;
const NAMESPACE = "shop-production-europe";
const options = { namespaces: true, wide: false, now: 0 };
const pod = { metadata: { namespace: NAMESPACE, name: NAME, uid: "u" }, spec: { containers: [{ name: "main" }] } };
const figures = { used: 100, request: 100, limit: 200 };
const usage = { name: "application-server", cpuMillis: figures, memoryBytes: figures };
const event = { namespace: NAMESPACE, podName: NAME, type: "Warning", reason: "FailedCreatePodSandBox", count: 2 };
const ports = Array.from({ length: 12 }, (_, index) => `${8000 + index}/TCP`);

const shown = (table: Table) => fitTo({ isTTY: true, columns: 80 }, formatTable(table, paint, 80).join("\n"));
const blocks = (cells: string[]): Table => ({
  header: ["NAME", "OTHER NAMESPACES"],
  rows: [{ key: "", version: "", cells }],
  narrow: "blocks",
});

test.each([
  ["pods", podTable([pod], options), [NAMESPACE, "0/1", "RESTARTS", "AGE"]],
  ["wide pods", podTable([pod], { ...options, wide: true }), [NAMESPACE, "STATUS", "IP"]],
  [
    "top",
    usageTable([{ ...usage, namespace: NAMESPACE, name: NAME, containers: [usage] }], {
      namespaces: true,
      containers: true,
      sortBy: "name",
    }),
    [usage.name, "%MEM/L", "50%"],
  ],
  [
    "events",
    eventTable([{ ...event, message: `${"word ".repeat(30)}end`, firstAt: 0, lastAt: 0 }], { ...options, pods: true }),
    [event.reason, "end"],
  ],
  ["a long list", blocks([NAME, ports.join(",")]), ports],
  ["a long word", blocks([NAME, "x".repeat(70)]), ["x".repeat(70)]],
])("%s fit 80 columns with no name cut, and a pipe gets one line a row", (_, table, needed) => {
  const text = shown(table);
  expect(text.split("\n").filter((line) => line.length > 80)).toEqual([]);
  for (const word of [NAME, ...needed]) expect(text).toContain(word);
  expect(formatTable(table, paint)).toHaveLength(2);
});

test("long names go on a line of their own, above columns that still line up", () => {
  expect(shown(podTable([pod], options)).split("\n")).toEqual([
    "NAMESPACE NAME",
    expect.stringMatching(/^ {2}READY {3}STATUS +RESTARTS {3}AGE$/),
    `${NAMESPACE} ${NAME}`,
    expect.stringMatching(/^ {2}0\/1 {5}\S/),
  ]);
});

import { expect, test } from "bun:test";
import { painterFor } from "../../../cli/output";
import { describeNode } from "../../../cli/status/describe-node";
import { idle, pod } from "../../support/pods";
import { startWorld } from "../../support/world";

test("the node's page sets capacity beside what is reserved and requested, and names the cluster", async () => {
  await using world = await startWorld({ reserved: { system: { cpuMillis: 500 }, kube: { memoryBytes: 2 ** 29 } } });
  const asking = (name: string, cpu: string) =>
    pod(name, { containers: [idle("main", { resources: { requests: { cpu, memory: "1Gi" } } })] });
  await world.sync([asking("fits", "1"), asking("refused", "9")]);
  const report = await world.agent.view.report();
  const page = (cluster?: typeof report.cluster) =>
    describeNode({ ...report, cluster }, 0, painterFor({})).map((line) => line.trim().replace(/ +/g, " "));

  expect(page()).toEqual(
    expect.arrayContaining(["CPU 4 500m - 3500m 1", "Memory 8Gi - 512Mi 7.5Gi 1Gi", "Pods 110 - - 110 1"]),
  );
  expect(page()).not.toContain("Cluster:");
  expect(page({ server: "https://api.example.com", error: "timed out" })).toEqual(
    expect.arrayContaining(["API server: https://api.example.com", "Connection: timed out"]),
  );
});

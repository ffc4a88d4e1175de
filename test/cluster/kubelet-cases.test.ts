import { afterAll, beforeAll } from "bun:test";
import { type JoinedNode, testCluster } from "../support/cluster";
import { CASES_PATIENCE_MS, clusterRunner, startCases, testCases } from "../support/kubelet-cases";

const cluster = await testCluster();
const { admin } = cluster;
const made: string[] = [];
let node: JoinedNode;

const runner = clusterRunner(cluster, () => node.name, made);

beforeAll(async () => {
  node = await cluster.joinNode();
  await startCases(runner);
}, CASES_PATIENCE_MS);

afterAll(async () => {
  await node?.dispose();
  await Promise.all(made.map((path) => admin.request({ method: "DELETE", path })));
}, CASES_PATIENCE_MS);

testCases(runner);

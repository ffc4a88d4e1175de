import { afterAll, beforeAll } from "bun:test";
import { parseAllDocuments } from "yaml";
import type { Pod } from "../../core/model/pod";
import { type JoinedNode, testCluster } from "../support/cluster";
import { CASES_PATIENCE_MS, type CaseRunner, startCases, testCases } from "../support/kubelet-cases";

const cluster = await testCluster();
const { admin } = cluster;
const NAMESPACE = "/api/v1/namespaces/default";
/** The paths of what would outlive the node. */
const made: string[] = [];
let node: JoinedNode;

const runner: CaseRunner = {
  async add(_, manifest) {
    for (const document of parseAllDocuments(manifest, { version: "1.1" })) {
      const body = document.toJS();
      const path = `${NAMESPACE}/${body.kind.toLowerCase()}s`;
      if (body.kind === "Pod") body.spec.nodeName = node.name;
      else made.push(`${path}/${body.metadata.name}`);
      await admin.request({ method: "POST", path, body });
    }
  },
  status: async (name) => (await admin.request<Pod>({ method: "GET", path: `${NAMESPACE}/pods/${name}` })).status,
  log: (pod, container) => cluster.kubectlOutput(["logs", pod, "-c", container]),
};

beforeAll(async () => {
  node = await cluster.joinNode();
  await startCases(runner);
}, CASES_PATIENCE_MS);

afterAll(async () => {
  await node?.dispose();
  await Promise.all(made.map((path) => admin.request({ method: "DELETE", path })));
}, CASES_PATIENCE_MS);

testCases(runner);

import { afterAll, beforeAll, expect, test } from "bun:test";
import { CLUSTER_CASES } from "../parity/cases";
import { CONTAINERD_CASES } from "../parity/containerd-cases";
import { PATIENCE_MS, prepareSubject, type Subject, Trial } from "../parity/trial";
import { type JoinedNode, testCluster } from "../support/cluster";
import { BUSYBOX, containerd, docker } from "../support/engine";

const cluster = await testCluster();
let node: JoinedNode & { agent: { log(): string } };
let subject: Subject;

beforeAll(async () => {
  node = await cluster.joinNode();
  await docker.getImage(BUSYBOX).tag({ repo: `localhost/${node.name}`, tag: "2" });
  subject = { cluster, node: node.name, folder: node.dir, otherImage: `localhost/${node.name}:2` };
  await prepareSubject(subject);
}, PATIENCE_MS);

afterAll(async () => {
  await node?.dispose();
  if (subject) await docker.getImage(subject.otherImage).remove({ force: true });
}, PATIENCE_MS);

const cases = Object.entries({ ...CLUSTER_CASES, ...(containerd && CONTAINERD_CASES) }).sort(
  ([, a], [, b]) => Number(a.alone ?? false) - Number(b.alone ?? false),
);
for (const [name, { run, expected, alone }] of cases) {
  const check = async () => expect(await run(new Trial(subject, name))).toEqual(expected);
  (alone ? test : test.concurrent)(name, check, 2 * PATIENCE_MS);
}

test("the API server has refused no status", () => expect(node.agent.log()).not.toContain("refuses the pod's status"));

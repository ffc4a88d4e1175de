import { afterAll, beforeAll, expect, test } from "bun:test";
import expected from "../fixtures/kubelet-cases/expected.json";
import { CASES, CASES_PATIENCE_MS, type CaseRunner, startCases, testCases } from "../support/kubelet-cases";
import { type ShownPod, testNode } from "../support/node";

const node = testNode();

const runner: CaseRunner = {
  add: (name, text) => node.write(`${name}.yaml`, text),
  async status(name) {
    const { items } = (await (await node.request("/pods")).json()) as { items: ShownPod[] };
    return items.find(({ metadata }) => metadata.name === name)?.status;
  },
  log: async (pod, container) => (await node.request(`/containerLogs/default/${pod}/${container}`)).text(),
};

beforeAll(async () => {
  await node.startAgent();
  await startCases(runner);
}, CASES_PATIENCE_MS);

afterAll(() => node.dispose(), CASES_PATIENCE_MS);

test("every case has a recorded outcome", () => {
  expect([...CASES.keys()].sort()).toEqual(Object.keys(expected).sort());
});

testCases(runner);

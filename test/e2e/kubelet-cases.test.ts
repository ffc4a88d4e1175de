// Pods that run to an end, and how kubelet 1.34.3 ended each of them.
import { afterAll, beforeAll, expect, test } from "bun:test";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { allContainerStatuses, type ContainerStatus, isFinished, type PodStatus } from "../../core/model/pod";
import expected from "../fixtures/kubelet-cases/expected.json";
import { rootTest } from "../support/engine";
import { eventually } from "../support/eventually";
import { type ShownPod, testNode } from "../support/node";

const CASES = join(import.meta.dir, "../fixtures/kubelet-cases");
/** They look for a tmpfs, or for files that belong to another group. */
const NEED_ROOT = ["empty-dirs", "fsgroup-volumes", "secret-volume-fsgroup", "volume-modes"];
const PATIENCE_MS = 120_000;

const files = readdirSync(CASES).filter((file) => file.endsWith(".yaml"));
const node = testNode();
const add = (file: string) => node.write(file, readFileSync(join(CASES, file), "utf8"));

beforeAll(async () => {
  // Its deadline runs from the start, so it must not queue behind the others on a busy machine.
  add("active-deadline.yaml");
  await node.startAgent();
  await statusOnce("active-deadline", ({ phase }) => phase !== "Pending");
  for (const file of files) add(file);
}, PATIENCE_MS);

afterAll(() => node.dispose(), PATIENCE_MS);

async function statusOnce(name: string, condition: (status: PodStatus) => boolean) {
  let status: PodStatus | undefined;
  return eventually(
    async () => {
      const { items } = (await (await node.request("/pods")).json()) as { items: ShownPod[] };
      status = items.find(({ metadata }) => metadata.name === name)?.status;
      return status && condition(status) && status;
    },
    { what: `${name} to get on`, timeoutMs: PATIENCE_MS - 10_000, context: () => JSON.stringify(status, null, 2) },
  );
}

/** A pod past its deadline can show as Failed while a container is still stopping. */
function hasEnded(status: PodStatus) {
  return isFinished(status) && allContainerStatuses(status).every(({ state }) => !state?.running);
}

/** The parts that depend on neither the node nor the runtime. */
async function outcomeOf(pod: string, { name, state, restartCount }: ContainerStatus) {
  if (!state?.terminated) return "never ran";
  const { exitCode, reason, message = null } = state.terminated;
  if (reason === "StartError") return { reason, restartCount };
  const logs = await node.request(`/containerLogs/default/${pod}/${name}`);
  return { exitCode, reason, restartCount, message, log: await logs.text() };
}

test("every case has a recorded outcome", () => {
  expect(files.toSorted()).toEqual(
    Object.keys(expected)
      .map((name) => `${name}.yaml`)
      .sort(),
  );
});

for (const [name, outcome] of Object.entries<unknown>(expected)) {
  const check = async () => {
    const status = await statusOnce(name, hasEnded);
    const containers = await Promise.all(
      allContainerStatuses(status).map(async (container) => [container.name, await outcomeOf(name, container)]),
    );
    const { phase, reason = null, qosClass } = status;
    expect<unknown>({ phase, reason, qosClass, containers: Object.fromEntries(containers) }).toEqual(outcome);
  };
  (NEED_ROOT.includes(name) ? rootTest : test)(`${name} ends as on the kubelet`, check, PATIENCE_MS);
}

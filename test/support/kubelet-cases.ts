// Pods that run to an end, and how kubelet 1.34.3 ended each of them.
import { expect, test } from "bun:test";
import { readdirSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { parseAllDocuments } from "yaml";
import { allContainerStatuses, type ContainerStatus, isFinished, type Pod, type PodStatus } from "../../core/model/pod";
import expected from "../fixtures/kubelet-cases/expected.json";
import type { TestCluster } from "./cluster";
import { eventually } from "./eventually";
import { rootTest } from "./needs";

const FOLDER = join(import.meta.dir, "../fixtures/kubelet-cases");
/** They look for a tmpfs, or for files that belong to another group. */
const NEED_ROOT = ["empty-dirs", "fsgroup-volumes", "secret-volume-fsgroup", "volume-modes"];
/** Its deadline runs from the start, so it must not queue behind the others on a busy machine. */
const FIRST = "active-deadline";

export const CASES_PATIENCE_MS = 120_000;

/** Each manifest by the name of its pod. */
export const CASES = new Map(
  readdirSync(FOLDER)
    .filter((file) => file.endsWith(".yaml"))
    .map((file) => [basename(file, ".yaml"), readFileSync(join(FOLDER, file), "utf8")]),
);

/** One way of getting pods to a node, and of reading them back. */
export interface CaseRunner {
  add(name: string, manifest: string): unknown;
  status(name: string): Promise<PodStatus | undefined>;
  log(pod: string, container: string): Promise<string>;
}

/** `made` gets the paths of the objects that would outlive the node. */
export function clusterRunner(cluster: TestCluster, nodeName: () => string, made: string[] = []): CaseRunner {
  const { admin } = cluster;
  const namespace = "/api/v1/namespaces/default";
  return {
    async add(_, manifest) {
      for (const document of parseAllDocuments(manifest, { version: "1.1" })) {
        const body = document.toJS();
        const path = `${namespace}/${body.kind.toLowerCase()}s`;
        if (body.kind === "Pod") body.spec.nodeName = nodeName();
        else made.push(`${path}/${body.metadata.name}`);
        await admin.request({ method: "POST", path, body });
      }
    },
    status: async (name) => (await admin.request<Pod>({ method: "GET", path: `${namespace}/pods/${name}` })).status,
    log: (pod, container) => cluster.kubectlOutput(["logs", pod, "-c", container]),
  };
}

export async function startCases(runner: CaseRunner) {
  await runner.add(FIRST, CASES.get(FIRST) ?? "");
  await statusOnce(runner, FIRST, ({ phase }) => phase !== "Pending");
  for (const [name, manifest] of CASES) if (name !== FIRST) await runner.add(name, manifest);
}

/** Declares a test for each case. */
export function testCases(runner: CaseRunner) {
  for (const [name, outcome] of Object.entries<unknown>(expected)) {
    const check = async () => expect<unknown>(await endingOf(runner, name)).toEqual(outcome);
    (NEED_ROOT.includes(name) ? rootTest : test)(`${name} ends as on the kubelet`, check, CASES_PATIENCE_MS);
  }
}

/** Waits for a case's pod to end, and describes that as `expected.json` does. */
export async function endingOf(runner: CaseRunner, name: string) {
  const status = await statusOnce(runner, name, hasEnded);
  const containers = await Promise.all(
    allContainerStatuses(status).map(async (one) => [one.name, await outcomeOf(runner, name, one)]),
  );
  const { phase, reason = null, qosClass } = status;
  return { phase, reason, qosClass, containers: Object.fromEntries(containers) };
}

function statusOnce(runner: CaseRunner, name: string, condition: (status: PodStatus) => boolean) {
  let status: PodStatus | undefined;
  return eventually(
    async () => {
      status = await runner.status(name);
      return status && condition(status) && status;
    },
    {
      what: `${name} to get on`,
      timeoutMs: CASES_PATIENCE_MS - 10_000,
      context: () => JSON.stringify(status, null, 2),
    },
  );
}

/** A pod past its deadline can show as Failed while a container is still stopping. */
function hasEnded(status: PodStatus) {
  return isFinished(status) && allContainerStatuses(status).every(({ state }) => !state?.running);
}

/** The parts that depend on neither the node nor the runtime. */
async function outcomeOf(runner: CaseRunner, pod: string, { name, state, restartCount }: ContainerStatus) {
  if (!state?.terminated) return "never ran";
  const { exitCode, reason, message = null } = state.terminated;
  if (reason === "StartError") return { reason, restartCount };
  return { exitCode, reason, restartCount, message, log: await runner.log(pod, name) };
}

// `npm run parity [-- NAME...]`: runs the cluster cases on podwright and on the real kubelet, and shows what differs.

import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { whenAborted } from "../../cli/interruption";
import { print, say } from "../../cli/output";
import { Failure, messageOf } from "../../core/lib/errors";
import { Semaphore } from "../../core/lib/semaphore";
import type { Pod } from "../../core/model/pod";
import { build } from "../../scripts/build";
import { clusterPath } from "../../scripts/lab/cluster-programs";
import { OTHER_IMAGE, writeImages } from "../../scripts/lab/image-archives";
import { canIsolate, enterIsolation, isolatedCgroup, runIsolated } from "../../scripts/lab/isolation";
import { chosenEngineKind } from "../../scripts/lab/newer-engine";
import { runTool } from "../../scripts/tool";
import { startContender } from "../bench/contenders/start";
import { installPeers } from "../bench/install";
import { type Equipment, Lab } from "../bench/lab";
import type { ContenderName } from "../bench/options";
import endings from "../fixtures/kubelet-cases/expected.json";
import type { TestCluster } from "../support/cluster";
import { CASES, clusterRunner, endingOf } from "../support/kubelet-cases";
import { CLUSTER_CASES } from "./cases";
import { CONTAINERD_CASES } from "./containerd-cases";
import { detailDifferences, type Observation } from "./differences";
import { SLOW_CASES } from "./slow-cases";
import { type Case, prepareSubject, Trial } from "./trial";

const ON_CRI = chosenEngineKind() === "cri";
const AGENTS: ContenderName[] = [ON_CRI ? "podwright-cri-joined" : "podwright-joined", "kubelet-joined"];
const MAX_PODS = 110;
const CASES_AT_ONCE = 10;
const INTERRUPTED = 130;

const ENDING_CASES = Object.entries(endings).map(([name, expected]): [string, Case] => {
  const run = async ({ subject: { cluster, node } }: Trial) => {
    const runner = clusterRunner(cluster, () => node);
    await runner.add(name, CASES.get(name));
    return endingOf(runner, name);
  };
  return [name, { run, expected }];
});

async function main(): Promise<number> {
  const filters = process.argv.slice(2);
  const all = [
    ...ENDING_CASES,
    ...Object.entries({ ...SLOW_CASES, ...CLUSTER_CASES, ...(ON_CRI && CONTAINERD_CASES) }),
  ];
  const cases = all.filter(([name]) => filters.length === 0 || filters.some((part) => name.includes(part)));
  if (cases.length === 0)
    throw new Failure("usage", `no case has such a name. They are: ${all.map(([name]) => name).join(", ")}`);
  if (isolatedCgroup()) {
    const interrupted = await enterIsolation();
    return Promise.race([compare(cases), whenAborted(interrupted).then(() => INTERRUPTED)]);
  }
  if (!(await canIsolate())) throw new Failure("failed", "the comparison needs root on Linux, to make namespaces");
  await installPeers(AGENTS);
  // Nothing inside can reach a proxy.
  for (const name of Object.keys(process.env)) if (/^\w+_proxy$/i.test(name)) delete process.env[name];
  return runIsolated();
}

/** Exits with 1 if either agent does not do what a case expects of it. */
async function compare(cases: [string, Case][]): Promise<number> {
  process.env.PATH = clusterPath() ?? process.env.PATH;
  const given = process.env.PODWRIGHT_BINARY;
  const binary = given ? resolve(given) : join(tmpdir(), "podwright");
  if (!given) await build(binary);
  const equipment = { binary, images: await writeImages(join(tmpdir(), "images")) };
  const ours = await observe(equipment, AGENTS[0], cases);
  const theirs = await observe(equipment, AGENTS[1], cases);

  const verdicts = { same: 0, known: 0, UNEXPECTED: 0 };
  for (const [name, { expected, kubelet = expected }] of cases) {
    const results = [ours.get(name).result, theirs.get(name).result];
    const foreseen = Bun.deepEquals(results, [expected, kubelet]);
    const verdict = foreseen ? (kubelet === expected ? "same" : "known") : "UNEXPECTED";
    verdicts[verdict]++;
    print(`${verdict.padEnd(11)}${name}`);
    if (verdict === "same") continue;
    print(`  podwright  ${JSON.stringify(results[0])}\n  kubelet    ${JSON.stringify(results[1])}`);
    if (!foreseen) print(`  expected   ${JSON.stringify(expected)}`);
  }
  print(
    `\nIn the pods' last statuses and their events:\n${detailDifferences(ours, theirs).join("\n") || "no difference"}`,
  );
  print(
    `\n${cases.length} cases: ${verdicts.same} the same, ${verdicts.known} known to differ, ${verdicts.UNEXPECTED} unexpected`,
  );
  return verdicts.UNEXPECTED === 0 ? 0 : 1;
}

/** Each agent has the machine, and a control plane, to itself. */
async function observe(equipment: Equipment, agent: ContenderName, cases: [string, Case][]) {
  say(`Running ${cases.length} cases on ${agent}`);
  await using lab = new Lab(equipment, MAX_PODS);
  await startContender(lab, agent);
  const subject = { cluster: await lab.cluster(), node: agent, folder: lab.folder(), otherImage: OTHER_IMAGE };
  await prepareSubject(subject);
  const turns = new Semaphore(CASES_AT_ONCE);
  const results = new Map<string, unknown>();
  const attempt = async ([name, { run }]: [string, Case]) =>
    results.set(name, await run(new Trial(subject, name)).catch((error) => `failed: ${messageOf(error)}`));
  await Promise.all(cases.filter(([, { alone }]) => !alone).map((one) => turns.take(() => attempt(one))));
  for (const one of cases.filter(([, { alone }]) => alone)) await attempt(one);
  const detailsOf = await readDetails(subject.cluster);
  return new Map<string, Observation>(
    [...results].map(([name, result]) => [name, { result, details: detailsOf(name) }]),
  );
}

async function readDetails({ admin }: TestCluster) {
  const list = async <T>(kind: string) =>
    (await admin.request<{ items: T[] }>({ method: "GET", path: `/api/v1/${kind}` })).items;
  const pods = await list<Pod>("pods");
  const events = await list<{ reason: string; type: string; involvedObject: { uid: string } }>("events");
  return (name: string) => {
    const pod = pods.find(({ metadata }) => metadata.name === name);
    const own = events.filter(({ involvedObject }) => involvedObject.uid === pod?.metadata.uid);
    return pod && { ...pod.status, events: Object.fromEntries(own.map(({ reason, type }) => [reason, type])) };
  };
}

await runTool(main);

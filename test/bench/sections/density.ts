import { SECOND } from "../../../core/lib/clock";
import { messageOf } from "../../../core/lib/errors";
import { timeCommand, until } from "../calls";
import type { Contender } from "../contenders/contender";
import { startContender } from "../contenders/start";
import { type Equipment, Lab } from "../lab";
import type { Measure } from "../measures";
import { type ContenderName, isAgent, isJoined, isOnCri, isPodwright, type Options } from "../options";
import { cpuOver, proportionalMemory, residentMemory, runtimePids } from "../processes";
import type { Recorder, Results } from "../results";
import { benchPod, HTTP_PROBE, podName, runningApps } from "../workload";
import { Deployment, patienceFor, settle, warmUp } from "./pods";
import { measureScrapes } from "./scrapes";

/** The processes stamp their own start, so looking seldom costs no precision. */
const POLL_MS = 500;
const AGENT_ROWS: Measure[] = ["loadedCpu", "stackCpu", "loadedRss", "loadedAnonymous", "loadedFileBacked"];

/** A measurement that is made while the pods run. */
export interface LoadedStep {
  rows: Measure[];
  run(contender: Contender, record: Recorder, podNames: string[]): Promise<void>;
}

/** Many probed pods at once, on a contender that has the machine and fresh daemons to itself. */
export async function measureDensity(
  equipment: Equipment,
  name: ContenderName,
  { pods, windowMs, rounds }: Options,
  results: Results,
  further: LoadedStep[] = [],
): Promise<void> {
  const resources: LoadedStep = {
    rows: ["stackMemory", ...(isAgent(name) ? AGENT_ROWS : [])],
    run: (contender, record) => measureResources(contender, windowMs, record),
  };
  const status: LoadedStep = {
    rows: ["status", "dockerPs"],
    run: (contender, record) => timeStatus(contender, rounds, record),
  };
  const scrapes: LoadedStep = {
    rows: ["scrapeCpu", "discoveredCpu", "cadvisorCpu"],
    run: (contender, record) => measureScrapes(contender, { pods, rounds }, record),
  };
  const pending = [
    resources,
    ...(isPodwright(name) && !isJoined(name) && !isOnCri(name) ? [status, scrapes] : []),
    ...further,
  ];
  let failure: unknown;

  await results.measure(name, ["allRunning", "allDeleted"], (record) =>
    load(record).catch((error) => {
      failure = error;
      throw error;
    }),
  );
  for (const { rows } of pending) results.fail(name, rows, messageOf(failure));

  async function load(record: Recorder): Promise<void> {
    await using lab = new Lab(equipment, pods);
    const contender = await startContender(lab, name);
    await warmUp(contender);
    const names = Array.from({ length: pods }, podName);
    const deployment = new Deployment(
      contender,
      names.map((pod) => benchPod(pod, { readinessProbe: HTTP_PROBE })),
    );
    const patience = { timeoutMs: patienceFor(pods), pollMs: POLL_MS };
    const allStarted = (): number[] | false => {
      const apps = runningApps();
      const stamps = names.flatMap((pod) => apps.get(pod)?.startedAt ?? []);
      return stamps.length === pods && stamps;
    };

    const submittedAt = Date.now();
    const [stamps] = await Promise.all([until(`${pods} pods to run`, allStarted, patience), deployment.submit()]);
    record("allRunning", (Math.max(...stamps) - submittedAt) / SECOND);
    const allReady = async (): Promise<boolean> => (await contender.census()).ready === pods;
    await until(`${pods} pods to be reported Ready`, allReady, patience);

    await settle(windowMs);
    for (const { rows, run } of pending.splice(0)) {
      await results.measure(name, rows, (recordStep) => run(contender, recordStep, names));
    }
    record("allDeleted", (await deployment.delete()) / SECOND);
  }
}

async function measureResources({ agentPid }: Contender, windowMs: number, record: Recorder): Promise<void> {
  if (agentPid === undefined) return record("stackMemory", proportionalMemory(runtimePids()));
  const cpu = await cpuOver(windowMs, agentPid, runtimePids());
  record("loadedCpu", cpu.agent);
  record("stackCpu", cpu.agent + cpu.runtime);
  const { rss, anonymous, fileBacked } = residentMemory(agentPid);
  record("loadedRss", rss);
  record("loadedAnonymous", anonymous);
  record("loadedFileBacked", fileBacked);
  record("stackMemory", proportionalMemory([agentPid, ...runtimePids()]));
}

/** Whole processes, in turns, after one unmeasured run of each. */
async function timeStatus({ podwright }: Contender, rounds: number, record: Recorder): Promise<void> {
  if (!podwright) return;
  for (let round = 0; round <= rounds; round++) {
    const [status, ps] = [await timeCommand(podwright.cli("status")), await timeCommand(podwright.docker("ps"))];
    if (round === 0) continue;
    record("status", status.ms);
    record("dockerPs", ps.ms);
  }
}

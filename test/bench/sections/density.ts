import { SECOND } from "../../../core/lib/clock";
import { timeCommand, until } from "../calls";
import type { Contender } from "../contenders/contender";
import { startContender } from "../contenders/start";
import { type Equipment, Lab } from "../lab";
import type { Measure } from "../measures";
import { type ContenderName, isAgent, isJoined, isPodwright, type Options } from "../options";
import { cpuOver, proportionalMemory, residentMemory, runtimePids } from "../processes";
import type { Recorder, Results } from "../results";
import { benchPod, HTTP_PROBE, podName, runningApps } from "../workload";
import { Deployment, patienceFor, settle, warmUp } from "./pods";

/** The processes stamp their own start, so looking seldom costs no precision. */
const POLL_MS = 500;
const AGENT_ROWS: Measure[] = ["loadedCpu", "stackCpu", "loadedRss", "loadedAnonymous", "loadedFileBacked"];

/** Many probed pods at once, on a contender that has the machine and fresh daemons to itself. */
export async function measureDensity(
  equipment: Equipment,
  name: ContenderName,
  { pods, windowMs, rounds }: Options,
  results: Results,
  whileLoaded?: (contender: Contender, podNames: string[]) => Promise<void>,
): Promise<void> {
  const timesStatus = isPodwright(name) && !isJoined(name);
  const rows: Measure[] = ["allRunning", "allDeleted", "stackMemory"];
  if (isAgent(name)) rows.push(...AGENT_ROWS);
  if (timesStatus) rows.push("status", "dockerPs");

  await results.measure(name, rows, async (record) => {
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
    await measureResources(contender, windowMs, record);
    if (timesStatus) await results.measure(name, [], () => timeStatus(contender, rounds, record));
    await whileLoaded?.(contender, names);
    record("allDeleted", (await deployment.delete()) / SECOND);
  });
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

import { join } from "node:path";
import { SECOND } from "../../../core/lib/clock";
import { run } from "../../../scripts/tool";
import { call, until } from "../calls";
import type { Contender } from "../contenders/contender";
import type { Equipment } from "../lab";
import type { Measure } from "../measures";
import { metricTotal, SYNC_COUNT, SYNC_SECONDS } from "../metrics";
import type { ContenderName, Options } from "../options";
import type { Recorder, Results } from "../results";
import { runningApps } from "../workload";
import { type LoadedStep, measureDensity } from "./density";

const FAKE_ROWS: Measure[] = ["startCpuPerPod", "restart", "sync", "snapshotPerPod", "cpuPerPod", "heapPerPod", "rss"];

export const fakeColumn = (pods: number): string => `${pods} pods`;

/** Each size has a process of its own, so that one's heap and compiled code are not the other's. */
export function measureFakeNode(pods: number, { windowMs }: Options, results: Results): Promise<void> {
  return results.measure(fakeColumn(pods), FAKE_ROWS, async (record) => {
    const output = await run(process.execPath, join(import.meta.dir, "fake-node.ts"), String(pods), String(windowMs));
    for (const [measure, value] of JSON.parse(output) as [Measure, number][]) record(measure, value);
  });
}

/** The density section with more pods, and what one exit costs among them. */
export function measureRealNode(
  equipment: Equipment,
  name: ContenderName,
  options: Options,
  results: Results,
): Promise<void> {
  const restarts: LoadedStep = {
    rows: ["restart", "sync"],
    async run(contender, record, podNames) {
      for (const pod of podNames.slice(0, options.rounds)) await restart(contender, pod, record);
    },
  };
  return measureDensity(equipment, name, options, results, [restarts]);
}

async function restart({ podwright }: Contender, pod: string, record: Recorder): Promise<void> {
  if (!podwright) return;
  const metrics = async (): Promise<string> => (await call(podwright.socket, "GET", "/metrics")) ?? "";
  const [app, before] = [await until("the process", () => runningApps().get(pod)), await metrics()];
  const killedAt = Date.now();
  process.kill(app.pid, "SIGKILL");
  const replacement = (): number | false => {
    const startedAt = runningApps().get(pod)?.startedAt ?? 0;
    return startedAt > killedAt && startedAt;
  };
  record("restart", (await until("the replacement", replacement, { pollMs: SECOND })) - killedAt);
  const after = await metrics();
  const growth = (metric: string): number => metricTotal(after, metric) - metricTotal(before, metric);
  record("sync", (growth(SYNC_SECONDS) * SECOND) / growth(SYNC_COUNT));
}

import { call } from "../calls";
import type { Contender } from "../contenders/contender";
import type { Measure } from "../measures";
import { metricTotal } from "../metrics";
import type { Options } from "../options";
import { CpuMeter } from "../processes";
import type { Recorder } from "../results";

/** A round has several scrapes, so that its figure includes their share of garbage collection. */
const SCRAPES_A_ROUND = 10;
const SCRAPED: [Measure, paths: string[]][] = [
  ["scrapeCpu", ["/metrics"]],
  ["discoveredCpu", ["/metrics/state", "/metrics/agent"]],
  ["cadvisorCpu", ["/metrics/cadvisor"]],
];

/** Counts all of the agent's CPU time during the scrapes, that of its probes included. The first scrape loads code. */
export async function measureScrapes(
  { podwright, agentPid }: Contender,
  { pods, rounds }: Pick<Options, "pods" | "rounds">,
  record: Recorder,
): Promise<void> {
  if (!podwright || agentPid === undefined) return;
  const listed = metricTotal((await call(podwright.socket, "GET", "/metrics")) ?? "", "kube_pod_info");
  if (listed !== pods) throw new Error(`/metrics lists ${listed} of ${pods} pods`);
  for (const [row, paths] of SCRAPED) {
    for (let round = 0; round < rounds; round++) {
      const meter = new CpuMeter(agentPid);
      for (let scrape = 0; scrape < SCRAPES_A_ROUND; scrape++)
        for (const path of paths) await call(podwright.socket, "GET", path);
      record(row, meter.usedMs() / SCRAPES_A_ROUND);
    }
  }
}

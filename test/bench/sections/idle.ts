import type { Field } from "../contenders/start";
import { isAgent, type Options } from "../options";
import { cpuOver, residentMemory } from "../processes";
import type { Results } from "../results";
import { settle } from "./pods";

/** Agents that have never had a pod, all in the same window. */
export async function measureIdle(field: Field, { windowMs }: Options, results: Results): Promise<void> {
  const agents = [...field].filter(([name]) => isAgent(name));
  if (agents.length > 0) await settle(windowMs);
  await Promise.all(
    agents.map(([name, started]) =>
      results.measure(name, ["idleCpu", "idleRss", "idleAnonymous", "idleFileBacked"], async (record) => {
        const { agentPid } = await started;
        if (agentPid === undefined) return;
        record("idleCpu", (await cpuOver(windowMs, agentPid)).agent);
        const { rss, anonymous, fileBacked } = residentMemory(agentPid);
        record("idleRss", rss);
        record("idleAnonymous", anonymous);
        record("idleFileBacked", fileBacked);
      }),
    ),
  );
}

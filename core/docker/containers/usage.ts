import { memoryUsage } from "../../host/cgroups";
import type { ContainerUsage } from "../../model/runtime";
import { type EngineClient, READ_TIMEOUT_MS } from "../api/client";
import { unlessGone } from "../api/errors";
import { timeOf } from "./inspection";

interface Stats {
  read?: string;
  cpu_stats?: {
    cpu_usage?: { total_usage?: number };
    throttling_data?: { periods: number; throttled_periods: number; throttled_time: number };
  };
  memory_stats?: { usage?: number; stats?: Record<string, number | undefined> };
  pids_stats?: { current?: number };
  networks?: Record<string, Record<`${"rx" | "tx"}_${"bytes" | "packets" | "errors" | "dropped"}`, number>>;
}

export async function readUsage(
  engine: EngineClient,
  id: string,
  isSandbox: boolean,
): Promise<ContainerUsage | undefined> {
  // Without `one-shot` the engine waits a second for a second sample.
  const query = { stream: false, "one-shot": true } as const;
  const call = { what: "reading a container's usage", timeoutMs: READ_TIMEOUT_MS };
  const stats = await engine
    .withDockerode(call, (docker, abortSignal) => docker.getContainer(id).stats({ ...query, ...{ abortSignal } }))
    .catch(unlessGone);
  return stats && usageOf(stats as unknown as Stats, isSandbox);
}

export function usageOf(stats: Stats, isSandbox: boolean): ContainerUsage | undefined {
  const at = timeOf(stats.read);
  // A container that has stopped gives an empty sample.
  if (at === undefined) return undefined;
  const network = Object.entries(stats.networks ?? {}).map(([name, counters]) => ({
    name,
    rxBytes: counters.rx_bytes,
    rxPackets: counters.rx_packets,
    rxErrors: counters.rx_errors,
    rxDropped: counters.rx_dropped,
    txBytes: counters.tx_bytes,
    txPackets: counters.tx_packets,
    txErrors: counters.tx_errors,
    txDropped: counters.tx_dropped,
  }));
  const [throttled, memory = {}] = [stats.cpu_stats?.throttling_data, stats.memory_stats?.stats];
  return {
    at,
    cpuNanoseconds: stats.cpu_stats?.cpu_usage?.total_usage ?? 0,
    memory: memoryUsage(stats.memory_stats?.usage ?? 0, memory),
    cacheBytes: memory.total_cache ?? memory.file,
    throttling: throttled?.periods
      ? {
          periods: throttled.periods,
          throttledPeriods: throttled.throttled_periods,
          nanoseconds: throttled.throttled_time,
        }
      : undefined,
    processes: stats.pids_stats?.current ?? 0,
    network: isSandbox && network.length > 0 ? network : undefined,
  };
}

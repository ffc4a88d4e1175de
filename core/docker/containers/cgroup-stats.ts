import { readFileSync } from "node:fs";
import type { Stats } from "./usage";

type ReadFile = (path: string) => string;

const CGROUPS = "/sys/fs/cgroup";
const readText: ReadFile = (path) => readFileSync(path, "latin1");

/**
 * A container's counters, straight from this machine's cgroups. The engine gives none for a container whose network it
 * did not make. Undefined when they cannot be read, or `pid` is not in the container.
 */
export function cgroupStats(id: string, pid: number, now: number, readFile = readText): Stats | undefined {
  try {
    const folders = foldersOf(readFile(`/proc/${pid}/cgroup`), id);
    const version1 = folders.has("memory");
    const read = (controller: string, name: string): string => {
      const folder = folders.get(version1 ? controller : "");
      if (folder === undefined) throw new Error(`no ${controller} cgroup`);
      return readFile(`${folder}/${controller}.${name}`);
    };
    const cpuNanoseconds = version1
      ? Number(read("cpuacct", "usage"))
      : (table(read("cpu", "stat")).usage_usec ?? 0) * 1000;
    return {
      read: new Date(now).toISOString(),
      cpu_stats: { cpu_usage: { total_usage: cpuNanoseconds } },
      memory_stats: {
        usage: Number(read("memory", version1 ? "usage_in_bytes" : "current")),
        stats: table(read("memory", "stat")),
      },
      pids_stats: { current: Number(read("pids", "current")) },
    };
  } catch {
    return undefined;
  }
}

/** By controller; version 2 has one folder, under the empty name. A process may be in a cgroup below its container's. */
function foldersOf(membership: string, id: string): Map<string, string> {
  const lines = membership.matchAll(new RegExp(`^\\d+:([^:]*):(.*?${id}[^/\\n]*)`, "gm"));
  return new Map(
    [...lines].flatMap(([, controllers = "", path = ""]) =>
      controllers.split(",").map((name) => [name, `${CGROUPS}${name && `/${name}`}${path}`] as const),
    ),
  );
}

function table(text: string): Record<string, number> {
  return Object.fromEntries([...text.matchAll(/^(\w+) (\d+)$/gm)].map(([, key, value]) => [key, Number(value)]));
}

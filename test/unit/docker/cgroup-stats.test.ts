import { expect, test } from "bun:test";
import { cgroupStats } from "../../../core/docker/containers/cgroup-stats";
import { usageOf } from "../../../core/docker/containers/usage";

const ID = "ab".repeat(32);
const EXPECTED = {
  at: 5000,
  cpuNanoseconds: 7000,
  memory: { usageBytes: 900, workingSetBytes: 800, rssBytes: 600, pageFaults: 4, majorPageFaults: 1 },
  processes: 3,
};

function usageFrom(files: Record<string, string>) {
  const stats = cgroupStats(ID, 9, 5000, (path) => {
    if (files[path] === undefined) throw new Error(`no ${path}`);
    return files[path];
  });
  return stats && usageOf(stats, false);
}

test("reads cgroup v2, from the container's own cgroup when its process has moved below", () => {
  const path = `/system.slice/docker-${ID}.scope`;
  const folder = `/sys/fs/cgroup${path}`;
  const usage = usageFrom({
    "/proc/9/cgroup": `0::${path}/init.scope\n`,
    [`${folder}/cpu.stat`]: "usage_usec 7\nuser_usec 5\n",
    [`${folder}/memory.current`]: "900\n",
    [`${folder}/memory.stat`]: "anon 600\ninactive_file 100\npgfault 4\npgmajfault 1\n",
    [`${folder}/pids.current`]: "3\n",
  });
  expect(usage).toEqual(EXPECTED);
});

test("reads cgroup v1", () => {
  const path = `/docker/${ID}`;
  const usage = usageFrom({
    "/proc/9/cgroup": `3:pids:${path}\n2:memory:${path}\n1:cpu,cpuacct:${path}\n0::${path}\n`,
    [`/sys/fs/cgroup/cpuacct${path}/cpuacct.usage`]: "7000\n",
    [`/sys/fs/cgroup/memory${path}/memory.usage_in_bytes`]: "900\n",
    [`/sys/fs/cgroup/memory${path}/memory.stat`]:
      "total_rss 600\ntotal_inactive_file 100\ntotal_pgfault 4\ntotal_pgmajfault 1\n",
    [`/sys/fs/cgroup/pids${path}/pids.current`]: "3\n",
  });
  expect(usage).toEqual(EXPECTED);
});

test("gives nothing for a process that is gone or is another's", () => {
  expect(usageFrom({})).toBeUndefined();
  expect(usageFrom({ "/proc/9/cgroup": "0::/user.slice\n" })).toBeUndefined();
});

import { expect, test } from "bun:test";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { containerCgroupUsage, findCgroups } from "../../../core/host/cgroups";

const ID = "ab".repeat(32);
const EXPECTED = {
  at: 5000,
  cpuNanoseconds: 7000,
  memory: { usageBytes: 900, workingSetBytes: 800, rssBytes: 600, pageFaults: 4, majorPageFaults: 1 },
  processes: 3,
  throttling: { periods: 9, throttledPeriods: 2, nanoseconds: 3000 },
  cacheBytes: 200,
  swapBytes: 50,
  oomKills: 1,
  io: [{ device: "8:0", reads: 1, writes: 2, readBytes: 512, writtenBytes: 4096 }],
};

/** On a machine that has these files, and mounts cgroup v1 if any of them is v1's. */
function usageFrom(files: Record<string, string>) {
  const root = mkdtempSync(join(tmpdir(), "cgroups-"));
  const mountinfo = Object.keys(files).some((path) => path.endsWith("cpuacct.usage"))
    ? ["cpuacct", "cpu", "memory", "pids", "blkio"].map(
        (name) => `1 1 0:1 / ${root}/sys/fs/cgroup/${name} rw - cgroup cgroup rw,${name}`,
      )
    : [`1 1 0:1 / ${root}/sys/fs/cgroup rw - cgroup2 cgroup2 rw`];
  try {
    for (const [path, text] of Object.entries({ ...files, "/proc/self/mountinfo": mountinfo.join("\n") })) {
      mkdirSync(dirname(join(root, path)), { recursive: true });
      writeFileSync(join(root, path), text);
    }
    const cgroups = findCgroups(join(root, "proc"));
    if (!cgroups) throw new Error("found no cgroups");
    return containerCgroupUsage(cgroups, join(root, "proc"), { id: ID, pid: 9 }, 5000);
  } finally {
    rmSync(root, { recursive: true });
  }
}

test("reads cgroup v2, from the container's own cgroup when its process has moved below", () => {
  const path = `/system.slice/docker-${ID}.scope`;
  const folder = `/sys/fs/cgroup${path}`;
  const usage = usageFrom({
    "/proc/9/cgroup": `0::${path}/init.scope\n`,
    [`${folder}/cpu.stat`]: "usage_usec 7\nuser_usec 5\nnr_periods 9\nnr_throttled 2\nthrottled_usec 3\n",
    [`${folder}/memory.swap.current`]: "50\n",
    [`${folder}/memory.events`]: "oom 2\noom_kill 1\n",
    [`${folder}/io.stat`]: "8:0 rbytes=512 wbytes=4096 rios=1 wios=2 dbytes=0 dios=0\n",
    [`${folder}/memory.current`]: "900\n",
    [`${folder}/memory.stat`]: "anon 600\nfile 200\ninactive_file 100\npgfault 4\npgmajfault 1\n",
    [`${folder}/pids.current`]: "3\n",
  });
  expect(usage).toEqual(EXPECTED);
});

test("reads cgroup v1", () => {
  const path = `/docker/${ID}`;
  const usage = usageFrom({
    "/proc/9/cgroup": `4:blkio:${path}\n3:pids:${path}\n2:memory:${path}\n1:cpu,cpuacct:${path}\n0::${path}\n`,
    [`/sys/fs/cgroup/cpuacct${path}/cpuacct.usage`]: "7000\n",
    [`/sys/fs/cgroup/memory${path}/memory.usage_in_bytes`]: "900\n",
    [`/sys/fs/cgroup/memory${path}/memory.stat`]:
      "total_rss 600\ntotal_cache 200\ntotal_swap 50\ntotal_inactive_file 100\ntotal_pgfault 4\ntotal_pgmajfault 1\n",
    [`/sys/fs/cgroup/cpu${path}/cpu.stat`]: "nr_periods 9\nnr_throttled 2\nthrottled_time 3000\n",
    [`/sys/fs/cgroup/memory${path}/memory.oom_control`]: "oom_kill_disable 0\nunder_oom 0\noom_kill 1\n",
    [`/sys/fs/cgroup/blkio${path}/blkio.throttle.io_serviced`]: "8:0 Read 1\n8:0 Write 2\n8:0 Total 3\nTotal 3\n",
    [`/sys/fs/cgroup/blkio${path}/blkio.throttle.io_service_bytes`]: "8:0 Read 512\n8:0 Write 4096\n8:0 Total 4608\n",
    [`/sys/fs/cgroup/pids${path}/pids.current`]: "3\n",
  });
  expect(usage).toEqual(EXPECTED);
});

test("gives nothing for a process that is gone or is another's", () => {
  expect(usageFrom({})).toBeUndefined();
  expect(usageFrom({ "/proc/9/cgroup": "0::/user.slice\n" })).toBeUndefined();
});

import { afterEach, beforeEach, describe, expect, test } from "bun:test";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { parseInvocation } from "../../../cli/args/command";
import { resourceFlags, resourcePolicy } from "../../../cli/flags/resources";
import { checkReservations } from "../../../core/admission/reservations";
import type { SystemCgroups } from "../../../core/model/system-container";
import { SystemContainers } from "../../../core/stats/system-containers";
import { FakeClock } from "../../support/fake-clock";

const ENGINE = { endpoint: "unix:///var/run/docker.sock", local: true };
const AGENT = 10;
const USAGE = {
  cpuNanoseconds: 5_000_000,
  memory: { usageBytes: 9000, workingSetBytes: 7000, rssBytes: 4000, pageFaults: 30, majorPageFaults: 3 },
};

let dir: string;
beforeEach(() => {
  dir = mkdtempSync(join(tmpdir(), "pw cgroups-"));
});
afterEach(() => rmSync(dir, { recursive: true }));

function put(path: string, text: string) {
  mkdirSync(dirname(join(dir, path)), { recursive: true });
  writeFileSync(join(dir, path), text);
}

const read = (path: string) => readFileSync(join(dir, path), "utf8");
const mount = (point: string, type: string, options: string, root = "/") =>
  `30 20 0:26 ${root} ${join(dir, point).replaceAll(" ", "\\040")} rw shared:4 - ${type} ${type} ${options}\n`;
const manager = (cgroups?: SystemCgroups) =>
  new SystemContainers({ cgroups, clock: new FakeClock(), agentPid: AGENT, proc: join(dir, "proc") });

const V1 = {
  name: "v1 beside an empty v2",
  folders: ["memory", "cpu,cpuacct"],
  mounts: (root?: string) =>
    mount("unified", "cgroup2", "rw", root) +
    mount("systemd", "cgroup", "rw,name=systemd", root) +
    mount("memory", "cgroup", "rw,memory", root) +
    mount("cpu,cpuacct", "cgroup", "rw,cpu,cpuacct", root),
  membership: (cgroup: string) => `3:name=systemd:/x\n2:memory:${cgroup}\n1:cpu,cpuacct:${cgroup}\n0::/x\n`,
  files: {
    "cpu,cpuacct/cpuacct.usage": "5000000\n",
    "memory/memory.usage_in_bytes": "9000\n",
    "memory/memory.stat":
      "rss 1\ntotal_rss_huge 1\ntotal_rss 4000\ntotal_inactive_file 2000\ntotal_pgfault 30\ntotal_pgmajfault 3\n",
  },
};
const V2 = {
  name: "v2",
  folders: ["unified"],
  mounts: (root?: string) => mount("unified", "cgroup2", "rw,nsdelegate", root),
  membership: (cgroup: string) => `0::${cgroup}\n`,
  files: {
    "unified/cpu.stat": "usage_usec 5000\nuser_usec 4000\n",
    "unified/memory.current": "9000\n",
    "unified/memory.stat": "inactive_anon 1\nanon 4000\ninactive_file 2000\npgfault 30\npgmajfault 3\n",
  },
};

describe.each([V1, V2])("on cgroup $name", ({ folders, mounts, membership, files }) => {
  function addCgroup(cgroup: string, pids: number[] = []) {
    for (const folder of folders) put(`${folder}${cgroup}/cgroup.procs`, pids.map((pid) => `${pid}\n`).join(""));
    for (const [file, text] of Object.entries(files)) put(file.replace("/", `${cgroup}/`), text);
  }

  function addProcess(pid: number, cgroup: string, command: string[], parent = 1) {
    put(`proc/${pid}/cgroup`, membership(cgroup));
    put(`proc/${pid}/comm`, `${command[0]}\n`);
    put(`proc/${pid}/cmdline`, command.join("\0"));
    put(`proc/${pid}/stat`, `${pid} (a) b) S ${parent} 0 0 0 0 0 20 0 2 0 70 30 0 0`);
    put(`proc/${pid}/status`, "VmRSS:\t 8 kB\nRssAnon:\t 4 kB\n");
  }

  beforeEach(() => put("proc/self/mountinfo", mounts()));

  test("with no name, measures a cgroup that is the process's own, else the process, and moves nothing", () => {
    addCgroup("/session", [9, AGENT]);
    addProcess(9, "/session", ["bash"]);
    addProcess(AGENT, "/session", ["podwright"], 9);
    addCgroup("/docker.service", [20, 21]);
    addProcess(20, "/docker.service", ["dockerd", "-H", "fd://"]);
    addProcess(21, "/docker.service", ["docker-proxy"], 20);
    const containers = manager();
    containers.start();
    const ofProcess = { cpuNanoseconds: 1e9, memory: { workingSetBytes: 8192, rssBytes: 4096, pageFaults: 22 } };
    const [agent, engine, system] = containers.measure(ENGINE);
    expect(agent).toMatchObject({ name: "kubelet", cgroup: "/session", pid: AGENT, usage: ofProcess });
    expect(engine).toMatchObject({ name: "runtime", reservation: "kube", cgroup: "/docker.service", usage: USAGE });
    expect(system).toEqual({ name: "misc", reservation: "system", note: "name its cgroup with --system-cgroup" });
    expect(read(`${folders[0]}/session/cgroup.procs`)).toBe("9\n10\n");
  });

  test("tells engines apart by their address, follows a restart, and does not guess", () => {
    const containers = manager();
    const engineAt = (endpoint: string, local = true) => manager().measure({ endpoint, local })[1];
    addProcess(20, "/a", ["dockerd"]);
    addProcess(30, "/b", ["dockerd", "--host=unix:///b.sock"]);
    expect([containers.measure(ENGINE)[1]?.pid, engineAt("unix:///b.sock")?.pid]).toEqual([20, 30]);
    rmSync(join(dir, "proc/20"), { recursive: true });
    addProcess(21, "/a", ["dockerd"]);
    expect(containers.measure(ENGINE)[1]?.pid).toBe(21);
    addProcess(22, "/c", ["dockerd"]);
    expect(engineAt(ENGINE.endpoint)?.note).toBe("name its cgroup with --runtime-cgroup");
    expect(engineAt("tcp://far:2375", false)?.note).toBe("the engine is on another machine");
  });

  test("makes the agent's cgroup and enters it, and only reads the others", () => {
    addCgroup("/system.slice", [7]);
    const containers = manager({ kubelet: "/pw/agent", misc: "/system.slice" });
    containers.start();
    for (const folder of folders) {
      expect(read(`${folder}/pw/agent/cgroup.procs`)).toBe(String(process.pid));
      expect(read(`${folder}/system.slice/cgroup.procs`)).toBe("7\n");
    }
    expect(existsSync(join(dir, "systemd"))).toBe(false);
    expect(containers.measure(ENGINE)[2]).toMatchObject({ cgroup: "/system.slice", usage: USAGE });
    for (const folder of folders) rmSync(join(dir, folder, "system.slice"), { recursive: true });
    expect(containers.measure(ENGINE)[2]?.note).toContain("its cgroup is gone");
  });

  test("refuses a cgroup to measure that does not exist, before it moves anything", () => {
    expect(() => manager({ kubelet: "/pw", runtime: "/p" }).start()).toThrow("--runtime-cgroup: there is no cgroup /p");
    expect(existsSync(join(dir, `${folders[0]}/pw`))).toBe(false);
  });

  test("refuses a control file's name", () => {
    addCgroup("/a");
    expect(() => manager({ kubelet: "/a/cgroup.procs" }).start()).toThrow("one of the kernel's control files");
  });

  test("allows for a mount of only part of the hierarchy", () => {
    put("proc/self/mountinfo", mounts("/box"));
    addCgroup("/inner");
    expect(manager({ misc: "/box/inner" }).measure(ENGINE)[2]?.usage).toMatchObject(USAGE);
    expect(() => manager({ kubelet: "/elsewhere" }).start()).toThrow("outside the part of the hierarchy");
  });
});

test("a v2 cgroup without the memory controller has only its CPU time", () => {
  put("proc/self/mountinfo", V2.mounts());
  put("unified/a/cpu.stat", "usage_usec 2\n");
  expect(manager({ misc: "/a" }).measure(ENGINE)[2]?.usage).toEqual({ at: expect.any(Number), cpuNanoseconds: 2000 });
});

test("a machine without cgroups runs unless one is named", () => {
  manager().start();
  expect(manager().measure(ENGINE)[0]?.note).toBe("no cgroups are mounted here");
  expect(() => manager({ kubelet: "/a" }).start()).toThrow("--agent-cgroup needs cgroups");
});

test("the reservations together may not be more than the node has", () => {
  const node = { name: "n", ip: "", cpuMillis: 2000, memoryBytes: 2 ** 30, storageBytes: 0, sharesFiles: true };
  const both = (memoryBytes: number) => () =>
    checkReservations(node, { system: { memoryBytes }, kube: { memoryBytes } });
  expect(both(2 ** 29)).not.toThrow();
  expect(both(2 ** 30)).toThrow("come to 2Gi of memory, and the node has 1Gi");
});

describe("the flags", () => {
  const policy = (...args: string[]) => resourcePolicy(parseInvocation(resourceFlags, args).flags);

  test("have defaults, and tidy a name", () => {
    expect(policy()).toEqual({ cgroups: {} });
    expect(policy("--image-gc-high-threshold=100").imageCollection).toBeUndefined();
    expect(policy("--agent-cgroup=//a/b/", "--image-gc-high-threshold=85%")).toEqual({
      cgroups: { kubelet: "/a/b" },
      imageCollection: { highPercent: 85, lowPercent: 80, minimumAgeMs: 120_000 },
    });
  });

  test.each([
    [["--agent-cgroup=a"], 'begins with "/"'],
    [["--agent-cgroup=/a/../b"], 'no "." or ".."'],
    [["--runtime-cgroup=/"], "below the root"],
    [["--system-cgroup=/sys/fs/cgroup/system.slice"], "without its mount"],
    [["--system-cgroup=/a\nb"], "printable"],
    [["--image-gc-high-threshold=101"], "from 0 to 100"],
    [["--image-gc-high-threshold=0.85"], "from 0 to 100"],
    [["--image-gc-low-threshold=50"], "needs --image-gc-high-threshold"],
    [["--image-gc-high-threshold=50", "--image-gc-low-threshold=51"], "must not be above"],
  ])("refuse %j", (args, complaint) => {
    expect(() => policy(...args)).toThrow(complaint);
  });
});

import { chmodSync, existsSync, mkdirSync, readdirSync, rmdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { type Clock, SECOND, sleep, steadyNow } from "../lib/clock";
import { codeOf, Failure, ifPresent, messageOf, quietly } from "../lib/errors";
import { runProgram } from "../lib/run-program";
import { CPU_PERIOD_MICROSECONDS, cpuQuotaOf, type PodCgroup, type Resources } from "../model/container-config";
import { type Cgroups, cgroupMountPoints, findCgroups, folderOf, named } from "./cgroups";
import { readKernelFile } from "./kernel-files";

const [MIN_SHARES, MAX_SHARES, SHARES_PER_CPU] = [2, 262_144, 1024];
const [SLICE_PATIENCE_MS, SLICE_POLL_MS] = [10 * SECOND, 5];
const QOS_GROUPS: Record<PodCgroup["qos"], string[]> = {
  Guaranteed: [],
  Burstable: ["burstable"],
  BestEffort: ["besteffort"],
};

/** A cgroup's name has a part for each level, as in `["kubepods", "burstable"]`. */
type Name = string[];

/** A `Driver` makes and removes cgroups: by writing files, or by asking systemd. */
interface Driver {
  pathOf(name: Name): string;
  /** Makes the cgroup if need be, and gives it these limits. */
  set(name: Name, resources: Resources): Promise<void>;
  remove(name: Name): Promise<void>;
}

export interface PodCgroupOptions {
  /** All pods are below this cgroup. */
  top: Name;
  systemd: boolean;
  cpus: number;
  clock: Clock;
}

/** `PodCgroups` gives each pod a cgroup, below one for its QoS class, with the kubelet's names. */
export class PodCgroups {
  readonly #cgroups: Cgroups;
  readonly #driver: Driver;
  /** These are the CPU shares that this process has given to the cgroups above the pods, by path. */
  readonly #shares = new Map<string, number>();

  constructor(private readonly options: PodCgroupOptions) {
    const cgroups = findCgroups("/proc");
    if (!cgroups) throw new Failure("failed", "this machine has no cgroup file system");
    this.#cgroups = cgroups;
    this.#driver = options.systemd ? systemdDriver(cgroups, options.clock) : fileDriver(cgroups);
  }

  /** Returns the parent to give the pod's sandbox. */
  async create(podUid: string, { qos, resources }: PodCgroup): Promise<string> {
    const { top, cpus } = this.options;
    const name = this.#nameOf(podUid, qos);
    await this.#share(top, cpus * SHARES_PER_CPU);
    await this.#driver.set(name, resources);
    if (qos === "BestEffort") await this.#share(name.slice(0, -1), MIN_SHARES);
    if (qos === "Burstable") await this.#shareBurstable();
    return this.#driver.pathOf(name);
  }

  async resize(podUid: string, resources: Resources): Promise<void> {
    for (const name of this.#existing(podUid)) await this.#driver.set(name, resources);
    await this.#shareBurstable();
  }

  async remove(podUid: string): Promise<void> {
    for (const name of this.#existing(podUid)) await this.#driver.remove(name);
    await this.#shareBurstable();
  }

  /** Removes the cgroups above the pods, if no pod is left. */
  async removeTop(): Promise<void> {
    const { top } = this.options;
    const groups = Object.values(QOS_GROUPS).map((group) => [...top, ...group]);
    if (groups.some((name) => this.#podsIn(name).length > 0)) return;
    for (const name of groups.reverse()) await this.#driver.remove(name);
    this.#shares.clear();
  }

  #nameOf(podUid: string, qos: PodCgroup["qos"]): Name {
    return [...this.options.top, ...QOS_GROUPS[qos], `pod${podUid}`];
  }

  #existing(podUid: string): Name[] {
    const names = (Object.keys(QOS_GROUPS) as PodCgroup["qos"][]).map((qos) => this.#nameOf(podUid, qos));
    return names.filter((name) => existsSync(this.#cpuFolder(name)));
  }

  #cpuFolder(name: Name): string {
    return folderOf(this.#cgroups, named(this.#driver.pathOf(name)), "cpu") ?? "";
  }

  #podsIn(name: Name): string[] {
    const folder = this.#cpuFolder(name);
    const names = ifPresent(() => readdirSync(folder)) ?? [];
    return names.filter((one) => /^pod|-pod[^-]+\.slice$/.test(one)).map((one) => join(folder, one));
  }

  /** The burstable pods together weigh as much as they have asked for, beside each guaranteed pod. */
  async #shareBurstable(): Promise<void> {
    const name = [...this.options.top, ...QOS_GROUPS.Burstable];
    const sharesOf = (folder: string): number =>
      this.#cgroups.version === 1
        ? Number(readKernelFile(join(folder, "cpu.shares")))
        : sharesOfWeight(Number(readKernelFile(join(folder, "cpu.weight"))));
    const pods = this.#podsIn(name);
    if (pods.length > 0)
      await this.#share(
        name,
        pods.reduce((sum, folder) => sum + sharesOf(folder), 0),
      );
  }

  async #share(name: Name, shares: number): Promise<void> {
    const cpuShares = Math.min(Math.max(MIN_SHARES, shares), MAX_SHARES);
    const path = this.#driver.pathOf(name);
    if (this.#shares.get(path) === cpuShares && existsSync(this.#cpuFolder(name))) return;
    await this.#driver.set(name, { cpuShares });
    this.#shares.set(path, cpuShares);
  }
}

/** cgroup v2 has weights from 1 to 10000 in place of shares. */
function weightOf(shares: number): number {
  return 1 + Math.floor(((shares - MIN_SHARES) * 9999) / (MAX_SHARES - MIN_SHARES));
}

function sharesOfWeight(weight: number): number {
  return MIN_SHARES + Math.ceil((Math.max(0, weight - 1) * (MAX_SHARES - MIN_SHARES)) / 9999);
}

function fileDriver(cgroups: Cgroups): Driver {
  const pathOf = (name: Name): string => `/${name.join("/")}`;
  const make = (folder: string): void => {
    if (existsSync(folder)) return;
    make(dirname(folder));
    mkdirSync(folder, { recursive: true });
    // The agent's umask would keep out a user namespace, and exporters of metrics.
    chmodSync(folder, 0o755);
  };
  /** On cgroup v2, a cgroup has only the controllers that all those above it hand down. */
  const handDown = (folder: string): void => {
    if (existsSync(join(folder, "cpu.weight")) && existsSync(join(folder, "memory.max"))) return;
    if (!existsSync(join(dirname(folder), "cgroup.subtree_control"))) return;
    handDown(dirname(folder));
    writeFileSync(join(dirname(folder), "cgroup.subtree_control"), "+cpu +memory");
  };
  return {
    pathOf,
    async set(name, resources) {
      const { cpuShares = MIN_SHARES, memoryLimitBytes: memory } = resources;
      const quota = cpuQuotaOf(resources);
      const files: Record<string, number | string | undefined> =
        cgroups.version === 1
          ? { "cpu.shares": cpuShares, "cpu.cfs_quota_us": quota, "memory.limit_in_bytes": memory }
          : {
              "cpu.weight": weightOf(cpuShares),
              "cpu.max": quota && `${quota} ${CPU_PERIOD_MICROSECONDS}`,
              "memory.max": memory,
            };
      try {
        for (const [file, value] of Object.entries(files)) {
          const folder = folderOf(cgroups, named(pathOf(name)), file.startsWith("cpu") ? "cpu" : "memory");
          if (!folder || value === undefined) continue;
          make(folder);
          if (cgroups.version === 2) handDown(folder);
          writeFileSync(join(folder, file), String(value));
        }
      } catch (error) {
        throw new Failure("failed", `cannot set up the cgroup ${pathOf(name)}: ${codeOf(error) ?? messageOf(error)}`);
      }
    },
    remove: async (name) => removeFolders(pathOf(name)),
  };
}

/** runc makes a cgroup in every hierarchy. One that still has a process stays, and is no reason to keep its pod. */
function removeFolders(path: string): void {
  const remove = (folder: string): void => {
    for (const entry of readdirSync(folder, { withFileTypes: true }))
      if (entry.isDirectory()) remove(join(folder, entry.name));
    rmdirSync(folder);
  };
  for (const point of cgroupMountPoints()) quietly(() => remove(join(point, path)));
}

function systemdDriver(cgroups: Cgroups, clock: Clock): Driver {
  // A dash in a slice's name leads one level down, so those in a UID are replaced.
  const sliceOf = (name: Name): string => `${name.map((part) => part.replaceAll("-", "_")).join("-")}.slice`;
  const pathOf = (name: Name): string => `/${name.map((_, index) => sliceOf(name.slice(0, index + 1))).join("/")}`;
  const call = (...words: (string | number)[]) => {
    const manager = ["org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager"];
    const command = ["busctl", "call", ...manager, ...words.map(String)];
    const deadline = { what: "asking systemd for a cgroup", timeoutMs: 30 * SECOND };
    return runProgram(clock, deadline, { command, captureStderr: true, maxOutputBytes: 4096, onOverflow: "discard" });
  };
  /** systemd answers before it has made the cgroup, and the shares above it are added up from the cgroups' files. */
  const started = async (name: Name): Promise<void> => {
    const folder = folderOf(cgroups, named(pathOf(name)), "cpu") ?? "";
    const file = join(folder, cgroups.version === 1 ? "cpu.shares" : "cpu.weight");
    for (const until = steadyNow(clock) + SLICE_PATIENCE_MS; !existsSync(file) && steadyNow(clock) < until; )
      await sleep(clock, SLICE_POLL_MS);
    // systemd does one thing at a time, so by its next answer it has written the values too.
    await call("GetUnit", "s", sliceOf(name));
  };
  return {
    pathOf,
    async set(name, resources) {
      const { cpuShares = MIN_SHARES, memoryLimitBytes } = resources;
      const quota = cpuQuotaOf(resources);
      const isV1 = cgroups.version === 1;
      const properties = Object.entries({
        [isV1 ? "CPUShares" : "CPUWeight"]: isV1 ? cpuShares : weightOf(cpuShares),
        // systemd takes whole percents of a CPU.
        CPUQuotaPerSecUSec: quota && Math.ceil((quota * 100) / CPU_PERIOD_MICROSECONDS) * 10_000,
        [isV1 ? "MemoryLimit" : "MemoryMax"]: memoryLimitBytes,
      }).flatMap(([key, value]) => (value === undefined ? [] : [[key, "t", value]]));
      const list = [properties.length, ...properties.flat()];
      // A transient slice leaves no file behind. One that is there already can only be changed.
      if ((await call("StartTransientUnit", "ssa(sv)a(sa(sv))", sliceOf(name), "replace", ...list, 0)).exitCode === 0)
        return started(name);
      const { exitCode, stderr } = await call("SetUnitProperties", "sba(sv)", sliceOf(name), "true", ...list);
      if (exitCode !== 0) throw new Failure("failed", `cannot set up the cgroup ${sliceOf(name)}: ${stderr.trim()}`);
    },
    async remove(name) {
      await call("StopUnit", "ss", sliceOf(name), "replace");
      removeFolders(pathOf(name));
    },
  };
}

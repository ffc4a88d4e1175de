import type { Cgroups } from "../host/cgroups";
import { cgroupExists, cgroupUsage, findCgroups, membersOf, named, placementOf } from "../host/cgroups";
import { enterCgroup } from "../host/cgroups-enter";
import { findEngineProcess, isEngineProcess, parentOf, processUsage } from "../host/processes";
import type { Clock } from "../lib/clock";
import { Failure, flagError } from "../lib/errors";
import type { RuntimeInfo } from "../model/engine";
import type { SystemCgroups, SystemContainer, SystemContainerName, SystemUsage } from "../model/system-container";

const KINDS = [
  { name: "kubelet", reservation: "kube", flag: "--agent-cgroup" },
  { name: "runtime", reservation: "kube", flag: "--runtime-cgroup" },
  { name: "misc", reservation: "system", flag: "--system-cgroup" },
] as const;

export interface SystemContainersOptions {
  cgroups?: SystemCgroups;
  clock: Clock;
  /** The PID is absent when no agent runs. */
  agentPid?: number;
  proc?: string;
}

type Engine = Pick<RuntimeInfo, "programs" | "endpoint" | "local">;
type SystemContainerSource = Pick<SystemContainer, "cgroup" | "pid" | "note"> & { usage?: SystemUsage };

/**
 * SystemContainers measures the agent, the engine and the rest of the system. Each is measured by the cgroup that was
 * named for it, or else by its process.
 */
export class SystemContainers {
  readonly #proc: string;
  readonly #cgroups: Cgroups | undefined;
  #enginePid: number | undefined;

  constructor(private readonly options: SystemContainersOptions) {
    this.#proc = options.proc ?? "/proc";
    this.#cgroups = findCgroups(this.#proc);
  }

  /** Checks that the named cgroups exist, and moves the agent into its own if one is named. */
  start(): void {
    const names = this.options.cgroups ?? {};
    const cgroups = this.#cgroups;
    for (const { name, flag } of KINDS) {
      const cgroup = names[name];
      if (cgroup === undefined) continue;
      if (!cgroups) throw flagError(flag, "needs cgroups, and none are mounted here");
      // The agent's cgroup and those above it need not exist, because they are about to be made.
      if (`${names.kubelet}/`.startsWith(`${cgroup}/`) || cgroupExists(cgroups, cgroup)) continue;
      throw new Failure("usage", `${flag}: there is no cgroup ${cgroup}. /proc/PID/cgroup tells where a process is.`, {
        flags: [flag],
      });
    }
    if (cgroups && names.kubelet !== undefined) enterCgroup(cgroups, names.kubelet);
  }

  measure(engine: Engine | undefined): SystemContainer[] {
    const at = this.options.clock.now();
    return KINDS.map(({ name, reservation, flag }) => {
      const { usage = {}, note = "its cgroup is gone, or counts nothing", ...place } = this.#find(name, flag, engine);
      const measured = usage.cpuNanoseconds !== undefined || usage.memory !== undefined;
      return { name, reservation, ...place, ...(measured ? { usage: { at, ...usage } } : { note }) };
    });
  }

  #find(name: SystemContainerName, flag: string, engine: Engine | undefined): SystemContainerSource {
    const cgroups = this.#cgroups;
    const { agentPid } = this.options;
    if (!cgroups) return { note: "no cgroups are mounted here" };
    if (name === "kubelet" && agentPid === undefined) return { note: "no agent is running" };
    const cgroup = this.options.cgroups?.[name];
    if (cgroup !== undefined) return { cgroup, usage: cgroupUsage(cgroups, named(cgroup)) };
    if (name === "runtime" && engine?.local === false) return { note: "the engine is on another machine" };
    const pid = name === "kubelet" ? agentPid : name === "runtime" ? this.#engineProcess(engine) : undefined;
    return pid === undefined ? { note: `name its cgroup with ${flag}` } : this.#around(cgroups, pid);
  }

  /** Measures the process's cgroup, or only the process if the cgroup also holds others, as a login session does. */
  #around(cgroups: Cgroups, pid: number): SystemContainerSource {
    const placement = placementOf(cgroups, this.#proc, pid);
    const isOwn = (["memory", "cpuacct"] as const).every((controller) => {
      const members = membersOf(cgroups, placement, controller);
      return members.includes(pid) && members.every((other) => other === pid || parentOf(this.#proc, other) === pid);
    });
    const usage = isOwn ? cgroupUsage(cgroups, placement) : undefined;
    const cgroup = placement.memory;
    return usage?.memory ? { cgroup, usage } : { cgroup, pid, usage: processUsage(this.#proc, pid) };
  }

  #engineProcess(engine: Engine | undefined): number | undefined {
    if (this.#enginePid === undefined || !isEngineProcess(this.#proc, this.#enginePid, engine?.programs)) {
      this.#enginePid = engine && findEngineProcess(this.#proc, engine.endpoint, engine.programs);
    }
    return this.#enginePid;
  }
}

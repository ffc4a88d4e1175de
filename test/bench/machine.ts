import { availableParallelism, cpus, loadavg, machine, release, totalmem } from "node:os";
import { join } from "node:path";
import { newerProgram } from "../../scripts/lab/newer-engine";
import { attempt, ROOT } from "../../scripts/tool";
import { cgroupVersion } from "./cgroups";
import { podmanPrefix } from "./install";
import { type ContenderName, isJoined } from "./options";

export interface Machine {
  hardware: string;
  system: string;
  load: number;
  versions: Record<string, string>;
}

export async function describeMachine(binary: string, contenders: ContenderName[]): Promise<Machine> {
  const load = loadavg()[0] ?? 0;
  const located = (program: string): string => Bun.which(program, { PATH: process.env.PATH }) ?? program;
  const commands: Record<string, () => string[]> = {
    podwright: () => [binary, "--version"],
    Docker: () => [...newerProgram("dockerd"), "--version"],
    "docker client": () => ["docker", "--version"],
    containerd: () => [...newerProgram("containerd"), "--version"],
    runc: () => ["runc", "--version"],
    "CNI plugins": () => ["dpkg-query", "--show", "containernetworking-plugins"],
    ...(contenders.some((name) => name.startsWith("kubelet")) && { kubelet: () => [located("kubelet"), "--version"] }),
    ...(contenders.some(isJoined) && { "API server": () => [located("kube-apiserver"), "--version"] }),
    ...(contenders.includes("podman") && { podman: () => [join(podmanPrefix(), "bin/podman"), "--version"] }),
  };
  const versions: Record<string, string> = {};
  for (const [program, command] of Object.entries(commands)) {
    const output = await Promise.try(() => attempt(...command())).catch(() => undefined);
    versions[program] = /\d+\.\d+\.\d+/.exec(output?.stdout ?? "")?.[0] ?? "unknown";
  }
  const commit = (await attempt("git", "-C", ROOT, "describe", "--always", "--dirty")).stdout.trim();
  if (commit && !process.env.PODWRIGHT_BINARY) versions.podwright += ` (${commit})`;
  return {
    hardware: `${availableParallelism()} × ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB`,
    system: `Linux ${release()} on ${machine()}, cgroup v${cgroupVersion()}`,
    load,
    versions,
  };
}

import type { ContainerUsage } from "./runtime";

/** These are the kubelet's names for the agent, the engine and the rest of the system. */
export type SystemContainerName = "kubelet" | "runtime" | "misc";

/** SystemCgroups has the cgroups that the operator has named. */
export type SystemCgroups = Partial<Record<SystemContainerName, string>>;

/** A figure is absent when the kernel does not count it for that cgroup. */
export type SystemUsage = Partial<Pick<ContainerUsage, "cpuNanoseconds" | "memory">>;

/** A SystemContainer is a part of the system that runs beside the pods. */
export interface SystemContainer {
  name: SystemContainerName;
  /** Its usage counts against this part of `Policy.reserved`. */
  reservation: "kube" | "system";
  cgroup?: string;
  /** The PID is set when other processes share the cgroup. The usage is then that of this process alone. */
  pid?: number;
  usage?: SystemUsage & { at: number };
  /** The note says why there is no usage. */
  note?: string;
}

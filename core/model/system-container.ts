import type { ContainerUsage } from "./runtime";

/** The kubelet's names for the agent, the engine and the rest of the system. */
export type SystemContainerName = "kubelet" | "runtime" | "misc";

/** The cgroups that the operator has named. */
export type SystemCgroups = Partial<Record<SystemContainerName, string>>;

/** A figure is absent when the kernel does not count it for that cgroup. */
export type SystemUsage = Partial<Pick<ContainerUsage, "cpuNanoseconds" | "memory">>;

/** A part of the system that runs beside the pods. */
export interface SystemContainer {
  name: SystemContainerName;
  /** The reservation that it lives on. */
  reservation: "kube" | "system";
  cgroup?: string;
  /** Set when it shares its cgroup with strangers. The usage is then that of this process alone. */
  pid?: number;
  usage?: SystemUsage & { at: number };
  /** Why there is no usage. */
  note?: string;
}

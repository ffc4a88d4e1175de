import type { Owner } from "./container-config";

/** What pods may know about the node that they run on. */
export interface NodeFacts {
  name: string;
  ip: string;
  cpuMillis: number;
  memoryBytes: number;
  storageBytes: number;
  /** False when the engine is on another machine and cannot mount the agent's files. */
  sharesFiles: boolean;
  /** Who a container's root is here, under userns-remap. Its other users and groups follow. */
  remappedRoot?: Owner;
  /** The name servers of pods whose dnsPolicy is ClusterFirst. */
  clusterDNS?: string[];
  /** `cluster.local` when absent. */
  clusterDomain?: string;
}

export interface CniFolders {
  confDir: string;
  binDirs: string[];
}

/** An amount of each thing that pods compete for. */
export interface ResourceList {
  cpuMillis: number;
  memoryBytes: number;
  storageBytes: number;
  pods: number;
}

/** The labels that every node has. */
export function ownLabels(nodeName: string, architecture: string): Record<string, string> {
  return {
    // A name may be longer than a label's value.
    "kubernetes.io/hostname": nodeName.slice(0, 63).replace(/[-.]+$/, ""),
    "kubernetes.io/os": "linux",
    "kubernetes.io/arch": architecture,
    "beta.kubernetes.io/os": "linux",
    "beta.kubernetes.io/arch": architecture,
  };
}

import type { Owner } from "./container-config";

/** NodeFacts is what pods may know about the node that they run on. */
export interface NodeFacts {
  name: string;
  ip: string;
  cpuMillis: number;
  memoryBytes: number;
  storageBytes: number;
  /** This is false when the engine is on another machine and cannot mount the agent's files. */
  sharesFiles: boolean;
  /**
   * Under userns-remap, a container's root has these IDs on the node. Its other users and groups count up from them.
   */
  remappedRoot?: Owner;
  /** Pods whose dnsPolicy is ClusterFirst use these name servers. */
  clusterDNS?: string[];
  /** The default is `cluster.local`. */
  clusterDomain?: string;
}

export interface CniFolders {
  confDir: string;
  binDirs: string[];
}

/** A ResourceList has an amount of each resource that pods compete for. */
export interface ResourceList {
  cpuMillis: number;
  memoryBytes: number;
  storageBytes: number;
  pods: number;
}

/** Returns the labels that every node has. */
export function ownLabels(nodeName: string, architecture: string): Record<string, string> {
  return {
    // A node's name may be longer than the 63 characters that a label's value can have.
    "kubernetes.io/hostname": nodeName.slice(0, 63).replace(/[-.]+$/, ""),
    "kubernetes.io/os": "linux",
    "kubernetes.io/arch": architecture,
    "beta.kubernetes.io/os": "linux",
    "beta.kubernetes.io/arch": architecture,
  };
}

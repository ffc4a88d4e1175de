import type { Gauges } from "../../model/eviction";
import type { Claim } from "../../model/manifest";
import type { NodeReport } from "../../model/view";
import type { Workload } from "../../model/workload";

/** StateFacts is what the state's metrics need beyond a snapshot. Reading it makes no call to the engine. */
export interface StateFacts {
  node: Pick<NodeReport, "node" | "capacity" | "allocatable" | "conditions">;
  /** The node has joined a cluster, whose own kube-state-metrics reports the node and its pods. */
  joined: boolean;
  gauges: Gauges;
  /** These are the workloads as the user wrote them. */
  workloads: Workload[];
  claims: ClaimState[];
}

export interface ClaimState {
  claim: Claim;
  /** The claim is meant for a PersistentVolume, and has none yet. */
  waits: boolean;
  /** This names its PersistentVolume. A claim with a folder of its own has none. */
  volume?: string;
}

import type { Pod } from "./pod";
import type { PodRecord } from "./record";

/** DerivedState is written whole from the objects and records, as the proxy's routes are. Pods and commands wait for it. */
export interface DerivedState {
  /** Resolves when the state follows all that has happened so far, or has failed to. */
  settled(): Promise<void>;
  /** Like `settled`, but it first drops the pods whose sandboxes have ended unnoticed. A new pod may get their address. */
  beforeNewAddress(): Promise<void>;
  /** A container of the pod starts once this resolves. */
  beforeStart(record: PodRecord): Promise<void>;
  /** Returns the pod's TCP ports that the state sends requests to. A stopping pod first answers those that it has. */
  servedPorts?(pod: Pod): number[];
}

import type { Declaration } from "./manifest";
import type { ObjectName } from "./pod";

export interface SyncRequest {
  files: { origin: string; declarations: Declaration[] }[];
  /** `prune` applies, and also removes what earlier syncs left that is not named now. */
  mode: "apply" | "prune" | "delete";
  dryRun: boolean;
  graceSeconds?: number;
  /** With `delete`: also the data of the named claims. */
  volumes?: boolean;
}

export interface SyncChange extends ObjectName {
  kind: string;
  action: "create" | "replace" | "update" | "unchanged" | "delete" | "absent";
  reason?: string;
  /** Of a pod: the one to wait for. */
  uid?: string;
  /** Of a pod: what it will say of the first object that it needs and that is not there. */
  lacks?: string;
}

export interface SyncResult {
  changes: SyncChange[];
  notes: string[];
}

/** The one way that a command changes what a node runs. */
export interface NodeControl {
  sync(request: SyncRequest): Promise<SyncResult>;
}

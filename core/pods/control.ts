import { claimsOf } from "../decide/references";
import { Failure } from "../lib/errors";
import { fullName, type ObjectName } from "../model/pod";
import type { NodeControl, SyncChange, SyncRequest, SyncResult } from "../model/sync";
import type { Catalog } from "../sources/catalog";
import { planSync } from "../sources/sync-plan";
import type { PodManager } from "./manager";
import type { NodeServices } from "./worker-context";

export interface ControlDeps extends Pick<NodeServices, "policy" | "setup" | "statuses"> {
  catalog: Catalog;
  pods: PodManager;
  /** Resolves when followed files are in the catalog as they are now. */
  catchUp(): Promise<void>;
}

/** Applies what `podwright sync` asks for. It returns once the request is stored; the workers do the rest. */
export function nodeControl(deps: ControlDeps): NodeControl {
  return {
    async sync(request) {
      await deps.catchUp();
      return sync(deps, request);
    },
  };
}

async function sync(deps: ControlDeps, request: SyncRequest): Promise<SyncResult> {
  const { catalog, pods, policy } = deps;
  const { contents, notes, changes: planned } = planSync(catalog, request, policy);
  // The catalog knows nothing of a pod that is already on its way out, or of an orphan.
  const lingers = (change: SyncChange): boolean =>
    change.action === "absent" && isPod(change) && pods.named(change).length > 0;
  const changes = planned.map((change): SyncChange => (lingers(change) ? { ...change, action: "delete" } : change));
  if (request.dryRun) return { changes, notes };

  catalog.replace(contents);
  for (const change of changes.filter(isPod)) {
    const unwanted = change.action === "delete" && !catalog.pod(change);
    if (unwanted) pods.delete(change, "a sync removed it", request.graceSeconds);
    pods.tend(change);
  }
  if (!request.volumes) return { changes, notes };
  for (const claim of changes.filter(({ kind }) => kind === "PersistentVolumeClaim")) {
    refuseIfUsed(deps, claim);
    if (await deps.setup.removeClaim(claim)) notes.push(`removed the data of claim ${fullName(claim)}`);
  }
  return { changes, notes };
}

function isPod({ kind }: SyncChange): boolean {
  return kind === "Pod";
}

function refuseIfUsed({ statuses, catalog }: ControlDeps, claim: ObjectName): void {
  const user = [...statuses.all(), ...catalog.pods()].find(
    ({ pod }) => pod.metadata.namespace === claim.namespace && claimsOf(pod).includes(claim.name),
  );
  if (!user) return;
  const message = `the data of claim ${fullName(claim)} is kept, because pod ${user.pod.metadata.name} uses it. Delete that pod first.`;
  throw new Failure("failed", message);
}

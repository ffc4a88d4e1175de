import { Failure } from "../lib/errors";
import type { Declaration } from "../model/manifest";
import { fullName } from "../model/pod";
import { traitsOf } from "../model/source-traits";
import type { NodeControl, SyncChange, SyncRequest, SyncResult } from "../model/sync";
import type { ServicesReview } from "../services/review";
import type { Catalog } from "../sources/catalog";
import type { DesiredPods } from "../sources/desired-pods";
import { planSync } from "../sources/sync-plan";
import { deleteClaimData, leftoverClaimNotes, refuseIfClaimsStayInUse } from "./claim-deletion";
import type { PodManager } from "./manager";
import type { WorkerDeps } from "./worker-context";

export interface ControlDeps extends Pick<WorkerDeps, "policy" | "services" | "setup" | "records"> {
  catalog: Catalog;
  desired: DesiredPods;
  pods: PodManager;
  /** Resolves when followed files are in the catalog as they are now. */
  catchUp(): Promise<void>;
}

/** Applies what `podwright sync` asks for. It returns once the request is stored; the workers do the rest. */
export function nodeControl(deps: ControlDeps): NodeControl {
  return {
    async sync(request) {
      await deps.catchUp();
      const result = await sync(deps, request, await deps.services.prepareReview(request));
      await deps.services.settled();
      return result;
    },
  };
}

async function sync(deps: ControlDeps, request: SyncRequest, reviewServices: ServicesReview): Promise<SyncResult> {
  const { catalog, desired, pods, policy } = deps;
  const files = request.files.map((file) => ({
    ...file,
    declarations: file.declarations.map((one) => asWritten(deps, one)),
  }));
  const { contents, notes, changes: planned } = planSync(catalog, { ...request, files }, policy);
  notes.push(...reviewServices(contents));
  const changes = planned.map((change) => (isPod(change) ? asRunning(deps, change) : change));
  const withData = request.mode === "delete" && request.volumes;
  const claimDeps = { claims: deps.setup.claims, records: deps.records, catalog };
  if (request.mode === "delete")
    notes.push(
      ...leftoverClaimNotes(
        claimDeps,
        files.flatMap(({ declarations }) => declarations),
        planned,
      ),
    );
  if (request.dryRun) return { changes, notes };

  if (withData) refuseIfClaimsStayInUse(claimDeps, planned);
  catalog.replace(contents);
  for (const change of changes.filter(isPod)) {
    if (change.action === "delete" && !desired.get(change))
      pods.delete(change, "a sync removed it", request.graceSeconds);
    pods.adopt(change);
  }
  if (withData) notes.push(...(await deleteClaimData(claimDeps, changes)));
  return { changes, notes };
}

function isPod({ kind }: SyncChange): boolean {
  return kind === "Pod";
}

/** `pod/NAME` may be typed as `status` shows it, with the node's name at its end. */
function asWritten({ catalog, desired }: ControlDeps, declaration: Declaration): Declaration {
  const written = declaration.kind === "Pod" && declaration.objects.length === 0 && desired.writtenName(declaration);
  return written && catalog.pod(written) ? { ...declaration, ...written } : declaration;
}

function asRunning({ desired, pods }: ControlDeps, change: SyncChange): SyncChange {
  const running = { ...change, ...desired.runningName(change) };
  if (change.action !== "absent") return running;
  // The catalog knows nothing of a pod that is already on its way out, or of an orphan.
  const lingering = [running, change].find((name) => pods.named(name).length > 0);
  if (!lingering) return change;
  const wanted = desired.get(lingering);
  if (!wanted || traitsOf(wanted).local) return { ...lingering, action: "delete" };
  throw new Failure("failed", `pod ${fullName(lingering)} comes from the API server. Delete it with kubectl.`);
}

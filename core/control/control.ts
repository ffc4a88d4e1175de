import type { Listener } from "../host/sockets";
import type { Declaration } from "../model/manifest";
import type { NodeControl, SyncRequest, SyncResult } from "../model/sync";
import type { PodManager } from "../pods/manager";
import type { WorkerDeps } from "../pods/worker-context";
import type { ServicesReview } from "../services/review";
import type { Catalog } from "../sources/catalog";
import type { ClaimBinder } from "../sources/claim-binder";
import type { DesiredPods } from "../sources/desired-pods";
import { type Contents, keepDeclarations, keyOf, objectKey } from "../sources/precedence";
import { planSync } from "../sources/sync-plan";
import type { WorkloadManager } from "../workloads/manager";
import { withStrategies } from "../workloads/plan";
import { deleteClaimData, leftoverClaimNotes, refuseIfClaimsStayInUse } from "./claim-deletion";
import { debug } from "./debug";
import { admissionWarnings, listenersFor, type PlannedNode } from "./plan-admission";
import { adoptWorkload, restart } from "./restart";
import { asApplied, asRunning } from "./sync-changes";

export interface ControlDeps extends Pick<WorkerDeps, "node" | "policy" | "services" | "setup" | "records"> {
  catalog: Catalog;
  claims: ClaimBinder;
  capacity(): PlannedNode["capacity"];
  desired: DesiredPods;
  workloads: WorkloadManager;
  pods: PodManager;
  /** Resolves when followed files are in the catalog as they are now. */
  catchUp(): Promise<void>;
}

/** Applies what `podwright sync` asks for. It returns once the request is stored; the workers do the rest. */
export function nodeControl(deps: ControlDeps): NodeControl {
  return {
    async sync(request) {
      await deps.catchUp();
      const listeners = await listenersFor(request, deps.node.sharesFiles);
      const result = await sync(deps, request, await deps.services.prepareReview(request), listeners);
      await deps.services.settled();
      return result;
    },
    async restart(request) {
      await deps.catchUp();
      return restart(deps, request);
    },
    debug: async (request) => debug(deps.pods, request),
  };
}

async function sync(
  deps: ControlDeps,
  request: SyncRequest,
  reviewServices: ServicesReview,
  listeners: Listener[],
): Promise<SyncResult> {
  const { catalog, desired, pods, policy } = deps;
  const files = request.files.map((file) => ({
    ...file,
    declarations: file.declarations.map((one) => asWritten(deps, one)),
  }));
  const given = files.flatMap(({ declarations }) => declarations);
  const plan = planSync(catalog, deps.claims, { ...request, files }, policy);
  const { contents, notes, warnings = [], changes: planned } = plan;
  notes.push(...reviewServices(contents));
  const written = withStrategies(planned, catalog.entries, given, deps.workloads, plan.claims);
  const changes = asRunning(deps, written, given);
  const withData = request.mode === "delete" && request.volumes;
  const claimDeps = { claims: deps.setup.claims, binder: deps.claims, records: deps.records, catalog };
  if (request.mode === "delete") notes.push(...leftoverClaimNotes(claimDeps, given, planned));
  if (request.dryRun) {
    const node = {
      capacity: deps.capacity(),
      listeners,
      services: deps.services.state,
      records: deps.records.all(),
      claims: plan.claims,
      desired,
    };
    warnings.push(...admissionWarnings(written, plan.entries, node));
    return { changes, notes, warnings, previewsFollowed: plan.previewsFollowed };
  }

  if (withData) refuseIfClaimsStayInUse(claimDeps, planned);
  catalog.replace(withoutExpiredRuns(deps, contents));
  for (const change of planned) if (change.action !== "delete") adoptWorkload(deps, objectKey(change.kind, change));
  for (const change of changes.filter(({ kind, action }) => kind === "Pod" && action === "delete")) {
    if (!desired.get(change)) pods.delete(change, "a sync removed it", request.graceSeconds);
    pods.adopt(change);
  }
  if (withData) notes.push(...(await deleteClaimData(claimDeps, changes)));
  return { changes: changes.map((change) => asApplied(deps, change)), notes, warnings };
}

/** A Job with a generated name is never named again, so nothing of it need outlast its `ttlSecondsAfterFinished`. */
function withoutExpiredRuns({ workloads }: ControlDeps, contents: Contents[]): Contents[] {
  const isExpired = (declaration: Declaration): boolean => {
    const [job] = declaration.objects;
    const status = job?.kind === "Job" && job.metadata.generateName && workloads.view(keyOf(job));
    return !!status && status.job?.finishedAt !== undefined && status.pods.length === 0;
  };
  return contents.flatMap((one) =>
    one.declarations.some(isExpired) ? keepDeclarations(one, (declaration) => !isExpired(declaration)) : one,
  );
}

/** `pod/NAME` may be typed as `status` shows it, with the node's name at its end. */
function asWritten({ catalog, desired }: ControlDeps, declaration: Declaration): Declaration {
  const written = declaration.kind === "Pod" && declaration.objects.length === 0 && desired.writtenName(declaration);
  return written && catalog.entries.has(objectKey("Pod", written)) ? { ...declaration, ...written } : declaration;
}

import type { FollowedApps } from "../apps/followed-apps";
import type { SyncPlan } from "../apps/plan";
import type { Logger } from "../lib/logger";
import type { Declaration } from "../model/manifest";
import type { ClaimData } from "../model/pod-setup";
import type { EngineHost, ImageSource } from "../model/runtime";
import type { NodeControl, SyncChange, SyncRequest, SyncResult } from "../model/sync";
import type { PodManager } from "../pods/manager";
import type { NodeServices } from "../services/node-services";
import { type Contents, declarationsIn, describeObject, type Entry, keepDeclarations, keyOf } from "../sources/entry";
import { appFacts } from "./app-facts";
import { deleteClaimData, refuseIfClaimsStayInUse } from "./claim-deletion";
import { debug } from "./debug";
import { podsObserved } from "./first-look";
import { otherNodeWarnings } from "./other-nodes";
import { type PlanningNode, previewSync, readMachine } from "./preview";
import { addToScope, restart, restartedKeys } from "./restart";
import { noteRestart, readEngineImages } from "./restart-images";
import { addSystemToScope } from "./system-changes";

export interface ControlDeps extends PlanningNode {
  services: NodeServices;
  claimData: ClaimData;
  pods: PodManager;
  logger: Logger;
  /** Resolves when followed files are in the catalog as they are now. It waits only for the renderings of `origins`. */
  catchUp(origins?: string[]): Promise<void>;
  followedApps: FollowedApps;
  runtime: EngineHost & ImageSource;
}

/** nodeControl carries out commands. Each call returns once its request is stored; the workers do the rest. */
export function nodeControl(deps: ControlDeps): NodeControl {
  return {
    async sync(request) {
      await deps.catchUp(request.files.map(({ origin }) => origin));
      deps.followedApps.advance();
      if (request.newSecrets && !request.dryRun) deps.followedApps.takeNewSecrets(declarationsIn(request.files));
      const { plan, result } = previewSync(deps, request, await readMachine(deps, request));
      const applied = request.dryRun ? result : await apply(deps, request, plan, result);
      if (!request.dryRun)
        await podsObserved(
          deps,
          result.changes.filter(({ action }) => action === "unchanged"),
        );
      const [twins] = await Promise.all([otherNodeWarnings(deps, result.changes), deps.services.settled()]);
      const unenforced = (!request.dryRun && deps.policies.problem) || [];
      return { ...applied, warnings: [applied.warnings ?? [], twins, unenforced].flat() };
    },
    async restart(request) {
      await deps.catchUp();
      const facts = appFacts(deps, deps.claimData);
      const entries = (): Entry[] =>
        request.resume ? [] : restartedKeys(deps, request).flatMap((key) => deps.catalog.entries.get(key) ?? []);
      const images = entries().flatMap((entry) => [facts.imagesOf(entry), entry.declaration.pinnedImages ?? {}]);
      const engine = await readEngineImages(deps.runtime, images);
      const restarted = entries();
      const result = restart(deps, request);
      addSystemToScope(deps);
      noteRestart(facts, restarted, engine, deps.clock.now());
      return result;
    },
    debug: async (request) => debug(deps.pods, request),
  };
}

async function apply(deps: ControlDeps, request: SyncRequest, plan: SyncPlan, result: SyncResult): Promise<SyncResult> {
  const { catalog, desired, pods, logger } = deps;
  const withData = request.mode === "delete" && request.volumes;
  const claimDeps = { ...deps, claims: deps.claimData, binder: deps.claims };
  if (withData) refuseIfClaimsStayInUse(plan.after, result.changes);
  const deleted = new Set(request.mode === "delete" ? result.changes.map(keyOf) : []);
  catalog.replace(withoutExpiredRuns(deps, plan.after.contents), plan.apps, (key) => deleted.has(key));
  for (const { declaration, action, reason, after, offImages } of plan.changes) {
    logger.debug(`${describeObject(declaration)}: ${action}${reason ? `, ${reason}` : ""}`, { reason: "Synced" });
    if (after && offImages) deps.workloads.replacePods(after.key, offImages);
    if (after) addToScope(deps, after.key);
  }
  for (const change of result.changes.filter(({ kind, action }) => kind === "Pod" && action === "delete")) {
    const removal = request.mode === "delete" && !change.pending ? "delete" : "withdraw";
    if (!desired.get(change)) pods[removal](change, "a sync removed it", request.graceSeconds);
    pods.addToScope(change);
  }
  addSystemToScope(deps);
  const changes = result.changes.map((change) => withAwaitedUid(deps, change));
  const removedData = withData ? await deleteClaimData(claimDeps, changes) : [];
  deps.followedApps.retryClaims();
  return { ...result, changes, notes: [...result.notes, ...removedData] };
}

/** A Pod that was restarted has another UID than its manifest, and the command must wait for that one. */
function withAwaitedUid({ desired }: ControlDeps, change: SyncChange): SyncChange {
  const isBarePod = change.kind === "Pod" && change.action !== "delete" && !change.workload;
  return isBarePod ? { ...change, uid: desired.get(change)?.pod.metadata.uid ?? change.uid } : change;
}

/** A Job with a generated name is never named again, so nothing of it need outlast its `ttlSecondsAfterFinished`. */
function withoutExpiredRuns({ workloads }: ControlDeps, contents: Contents[]): Contents[] {
  const isExpired = (declaration: Declaration): boolean => {
    const status =
      declaration.kind === "Job" && declaration.object?.metadata.generateName && workloads.view(keyOf(declaration));
    return !!status && status.job?.finishedAt !== undefined && status.pods.length === 0;
  };
  return contents.flatMap((one) =>
    one.declarations.some(isExpired) ? keepDeclarations(one, (declaration) => !isExpired(declaration)) : one,
  );
}

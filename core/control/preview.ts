import type { Listener } from "../host/sockets";
import { type Declaration, formatDiagnostic } from "../model/manifest";
import type { Pod } from "../model/pod";
import type { ClaimData } from "../model/pod-setup";
import type { Policy } from "../model/policy";
import type { SyncRequest, SyncResult } from "../model/sync";
import type { NodeServices } from "../services/node-services";
import type { ServicesReview } from "../services/review";
import { objectKey } from "../sources/entry";
import { planSync, type SyncPlan } from "../sources/sync-plan";
import { leftoverClaimNotes } from "./claim-deletion";
import type { NodeObjects } from "./node-objects";
import { admissionWarnings, listenersFor, type PlannedNode } from "./plan-admission";
import { planNotes } from "./plan-notes";
import { serviceWarnings } from "./plan-services";
import { syncChanges } from "./sync-changes";

/** PlanningNode is all that a sync is planned from. An agent and a dry run with no agent both provide it. */
export interface PlanningNode extends NodeObjects {
  policy: Policy;
  localEngine: boolean;
  claimData: Pick<ClaimData, "list">;
  services: Pick<NodeServices, "state" | "prepareReview">;
  capacity(): PlannedNode["capacity"];
  orphans(): { pod: Pod }[];
}

/** Machine is what a plan must read beforehand, so that nothing is awaited between planning a sync and storing it. */
interface Machine {
  listeners: Listener[];
  reviewServices: ServicesReview;
}

export async function readMachine(node: PlanningNode, request: SyncRequest): Promise<Machine> {
  return {
    listeners: await listenersFor(request, node.localEngine),
    reviewServices: await node.services.prepareReview(request),
  };
}

/** previewSync plans a sync and describes it for the user. It changes nothing. */
export function previewSync(
  node: PlanningNode,
  request: SyncRequest,
  { listeners, reviewServices }: Machine,
): { plan: SyncPlan; result: SyncResult } {
  const files = request.files.map((file) => ({
    ...file,
    declarations: file.declarations.map((one) => withWrittenName(node, one)),
  }));
  const plan = planSync(node.catalog, { ...request, files }, node.policy);
  const claimsAfter = node.claims.preview(plan.after);
  const changes = syncChanges(node, plan, claimsAfter);
  const notes = [...plan.notes, ...planNotes(node, plan, claimsAfter), ...reviewServices(plan.after)];
  if (request.mode === "delete") {
    const deleted = plan.changes.map(({ declaration }) => declaration);
    notes.push(...leftoverClaimNotes({ ...node, claims: node.claimData }, deleted, changes));
  }
  const origins = new Set(request.mode === "delete" ? [] : files.map(({ origin }) => origin));
  const warnings = claimsAfter
    .warnings()
    .filter(({ origin }) => origins.has(origin))
    .map(formatDiagnostic);
  warnings.push(...serviceWarnings(node, plan));
  if (request.dryRun) {
    const planned = { ...node, capacity: node.capacity(), listeners, services: node.services.state };
    warnings.push(...admissionWarnings(plan, changes, { ...planned, records: node.records.all(), claims: plan.after }));
  }
  return { plan, result: { changes, notes, warnings, previewsFollowed: plan.previewsFollowed } };
}

/** A user may type `pod/NAME` as `status` shows it, with the node's name at its end. */
function withWrittenName({ catalog, desired }: NodeObjects, declaration: Declaration): Declaration {
  const written = declaration.kind === "Pod" && !declaration.object && desired.writtenName(declaration);
  return written && catalog.entries.has(objectKey("Pod", written)) ? { ...declaration, ...written } : declaration;
}

import type { SyncPlan } from "../apps/plan";
import { type EngineImages, targetRevision } from "../apps/rollback";
import { planSync } from "../apps/sync-plan";
import type { Listener } from "../host/sockets";
import type { NodeRoutes } from "../ingress/node-routes";
import type { Clock } from "../lib/clock";
import type { App } from "../model/app";
import { type Declaration, formatDiagnostic } from "../model/manifest";
import type { Pod } from "../model/pod";
import type { ClaimData } from "../model/pod-setup";
import type { Policy } from "../model/policy";
import type { ImageSource } from "../model/runtime";
import type { SyncRequest, SyncResult } from "../model/sync";
import type { NodePolicies } from "../network-policy/node-policies";
import type { NodeServices } from "../services/node-services";
import type { ServicesReview } from "../services/review";
import { declarationsIn, objectKey } from "../sources/entry";
import { appFacts } from "./app-facts";
import { leftoverClaimNotes } from "./claim-deletion";
import type { NodeObjects } from "./node-objects";
import { admissionWarnings, listenersFor, type PlannedNode } from "./plan-admission";
import { nameServerNotes } from "./plan-names";
import { planNotes, waitNotes } from "./plan-notes";
import { obstaclesOf } from "./plan-obstacles";
import type { reviewPolicies } from "./plan-policies";
import { serviceWarnings } from "./plan-services";
import { readEngineImages } from "./restart-images";
import { refuseSecondWriter } from "./second-writer";
import { syncChanges } from "./sync-changes";
import { systemChanges } from "./system-changes";

/** PlanningNode is all that a sync is planned from. An agent and a dry run with no agent both provide it. */
export interface PlanningNode extends NodeObjects {
  policy: Policy;
  clock: Clock;
  /** It is absent for a dry run with no agent, which asks no engine. */
  runtime?: Pick<ImageSource, "image">;
  localEngine: boolean;
  claimData: Pick<ClaimData, "list">;
  services: Pick<NodeServices, "state" | "prepareReview">;
  routes: Pick<NodeRoutes, "refuseConflicts" | "review" | "views" | "learn">;
  policies: Pick<NodePolicies, "whyUnenforced" | "problem">;
  capacity(): PlannedNode["capacity"];
  orphans(): { pod: Pod }[];
}

/** Machine is what a plan must read beforehand, so that nothing is awaited between planning a sync and storing it. */
interface Machine {
  listeners: Listener[];
  reviewServices: ServicesReview;
  /** This is loaded only if the node or the request has a NetworkPolicy. */
  reviewPolicies?: typeof reviewPolicies;
  engineImages?: EngineImages;
}

export async function readMachine(node: PlanningNode, request: SyncRequest): Promise<Machine> {
  const { catalog, runtime } = node;
  const target = request.mode === "rollback" ? targetRevision(catalog, request) : undefined;
  const contents = target && catalog.revision(request.app ?? "", target.number);
  const files = contents?.map(({ source, declarations }) => ({ origin: source.origin, declarations })) ?? request.files;
  const hasPolicies = [...catalog.all("NetworkPolicy"), ...declarationsIn(files)].some(
    ({ kind }) => kind === "NetworkPolicy",
  );
  return {
    reviewPolicies: hasPolicies ? (await import("./plan-policies")).reviewPolicies : undefined,
    listeners: await listenersFor({ ...request, files }, node.localEngine),
    reviewServices: await node.services.prepareReview({ ...request, files }),
    engineImages: target && runtime && (await readEngineImages(runtime, Object.values(target.images))),
  };
}

/** previewSync plans a sync and describes it for the user. It changes nothing. */
export function previewSync(
  node: PlanningNode,
  request: SyncRequest,
  { listeners, reviewServices, reviewPolicies, engineImages }: Machine,
): { plan: SyncPlan; result: SyncResult } {
  const files = request.files.map((file) => ({
    ...file,
    declarations: file.declarations.map((one) => withWrittenName(node, one)),
  }));
  const context = { ...appFacts(node, node.claimData), policy: node.policy, now: node.clock.now(), engineImages };
  const plan = planSync(context, { ...request, files });
  const claimsAfter = node.claims.preview(plan.after);
  const { whole = plan } = plan;
  refuseSecondWriter(request, whole, (whole === plan ? claimsAfter : node.claims.preview(whole.after)).folders());
  if (request.mode !== "delete") node.routes.refuseConflicts(whole);
  const changes = syncChanges(node, request, plan, claimsAfter);
  const notes = [...plan.notes, ...planNotes(node, plan, claimsAfter), ...reviewServices(whole.after)];
  if (request.mode === "delete") {
    const deleted = plan.changes.map(({ declaration }) => declaration);
    notes.push(...leftoverClaimNotes({ ...node, claims: node.claimData }, deleted, changes));
  }
  const origins = new Set(request.mode === "delete" ? [] : files.map(({ origin }) => origin));
  const ofClaims = claimsAfter.warnings().filter(({ origin }) => origins.has(origin));
  const warnings = [...(plan.warnings ?? []), ...ofClaims.map(formatDiagnostic), ...serviceWarnings(node, plan)];
  const ofRoutes = node.routes.review(plan, request.dryRun);
  notes.push(...ofRoutes.notes);
  warnings.push(...ofRoutes.warnings);
  const ofPolicies = request.afterSteps ? undefined : reviewPolicies?.(node, request, whole);
  notes.push(...(ofPolicies?.notes ?? []));
  warnings.push(...(ofPolicies?.warnings ?? []));
  let obstacles: string[] | undefined;
  if (request.dryRun) {
    const planned = { ...node, capacity: node.capacity(), listeners, services: node.services.state };
    const refusals = admissionWarnings(plan, changes, { ...planned, records: node.records.all(), claims: plan.after });
    warnings.push(...refusals);
    if (request.mode !== "delete")
      obstacles = obstaclesOf(request, plan, waitNotes(plan, claimsAfter), [...refusals, ...ofRoutes.warnings]);
  }
  const { previewsFollowed, rolledBackTo, steps } = plan;
  const system = systemChanges(node, plan);
  notes.push(...nameServerNotes(node, changes, system));
  const told = {
    notes,
    warnings,
    obstacles,
    previewsFollowed,
    rolledBackTo,
    steps,
    revisions: newRevisions(node, plan),
  };
  return { plan, result: { changes, ...(system.length > 0 && { system }), ...told } };
}

/** A user may type `pod/NAME` as `status` shows it, with the node's name at its end. */
function withWrittenName({ catalog, desired }: NodeObjects, declaration: Declaration): Declaration {
  const written = declaration.kind === "Pod" && !declaration.object && desired.writtenName(declaration);
  return written && catalog.entries.has(objectKey("Pod", written)) ? { ...declaration, ...written } : declaration;
}

function newRevisions({ catalog }: NodeObjects, { apps }: SyncPlan): Record<string, number> {
  const numberOf = (app: App | undefined): number | undefined => app?.revisions.at(-1)?.number;
  return Object.fromEntries(
    apps.flatMap(({ name, app }) => {
      const number = numberOf(app);
      return number && number !== numberOf(catalog.apps.get(name)) ? [[name, number]] : [];
    }),
  );
}

import type { NodeRoutes } from "../ingress/node-routes";
import { lostFilesDiagnostic } from "../lifecycle/lost-files";
import { manifestPods, type NamedPod, podsByName, podView } from "../lifecycle/pod-view";
import type { Diagnostic } from "../model/manifest";
import { fullName, type ObjectName } from "../model/pod";
import type { Policy } from "../model/policy";
import type { DesiredPod, PodRecord } from "../model/record";
import type { PodView, Snapshot } from "../model/view";
import { workloadLabel } from "../model/workload";
import type { NodeServices } from "../services/node-services";
import { serviceViews } from "../services/views";
import type { Catalog } from "../sources/catalog";
import type { ClaimBinder } from "../sources/claim-binder";
import type { PodRecords } from "../store/pod-records";
import type { WorkloadManager } from "../workloads/manager";

export interface Presenter {
  nodeName: string;
  policy: Policy;
  /** This adds what is in no record. */
  live?(uid: string): Pick<PodView, "probes" | "pulls" | "syncProblem" | "lingering">;
}

export function presentPod(
  { holder, successor, earlierTries }: NamedPod,
  { nodeName, policy, live }: Presenter,
): PodView {
  const view = (record: PodRecord): PodView => ({
    ...podView(record, nodeName, policy),
    ...(live?.(record.pod.metadata.uid) ?? { probes: [], pulls: {} }),
  });
  return { ...view(holder), successor: successor && view(successor), earlierTries };
}

export interface NodeContents {
  catalog: Pick<Catalog, "all" | "services" | "problems">;
  claims: Pick<ClaimBinder, "warnings">;
  workloads: Pick<WorkloadManager, "views">;
  records: Pick<PodRecords, "all">;
  services: Pick<NodeServices, "state">;
}

/** presentNode makes a snapshot, with an agent or without. `readErrors` are those of followed files and URLs. */
export function presentNode(
  { catalog, claims, workloads, services, ...node }: NodeContents,
  presenter: Presenter,
  { readErrors, orphans }: { readErrors: Diagnostic[]; orphans: DesiredPod[] },
): Pick<Snapshot, "pods" | "services" | "workloads" | "problems"> {
  const records = node.records.all();
  const pods = podsByName(records).map((named) => presentPod(named, presenter));
  return {
    pods,
    services: catalog.services().length > 0 ? serviceViews(catalog, services.state, manifestPods(records)) : [],
    workloads: workloads.views(),
    problems: [
      ...readErrors,
      ...catalog.problems(),
      ...claims.warnings(),
      ...orphans.map(orphanDiagnostic),
      ...pods.flatMap(lingeringDiagnostics),
      ...records.flatMap((record) => lostFilesDiagnostic(record) ?? []),
    ],
  };
}

export function presentRoutes(node: Pick<NodeRoutes, "views">): Pick<Snapshot, "routes"> {
  const routes = node.views();
  return routes.length > 0 ? { routes } : {};
}

function lingeringDiagnostics({ pod: { metadata }, lingering }: PodView): Diagnostic[] {
  if (!lingering) return [];
  const successors = lingering.awaits.map((one) => workloadLabel({ kind: one.kind, metadata: one })).join(" or ");
  const stays = `is in no manifest any more, and runs on until Service ${lingering.service} has an available pod of ${successors}`;
  const message = `${stays}. To remove it now, run: ${deleteCommand(metadata)}`;
  return [{ origin: `pod ${fullName(metadata)}`, severity: "warning", message }];
}

function deleteCommand({ namespace, name }: ObjectName): string {
  return `podwright sync --delete -n ${namespace} pod/${name}`;
}

function orphanDiagnostic({ pod: { metadata } }: DesiredPod): Diagnostic {
  return {
    origin: `pod ${fullName(metadata)}`,
    severity: "warning",
    message: `has containers but no known manifest, so nothing restarts it. Give podwright its manifest again, or run: ${deleteCommand(metadata)}`,
  };
}

import { lostFilesDiagnostic } from "../lifecycle/lost-files";
import { manifestPods, type NamedPod, podsByName, podView } from "../lifecycle/pod-view";
import type { Diagnostic, Service } from "../model/manifest";
import { fullName } from "../model/pod";
import type { Policy } from "../model/policy";
import type { DesiredPod, PodRecord } from "../model/record";
import type { ServicesState } from "../model/service";
import type { PodView, Snapshot } from "../model/view";
import { serviceViews } from "../services/views";

export interface Presenter {
  nodeName: string;
  policy: Policy;
  /** What only a running worker knows. */
  live?(uid: string): Pick<PodView, "probes" | "pulls" | "syncProblem">;
}

export function presentPod({ holder, successor }: NamedPod, { nodeName, policy, live }: Presenter): PodView {
  const view = (record: PodRecord): PodView => ({
    ...podView(record, nodeName, policy),
    ...(live?.(record.pod.metadata.uid) ?? { probes: [], pulls: {} }),
  });
  return { ...view(holder), successor: successor && view(successor) };
}

export interface NodeContents {
  records: PodRecord[];
  services: Service[];
  servicesState: ServicesState;
  problems: Diagnostic[];
  orphans: DesiredPod[];
}

export function presentNode(
  contents: NodeContents,
  presenter: Presenter,
): Pick<Snapshot, "pods" | "services" | "problems"> {
  const { records, services, problems, orphans } = contents;
  return {
    pods: podsByName(records).map((named) => presentPod(named, presenter)),
    services: services.length > 0 ? serviceViews(services, contents.servicesState, manifestPods(records)) : [],
    problems: [
      ...problems,
      ...orphans.map(orphanDiagnostic),
      ...records.flatMap((record) => lostFilesDiagnostic(record) ?? []),
    ],
  };
}

function orphanDiagnostic({ pod: { metadata } }: DesiredPod): Diagnostic {
  const remove = `podwright sync --delete -n ${metadata.namespace} pod/${metadata.name}`;
  return {
    origin: `pod ${fullName(metadata)}`,
    severity: "warning",
    message: `has containers but no known manifest, so nothing restarts it. Give podwright its manifest again, or run: ${remove}`,
  };
}

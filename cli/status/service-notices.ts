import { fullName } from "../../core/model/pod";
import { namesOnlyNote, resolveTarget } from "../../core/model/service";
import type { NodeView, PodView, ServiceView, Snapshot } from "../../core/model/view";

/** Connects to each Service's TCP `targetPort` on one of its pods, and adds a problem where that is refused. */
export async function withClosedPorts(
  services: ServiceView[],
  snapshot: Snapshot,
  node: Pick<NodeView, "probe">,
): Promise<ServiceView[]> {
  const pods = new Map(snapshot.pods.map((view) => [fullName(view.pod.metadata), view]));
  const hints = new Map<string, string | undefined>();
  const checked: ServiceView[] = [];
  for (const service of services) {
    const { namespace, ready, notReady, portMappings, problems } = service;
    const view = pods.get(fullName({ namespace, name: [...ready, ...notReady][0]?.pod ?? "" }));
    const closed: string[] = [];
    for (const { port, protocol, targetPort } of portMappings) {
      const target = view && protocol === "TCP" ? resolveTarget(view.pod, targetPort, protocol) : undefined;
      if (!view || target === undefined || snapshot.engineError) continue;
      const key = `${view.pod.metadata.uid} ${target}`;
      if (!hints.has(key)) hints.set(key, await whyClosed(node, view, target));
      if (hints.get(key))
        closed.push(`port ${port} leads to port ${target} of pod ${view.pod.metadata.name}. ${hints.get(key)}`);
    }
    checked.push({ ...service, problems: [...problems, ...closed] });
  }
  return checked;
}

async function whyClosed(node: Pick<NodeView, "probe">, { pod }: PodView, port: number): Promise<string | undefined> {
  const { namespace, name } = pod.metadata;
  const target = { namespace, name, container: pod.spec.containers[0]?.name ?? "" };
  // It fails for a container that is not running, which the pod's own status explains.
  return (await node.probe(target, { tcpSocket: { port } }).catch(() => undefined))?.hint;
}

export function serviceNotices(services: ServiceView[]): { label: "warning" | "note"; text: string }[] {
  const namesOnly = services.find((service) => service.namesOnly)?.namesOnly;
  return [
    ...services.flatMap((service) =>
      service.problems.map((problem) => ({
        label: "warning" as const,
        text: `Service ${fullName(service)}: ${problem}`,
      })),
    ),
    ...(namesOnly ? [{ label: "note" as const, text: namesOnlyNote(namesOnly) }] : []),
  ];
}

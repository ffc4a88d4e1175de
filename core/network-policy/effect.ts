import { KUBE_DNS } from "../model/dns";
import { isSystem } from "../model/manifest";
import type { NetworkPolicy } from "../model/network-policy";
import { allContainers, fullName, type Pod } from "../model/pod";
import { portText, protocolOf, resolveTarget, selectorOf, targetPortOf } from "../model/service";
import { workloadLabel } from "../model/workload";
import type { Catalog } from "../sources/catalog";
import type { PodRecords } from "../store/pod-records";
import { type Connection, isAllowed, type Party, type PolicySet } from "./policy-set";

const MOST_NAMED = 8;

type Port = NonNullable<Connection["port"]>;

/** A DeclaredParty stands for the pods of one workload, or for a Pod. */
export interface DeclaredParty extends Party {
  key: string;
  label: string;
  pod: Pod;
  isSystem: boolean;
  /** Its containers declare these ports, or Services lead to them. */
  ports: Port[];
}

/** An address that is set aside for documentation stands for the hosts that no `ipBlock` names in particular. */
export const OTHER_HOSTS = { label: "other hosts", addresses: ["192.0.2.255"], ports: [] };

export function isNameServer({ isSystem, pod }: DeclaredParty): boolean {
  return isSystem && pod.metadata.labels?.["k8s-app"] === KUBE_DNS.name;
}

export function partiesIn(catalog: Catalog, records: Pick<PodRecords, "named">): DeclaredParty[] {
  return [...catalog.entries.values()].flatMap((entry) => {
    const { key, object, pods, template } = entry;
    const pod = pods[0] ?? template;
    if (!pod || pod.spec.hostNetwork) return [];
    const declared = allContainers(pod)
      .flatMap(({ ports = [] }) => ports)
      .map((port) => ({ protocol: protocolOf(port), port: port.containerPort }));
    const served = catalog
      .services()
      .flatMap((service) => (selectorOf(service)(pod) ? (service.spec?.ports ?? []) : []))
      .flatMap((one) => {
        const port = resolveTarget(pod, targetPortOf(one), protocolOf(one));
        return port ? { protocol: protocolOf(one), port } : [];
      });
    return {
      key,
      label: `${pod.metadata.namespace}/${workloadLabel(object)}`,
      pod,
      addresses: records.named(pod.metadata).flatMap(({ sandbox }) => sandbox?.ip ?? []),
      isSystem: isSystem(entry),
      ports: [...new Map([...declared, ...served].map((port) => [portText(port), port])).values()],
    };
  });
}

export function listed(names: string[]): string {
  const more = names.length > MOST_NAMED ? ` and ${names.length - MOST_NAMED} more` : "";
  return names.slice(0, MOST_NAMED).join(", ") + more;
}

/**
 * cutConnections says which connections `before` allows and `after` does not. It has a line for each destination and its
 * blocking policies, with the sources that lose it.
 */
export function cutConnections(before: PolicySet, after: PolicySet, parties: DeclaredParty[]): string[] {
  const ends: (Party & { label: string; ports: Port[] })[] = [...parties, OTHER_HOSTS];
  const blocking = (connection: Connection): NetworkPolicy[] =>
    [after.verdict(connection, "ingress"), after.verdict(connection, "egress")].find((one) => !isAllowed(one))
      ?.isolatedBy ?? [];
  const nameServer = parties.find(isNameServer);
  return ends.flatMap((to) => {
    const sources = new Map<string, string[]>();
    for (const from of ends.filter((end) => end !== to && end !== nameServer)) {
      const connections = to.ports.length > 0 ? to.ports.map((port) => ({ from, to, port })) : [{ from, to }];
      const cut: Connection[] = connections.filter((one) => !after.allows(one) && before.allows(one));
      if (cut.length === 0) continue;
      const policies = new Set(cut.flatMap(blocking).map(({ metadata }) => fullName(metadata)));
      const ports = cut.flatMap(({ port }) => (port ? portText(port) : []));
      const where = ports.length > 0 ? ` on ${listed(ports)}` : "";
      sources
        .getOrInsert(`NetworkPolicy ${[...policies].join(", ")} blocks new connections to ${to.label}${where}`, [])
        .push(from.label);
    }
    return [...sources].map(([what, labels]) => `${what} from ${listed(labels)}`);
  });
}

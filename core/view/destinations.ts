import type { Direction } from "../model/network-policy";
import { fullName } from "../model/pod";
import type { PolicyVerdict, ReachReport } from "../model/reach";
import { portText, resolveTarget } from "../model/service";
import { traitsOf } from "../model/source-traits";
import type { PodView, ServiceView, Snapshot } from "../model/view";
import { type Connection, isAllowed, type Party, type PolicySet } from "../network-policy/policy-set";
import { portsOf } from "../podspec/sandbox-config";

export interface Dialled {
  address: string;
  port: number;
  protocol: string;
}

export interface Surroundings extends Pick<Snapshot, "pods" | "services"> {
  policies: PolicySet;
  nodeAddresses: string[];
}

interface Translated {
  address: string;
  port: number;
}

/** destinationsOf says where a pod's connection ends up, and what the policies say of each of those places. */
export function destinationsOf(
  node: Surroundings,
  source: PodView,
  dialled: Dialled,
): Pick<ReachReport, "service" | "destinations"> {
  const running = node.pods.filter(({ sandbox, pod }) => sandbox && !pod.spec.hostNetwork);
  const isLoopback = dialled.address.startsWith("127.") || dialled.address === "::1";
  const isToNode = node.nodeAddresses.includes(dialled.address) && (!isLoopback || !!source.pod.spec.hostNetwork);
  const [served] = node.services.flatMap((service) => {
    const port = servicePortOf(service, dialled, isToNode);
    return port === undefined ? [] : { service, ends: backendsOf(service, { ...dialled, port }, node.pods) };
  });
  const published = (isToNode ? running : []).flatMap(({ pod }) => publishedBy(pod, dialled));
  const ends = served?.ends ?? (published.length > 0 ? published : [dialled]);

  const from = partyOf(source);
  const destinations = ends.map(({ address, port }) => {
    const view = isLoopback && !isToNode ? source : running.find(({ pod }) => pod.status.podIP === address);
    const connection = {
      from,
      to: view ? partyOf(view) : { addresses: [address] },
      port: { protocol: dialled.protocol, port },
    };
    const isExempt = (direction: Direction): boolean =>
      view?.pod.metadata.uid === source.pod.metadata.uid || (direction === "ingress" && !!source.pod.spec.hostNetwork);
    const verdict = (direction: Direction): PolicyVerdict =>
      isExempt(direction) ? { allowed: true, isolatedBy: [] } : verdictOf(node.policies, connection, direction);
    return {
      address,
      port,
      pod: view && fullName(view.pod.metadata),
      egress: verdict("egress"),
      ingress: verdict("ingress"),
    };
  });
  return { service: served && fullName(served.service), destinations };
}

/** A cluster's pod is left to the cluster's own policies. */
function partyOf(view: PodView): Party {
  const { podIP } = view.pod.status;
  return { pod: traitsOf(view).objects === "catalog" ? view.pod : undefined, addresses: podIP ? [podIP] : [] };
}

/** Returns the Service's port that a connection goes to, if the address or the open port is that Service's. */
function servicePortOf({ clusterIP, openPorts }: ServiceView, dialled: Dialled, isToNode: boolean): number | undefined {
  if (clusterIP === dialled.address) return dialled.port;
  return openPorts.find(
    (open) => portText(open) === portText(dialled) && (open.address ? open.address === dialled.address : isToNode),
  )?.servicePort;
}

function backendsOf({ namespace, portMappings, ready }: ServiceView, dialled: Dialled, pods: PodView[]): Translated[] {
  const { targetPort = dialled.port } = portMappings.find((mapping) => portText(mapping) === portText(dialled)) ?? {};
  return ready.flatMap(({ ip, pod: name }) => {
    const pod = pods.find(({ pod: { metadata } }) => metadata.namespace === namespace && metadata.name === name)?.pod;
    const port = pod ? resolveTarget(pod, targetPort, dialled.protocol) : Number(targetPort) || dialled.port;
    return port === undefined ? [] : { address: ip, port };
  });
}

function publishedBy(pod: PodView["pod"], { address, port, protocol }: Dialled): Translated[] {
  return portsOf(pod)
    .filter((one) => one.hostPort === port && one.protocol === protocol.toLowerCase())
    .filter(({ hostIP = address }) => [address, "0.0.0.0", "::"].includes(hostIP))
    .map(({ containerPort }) => ({ address: pod.status.podIP ?? "", port: containerPort }));
}

function verdictOf(policies: PolicySet, connection: Connection, direction: Direction): PolicyVerdict {
  const verdict = policies.verdict(connection, direction);
  const rule = verdict.allowedBy;
  return {
    allowed: isAllowed(verdict),
    isolatedBy: verdict.isolatedBy.map(({ metadata }) => fullName(metadata)),
    allowedBy: rule && { policy: fullName(rule.policy.metadata), rule: `spec.${direction}[${rule.index}]` },
  };
}

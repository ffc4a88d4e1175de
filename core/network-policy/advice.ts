import type { NetworkPolicyPeer } from "kubernetes-types/networking/v1";
import { usesClusterNames } from "../model/dns";
import { type Diagnostic, whereIs } from "../model/manifest";
import { type Direction, NAMESPACE_NAME_LABEL, peerPath } from "../model/network-policy";
import { fullName } from "../model/pod";
import type { PodRecord } from "../model/record";
import type { Catalog } from "../sources/catalog";
import { objectKey } from "../sources/entry";
import { type DeclaredParty, isNameServer, listed, OTHER_HOSTS } from "./effect";
import { isAllowed, type Party, type PolicySet, type Rule } from "./policy-set";

const DNS_PORT = { protocol: "UDP", port: 53 };

/** A Role is a job that a system pod does here, and that a policy may expect of a pod with other names. */
interface Role {
  name: string;
  /** The system pod has this label. */
  label: [key: string, value: string];
  /** The rules that allow it are of this direction. */
  direction: Direction;
  port?: typeof DNS_PORT;
  /** Tells whether a peer of a rule is meant for whoever has this role. */
  isMeant(peer: NetworkPolicyPeer, rule: Rule): boolean;
}

const ROLES: Role[] = [
  {
    name: "the front door",
    label: ["app.kubernetes.io/name", "traefik"],
    direction: "ingress",
    isMeant: (peer) => /ingress|traefik|kube-system|haproxy|contour|envoy|kong|gateway/i.test(JSON.stringify(peer)),
  },
  {
    name: "the DNS server",
    label: ["k8s-app", "kube-dns"],
    direction: "egress",
    port: DNS_PORT,
    isMeant: (peer, rule) =>
      rule.ports.length > 0
        ? rule.ports.some(({ port }) => port === DNS_PORT.port)
        : /dns|kube-system/i.test(JSON.stringify(peer)),
  },
];

/**
 * systemAdvice names each rule, in these namespaces, that is meant for an ingress controller or a DNS server but selects no
 * pod here, and so keeps podwright's own from a pod.
 */
export function systemAdvice(
  set: PolicySet,
  parties: DeclaredParty[],
  catalog: Catalog,
  namespaces: Set<string>,
): Diagnostic[] {
  const policies = set.objects.policies.filter(({ metadata }) => namespaces.has(metadata.namespace));
  return ROLES.flatMap((role) => {
    const { direction, port } = role;
    const [key, value] = role.label;
    const system = parties.find(({ pod, isSystem }) => isSystem && pod.metadata.labels?.[key] === value);
    if (!system) return [];
    const isBlocked = (party: DeclaredParty, rule: Rule): boolean => {
      const verdict = set.verdict(
        direction === "ingress" ? { from: system, to: party } : { from: party, to: system, port },
        direction,
      );
      return party !== system && verdict.isolatedBy.includes(rule.policy) && !isAllowed(verdict);
    };
    return set.rulesOf(policies, direction).flatMap((rule) => {
      const index = rule.peers.findIndex(
        (peer) => role.isMeant(peer, rule) && !parties.some(({ pod }) => rule.selects(pod, [peer])),
      );
      const blocked = index >= 0 ? parties.find((party) => isBlocked(party, rule)) : undefined;
      const entry = catalog.entries.get(objectKey("NetworkPolicy", rule.policy.metadata));
      if (!blocked || !entry) return [];
      const field = peerPath(direction, rule.index, index);
      const namespace = `namespaceSelector: {matchLabels: {${NAMESPACE_NAME_LABEL}: ${system.pod.metadata.namespace}}}`;
      const effect =
        direction === "ingress"
          ? `${role.name} cannot reach ${blocked.label}`
          : `${blocked.label} cannot reach ${role.name}`;
      const message = `selects no pod here, so ${effect}. Change it to {${namespace}, podSelector: {matchLabels: {${key}: ${value}}}}`;
      const { origin, line } = whereIs(entry.source.origin, entry.declaration);
      return { origin, line: entry.declaration.peerLines?.[field] ?? line, field, message };
    });
  });
}

/** Names the running pods that may ask the DNS server, but which an earlier release started without it, and which may not ask the machine's. */
export function restartAdvice(set: PolicySet, parties: DeclaredParty[], running: PodRecord[]): string[] {
  const server = parties.find(isNameServer);
  const stranded = running.filter(({ pod, nameServer, awaitsNameServer }) => {
    const mayAsk = (to: Party): boolean => set.allows({ from: { pod, addresses: [] }, to, port: DNS_PORT });
    return (
      server && !nameServer && !awaitsNameServer && usesClusterNames(pod) && mayAsk(server) && !mayAsk(OTHER_HOSTS)
    );
  });
  if (stranded.length === 0) return [];
  const names = listed(stranded.map(({ pod }) => fullName(pod.metadata)));
  const cause =
    "a NetworkPolicy allows look-ups only at podwright's DNS server, and these pods were started without it";
  return [`${cause}: ${names}. Restart them with \`podwright restart\``];
}

import type * as networking from "kubernetes-types/networking/v1";
import { parseCidr } from "../lib/address-range";
import { DIRECTIONS, directionsOf, type Namespace, type NetworkPolicy } from "../model/network-policy";
import type { Metadata } from "../model/pod";
import { checkLabelSelector } from "./checks/metadata";
import { checkPortOrName, checkRange, requireText, type TextRule } from "./checks/rules";
import type { Field } from "./field";

const CIDR: TextRule = {
  test: (text) => parseCidr(text) !== undefined,
  wanted: "a range such as 192.168.1.0/24, or 192.168.1.7/32 for one address",
};

export function readNamespace(metadata: Metadata): Namespace {
  return { apiVersion: "v1", kind: "Namespace", metadata };
}

export function readNetworkPolicy(root: Field<networking.NetworkPolicy>, metadata: Metadata): NetworkPolicy {
  const spec = root.get("spec");
  checkLabelSelector(spec.get("podSelector"));
  const types = spec.get("policyTypes").items();
  for (const type of types) requireText(type);
  for (const peer of peersOf(root)) checkPeer(peer);
  for (const direction of DIRECTIONS) {
    const rules = spec.get(direction) as Field<{ ports?: networking.NetworkPolicyPort[] }[]>;
    for (const rule of rules.items()) for (const port of rule.get("ports").items()) checkPolicyPort(port);
    if (rules.items().length > 0 && !directionsOf({ spec: spec.value }).includes(direction))
      rules.note("has no effect, since policyTypes does not list it");
  }
  return { ...root.value, apiVersion: "networking.k8s.io/v1", kind: "NetworkPolicy", metadata };
}

/** Returns the line of each of a policy's peers, by its `peerPath`. */
export function peerLinesOf(root: Field<networking.NetworkPolicy>): Record<string, number> {
  return Object.fromEntries(peersOf(root).map(({ path, line }) => [path, line]));
}

function peersOf(root: Field<networking.NetworkPolicy>): Field<networking.NetworkPolicyPeer>[] {
  const [ingress, egress] = [root.get("spec").get("ingress").items(), root.get("spec").get("egress").items()];
  const lists = [...ingress.map((rule) => rule.get("from")), ...egress.map((rule) => rule.get("to"))];
  return lists.flatMap((list) => list.items());
}

function checkPeer(peer: Field<networking.NetworkPolicyPeer>): void {
  const selectors = [peer.get("podSelector"), peer.get("namespaceSelector")].filter(({ present }) => present);
  for (const selector of selectors) checkLabelSelector(selector);
  const block = peer.get("ipBlock");
  if (!block.present) {
    if (selectors.length === 0) peer.error("needs a podSelector, a namespaceSelector or an ipBlock. {} selects all");
    return;
  }
  if (selectors.length > 0) block.error('cannot be in one item with a selector. Begin a new item with "- "');
  requireText(block.get("cidr"), CIDR);
  const whole = parseCidr(block.value?.cidr ?? "");
  for (const except of block.get("except").items()) {
    requireText(except, CIDR);
    const hole = parseCidr(except.value ?? "");
    if (!whole || !hole) continue;
    const isWithin = hole.family === whole.family && hole.first >= whole.first && hole.last <= whole.last;
    if (!isWithin || Bun.deepEquals(hole, whole)) except.error(`must be a part of ${block.value?.cidr}`);
  }
}

function checkPolicyPort(field: Field<networking.NetworkPolicyPort>): void {
  const [port, endPort] = [field.get("port"), field.get("endPort")];
  if (port.present) checkPortOrName(port);
  if (!endPort.present) return;
  if (typeof port.value === "number") checkRange(endPort, port.value, 65_535);
  else endPort.error("needs a port that is a number. Add one, or remove endPort");
}

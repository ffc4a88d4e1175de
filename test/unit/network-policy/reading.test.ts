import { expect, test } from "bun:test";
import { errorsOf, notesOf, object } from "../manifests/support";

const policy = (spec: string) => object("NetworkPolicy", `spec: {podSelector: {}, ${spec}}`, "networking.k8s.io/v1");
const from = (peer: string) => policy(`ingress: [{from: [${peer}]}]`);
const port = (fields: string) => policy(`egress: [{ports: [{${fields}}]}]`);

test.each([
  [from("{}"), "from[0]: needs a podSelector, a namespaceSelector or an ipBlock"],
  [from("{podSelector: {}, ipBlock: {cidr: 10.0.0.0/8}}"), "ipBlock: cannot be in one item with a selector"],
  [from("{ipBlock: {cidr: 10.0.0.1}}"), "192.168.1.7/32 for one address"],
  [from("{ipBlock: {cidr: 10.0.0.0/33}}"), "ipBlock.cidr"],
  [from("{ipBlock: {cidr: 10.0.0.0/8, except: [11.0.0.0/24]}}"), "except[0]: must be a part of 10.0.0.0/8"],
  [from("{ipBlock: {cidr: 10.0.0.0/8, except: [10.0.0.0/8]}}"), "except[0]: must be a part of 10.0.0.0/8"],
  [from("{ipBlock: {cidr: '::/0', except: [10.0.0.0/8]}}"), "except[0]: must be a part of ::/0"],
  [from("{podSelector: {app: web}}"), "podSelector.app: is not a field"],
  [from("{namespaceSelector: {matchExpressions: [{key: a, operator: Is}]}}"), 'operator: cannot be "Is"'],
  [port("port: 0"), "ports[0].port"],
  [port("port: 90, endPort: 80"), "ports[0].endPort"],
  [port("port: web, endPort: 80"), "endPort: needs a port that is a number"],
  [port("protocol: ICMP"), "ports[0].protocol"],
  [policy("policyTypes: [ingress]"), "policyTypes[0]"],
  [policy("policyTypes: ['']"), "policyTypes[0]"],
])("a mistake is an error: %#", (source, message) => {
  expect(errorsOf(source)).toEqual([expect.stringContaining(message)]);
});

test("rules that policyTypes leaves out get a note", () => {
  expect(notesOf(policy("policyTypes: [Ingress], egress: [{}]"))).toEqual([
    "m.yaml:4: spec.egress: has no effect, since policyTypes does not list it",
  ]);
});

test("what tools print is read with no word: an empty status, finalizers, and a Namespace twice", () => {
  const namespace = object("Namespace", "spec: {finalizers: [kubernetes]}\nstatus: {phase: Active}");
  expect(notesOf([`${policy("ingress: []")}status: {}\n`, namespace, namespace].join("---\n"))).toEqual([]);
});

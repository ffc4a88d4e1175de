import type { Random } from "../simulation/random";
import { namespaceObject, networkPolicy } from "./network-policies";

// This file has nine pods, random NetworkPolicies for them, and a model of what the API's text says that they mean. The
// model shares no code with podwright.

export const MODEL_PORTS = [
  { protocol: "TCP", port: 80 },
  { protocol: "TCP", port: 81 },
  { protocol: "UDP", port: 80 },
];

/** Each of three namespaces has the pods a, b and c. The name `web` is port 81 in c, and port 80 in the others. */
export const MODEL_PODS = ["x", "y", "z"].flatMap((namespace) =>
  ["a", "b", "c"].map((name) => ({
    namespace,
    name,
    labels: { app: name, ...(name !== "b" && { tier: namespace === "z" ? "back" : "front" }) },
    ports: [
      { name: "web", protocol: "TCP", containerPort: name === "c" ? 81 : 80 },
      ...(name === "a" ? [{ name: "game", protocol: "UDP", containerPort: 80 }] : []),
    ],
  })),
);

export type ModelPod = (typeof MODEL_PODS)[number] & { ip: string };

/** Returns the same Namespaces and policies by name for every seed, so that one sync replaces the last. */
export function randomPolicies(random: Random, ips: string[]) {
  const some = <T>(most: number, make: () => T) => Array.from({ length: random.below(most + 1) }, make);
  const selector = (labels: Record<string, string[]>) => {
    const [key, values] = random.pick(Object.entries(labels));
    const operator = random.pick(["In", "NotIn", "Exists", "DoesNotExist"]);
    const expression = {
      key,
      operator,
      values: operator.endsWith("In") ? [random.pick(values), random.pick(values)] : undefined,
    };
    return random.pick([{}, { matchLabels: { [key]: random.pick(values) } }, { matchExpressions: [expression] }]);
  };
  const podSelector = () => selector({ app: ["a", "b", "c"], tier: ["front", "back"] });
  const namespaceSelector = () => selector({ "kubernetes.io/metadata.name": ["x", "y", "z"], team: ["red", "blue"] });
  const ipBlock = () => {
    const cidr = random.pick(["0.0.0.0/0", `${ips[0]}/24`, `${random.pick(ips)}/30`, "fd00::/8"]);
    const isWide = /\/(0|24)$/.test(cidr);
    return { cidr, except: isWide ? some(2, () => `${random.pick(ips)}/${random.pick([30, 31, 32])}`) : undefined };
  };
  const peer = () =>
    random.pick([
      { podSelector: podSelector() },
      { namespaceSelector: namespaceSelector() },
      { podSelector: podSelector(), namespaceSelector: namespaceSelector() },
      { ipBlock: ipBlock() },
    ]);
  const port = () => ({
    protocol: random.pick([undefined, "TCP", "UDP"]),
    ...random.pick([
      {},
      { port: 80 },
      { port: 81 },
      { port: "web" },
      { port: "game" },
      { port: 79, endPort: 80 },
      { port: 81, endPort: 90 },
    ]),
  });
  const policies = ["x", "y", "z"].flatMap((namespace) =>
    ["first", "second"].map((name) => {
      const spec = {
        podSelector: random.chance(0.25) ? { matchLabels: { app: "none" } } : podSelector(),
        policyTypes: random.pick([undefined, ["Ingress"], ["Egress"], ["Ingress", "Egress"]]),
        ingress: some(3, () => ({ from: some(2, peer), ports: some(2, port) })),
        egress: some(3, () => ({ to: some(2, peer), ports: some(2, port) })),
      };
      return networkPolicy(name, spec, namespace);
    }),
  );
  // The namespace z has no object.
  const namespaces = ["x", "y"].map((name) =>
    namespaceObject(name, random.maybe(0.8, { team: random.pick(["red", "blue"]) })),
  );
  return { policies, namespaces };
}

function matches(selector, labels) {
  const expressions = [
    ...Object.entries(selector.matchLabels ?? {}).map(([key, value]) => ({ key, operator: "In", values: [value] })),
    ...(selector.matchExpressions ?? []),
  ];
  return expressions.every(({ key, operator, values }) => {
    if (operator === "Exists") return key in labels;
    if (operator === "DoesNotExist") return !(key in labels);
    return operator === "In" ? values.includes(labels[key]) : !values.includes(labels[key]);
  });
}

function inCidr(cidr: string, ip: string) {
  const bits = (address: string) =>
    address
      .split(".")
      .map((part) => Number(part).toString(2).padStart(8, "0"))
      .join("");
  const [base = "", length] = cidr.split("/");
  return !base.includes(":") && bits(ip).startsWith(bits(base).slice(0, Number(length)));
}

/** Tells whether the policies let one pod open a connection to a port of another. */
export function modelAllows(
  { policies, namespaces }: ReturnType<typeof randomPolicies>,
  from: ModelPod,
  to: ModelPod,
  { protocol, port }: (typeof MODEL_PORTS)[number],
) {
  const portFits = (wanted) => {
    if ((wanted.protocol ?? "TCP") !== protocol) return false;
    if (wanted.port === undefined) return true;
    if (typeof wanted.port === "number") return port >= wanted.port && port <= (wanted.endPort ?? wanted.port);
    return to.ports.some((one) => one.name === wanted.port && one.protocol === protocol && one.containerPort === port);
  };
  const peerFits = (peer, home: string, other: ModelPod) => {
    if (peer.ipBlock)
      return inCidr(peer.ipBlock.cidr, other.ip) && !peer.ipBlock.except?.some((hole) => inCidr(hole, other.ip));
    const given = namespaces.find(({ metadata }) => metadata.name === other.namespace)?.metadata.labels;
    const labels = { ...given, "kubernetes.io/metadata.name": other.namespace };
    if (!(peer.namespaceSelector ? matches(peer.namespaceSelector, labels) : other.namespace === home)) return false;
    return !peer.podSelector || matches(peer.podSelector, other.labels);
  };
  const passes = (type: string, own: ModelPod, other: ModelPod) => {
    const applying = policies.filter(({ metadata, spec }) => {
      const types = spec.policyTypes ?? (spec.egress?.length ? ["Ingress", "Egress"] : ["Ingress"]);
      return metadata.namespace === own.namespace && types.includes(type) && matches(spec.podSelector, own.labels);
    });
    const rules = applying.flatMap(({ spec }) =>
      type === "Ingress"
        ? (spec.ingress ?? []).map((rule) => ({ peers: rule.from, ports: rule.ports }))
        : (spec.egress ?? []).map((rule) => ({ peers: rule.to, ports: rule.ports })),
    );
    return (
      applying.length === 0 ||
      rules.some(
        ({ peers = [], ports = [] }) =>
          (ports.length === 0 || ports.some(portFits)) &&
          (peers.length === 0 || peers.some((peer) => peerFits(peer, own.namespace, other))),
      )
    );
  };
  return from === to || (passes("Egress", from, to) && passes("Ingress", to, from));
}

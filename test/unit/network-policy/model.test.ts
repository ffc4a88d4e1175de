import { expect, test } from "bun:test";
import { inRange } from "../../../core/lib/address-range";
import { hasPort, type PolicyTable } from "../../../core/model/network-policy";
import { PolicyIndex } from "../../../core/network-policy/policy-index";
import { PolicySet } from "../../../core/network-policy/policy-set";
import { Random } from "../../simulation/random";
import { MODEL_PODS, MODEL_PORTS, modelAllows, randomPolicies } from "../../support/policy-model";

const nine = MODEL_PODS.map((one, index) => {
  const { namespace, name, labels, ports } = one;
  const ip = `172.17.0.${index + 2}`;
  const pod = { metadata: { namespace, name, labels }, spec: { containers: [{ ports }] } };
  return { ...one, ip, pod, addresses: [ip], wiring: { addresses: [ip] }, proxiedPorts: [] };
});

function drawn(seed: number) {
  const random = new Random(seed);
  const objects = randomPolicies(
    random,
    nine.map(({ ip }) => ip),
  );
  const namespaces = new Map(objects.namespaces.map(({ metadata }) => [metadata.name, metadata.labels ?? {}]));
  return { random, objects, set: new PolicySet({ policies: objects.policies, namespaces }) };
}

function tableAllows({ isolations }: PolicyTable, from, to, port) {
  return isolations.every(({ direction, pods, grants }) => {
    const [subject, peer] = direction === "egress" ? [from, to] : [to, from];
    const fits = ({ pod, range }) => (pod ? pod === peer.wiring : !range || inRange(range, peer.ip));
    return !pods.includes(subject.wiring) || grants.some((grant) => fits(grant) && hasPort(grant.ports, port));
  });
}

test("verdicts, and the table while pods come and go, agree with the model of the API for 300 seeds", () => {
  for (let seed = 0; seed < 300; seed++) {
    const { random, objects, set } = drawn(seed);
    const index = new PolicyIndex(set);
    const present = new Set<(typeof nine)[number]>();
    for (let step = 0; step < 25; step++) {
      const member = random.pick(nine);
      if (present.delete(member)) index.remove(member);
      else if (present.add(member)) index.add(member);
      index.table();
    }
    const table = index.table();
    const wrong = [...present].flatMap((from) =>
      [...present].flatMap((to) =>
        MODEL_PORTS.flatMap((port) => {
          const allowed = modelAllows(objects, from, to, port);
          const agree = set.allows({ from, to, port }) === allowed && tableAllows(table, from, to, port) === allowed;
          return from === to || agree ? [] : `seed ${seed}: ${from.ip} to ${to.ip} on ${JSON.stringify(port)}`;
        }),
      ),
    );
    expect(wrong).toEqual([]);
  }
});

test("a pod that comes leaves the isolations that it has no part in as they are", () => {
  const policy = (namespace) => ({
    metadata: { namespace, name: "own" },
    spec: { ingress: [{ from: [{ podSelector: {} }] }] },
  });
  const index = new PolicyIndex(new PolicySet({ policies: ["x", "y", "z"].map(policy), namespaces: new Map() }));
  for (const member of nine.slice(0, -1)) index.add(member);
  const before = index.table().isolations;
  index.add(nine[8]);
  expect(index.table().isolations.map((one, at) => one === before[at])).toEqual([true, true, false]);
});

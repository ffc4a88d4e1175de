import { expect, test } from "bun:test";
import { chainPrefix, emptyRuleset } from "../../../core/firewall/chains";
import { parseFirewall, restoreScript } from "../../../core/firewall/iptables";
import { serviceRules } from "../../../core/firewall/service-rules";
import type { RoutingTable, ServiceRoute } from "../../../core/model/routing-table";
import { mayLeaveStaleFlows, staleFlowTest, udpTargets } from "../../../core/services/linux/udp-flows";

const prefix = chainPrefix("node");
const podAt = (ip) => ({ uid: ip, ip, hostNetwork: false, sandbox: { id: ip, pid: 1 } });

function route(name, address, ips, more: Partial<ServiceRoute> = {}): ServiceRoute {
  const ports = [{ port: 53, protocol: "UDP", backends: ips.map((ip) => ({ pod: podAt(ip), port: 5353 })) }];
  const open = [{ port: 30053, protocol: "UDP", servicePort: 53 }];
  return {
    name,
    address,
    ports,
    otherPorts: ips.map((ip) => ({ pod: podAt(ip) })),
    members: ips.map(podAt),
    open,
    ...more,
  };
}

const table = (...services): RoutingTable => ({
  range: { first: 10 << 24, prefix: 24 },
  nodePortAddresses: [],
  services,
  ownNames: [],
  pods: [],
});
const rules = (...services) =>
  serviceRules(prefix, table(...services), {
    devices: ["docker0"],
    unfilteredSubnets: [],
    cables: new Map(),
    seesPorts: true,
    hasUserChain: true,
  });
const chainsIn = (script) => script.split("\n").filter((line) => line.startsWith(":"));
const other = route("n/other", "10.0.0.2", ["172.17.0.9"], { open: [] });

const DOCKER = `*filter
:FORWARD DROP [0:0]
:DOCKER-USER - [0:0]
-A FORWARD -j DOCKER-USER
-A FORWARD -j DOCKER-FORWARD
-A DOCKER-USER -s 198.51.100.0/24 -j DROP
-A DOCKER-USER -j RETURN
COMMIT
*nat
:PODW-00000000-SERVICES - [0:0]
-A OUTPUT -j PODW-00000000-SERVICES
COMMIT
`;

test("the first write hooks in after the administrator's rules, and names no chain but the node's", () => {
  const script = restoreScript({ prefix, wanted: rules(other), written: emptyRuleset(), found: parseFirewall(DOCKER) });
  expect(script).toContain(`-I FORWARD 2 -j ${prefix}FORWARD\n`);
  expect(script.split("\n").filter((line) => !line.includes(prefix))).toEqual([
    "*filter",
    "COMMIT",
    "*mangle",
    "COMMIT",
    "*nat",
    "COMMIT",
    "",
  ]);
  expect(Math.max(...chainsIn(script).map((line) => line.indexOf(" ") - 1))).toBeLessThanOrEqual(28);
});

const OURS = `${prefix}FORWARD`;
const [REMOVE, PLACE] = [`-D FORWARD -j ${OURS}`, `-I FORWARD 2 -j ${OURS}`];

test.each([
  ["in its place", ["DOCKER-USER", OURS, "DOCKER-FORWARD"], []],
  ["behind another node's", ["DOCKER-USER", "PODW-00000000-FORWARD", OURS], []],
  ["behind Docker's, after the engine restarted", ["DOCKER-USER", "DOCKER-FORWARD", OURS], [REMOVE, PLACE]],
  ["ahead of the administrator's rules", [OURS, "DOCKER-USER"], [REMOVE, PLACE]],
  ["there twice", ["DOCKER-USER", OURS, OURS], [REMOVE, REMOVE, PLACE]],
  ["missing, with no Docker rules", ["ufw"], [`-A FORWARD -j ${OURS}`]],
])("the jump from FORWARD is %s", (_, targets, commands) => {
  const found = emptyRuleset();
  found.filter.set(
    "FORWARD",
    targets.map((target) => `-j ${target}`),
  );
  const script = restoreScript({ prefix, wanted: rules(other), written: emptyRuleset(), found });
  expect(script.split("\n").filter((line) => /^-. FORWARD /.test(line))).toEqual(commands);
});

test("a table that iptables cannot list gets no more jumps", () => {
  const found = parseFirewall("# Table `filter' is incompatible, use 'nft' tool.\n");
  const script = restoreScript({ prefix, wanted: rules(other), written: rules(other), found });
  expect(found.unlisted).toEqual(["filter"]);
  expect(script).not.toContain("*filter");
});

test("a readiness change rewrites only its Service's chains, and no change nothing", () => {
  const written = rules(route("n/dns", "10.0.0.1", ["172.17.0.2", "172.17.0.3"]), other);
  const script = restoreScript({ prefix, written, wanted: rules(route("n/dns", "10.0.0.1", ["172.17.0.2"]), other) });
  expect(chainsIn(script)).toHaveLength(2);
  expect(script).not.toContain("172.17.0.9");
  expect(restoreScript({ prefix, written, wanted: written })).toBe("");
});

test("a chain that someone has emptied is written again, and removal takes hooks and chains", () => {
  const wanted = rules(other);
  const first = restoreScript({ prefix, wanted, written: emptyRuleset(), found: emptyRuleset() });
  const saved = first
    .replace(/^-I (\S+) 1/gm, "-A $1")
    .replace(/^\*.*/gm, "$&\n:INPUT -\n:OUTPUT -\n:FORWARD -\n:PREROUTING -\n:POSTROUTING -");
  const found = parseFirewall(saved);
  expect(restoreScript({ prefix, wanted, written: wanted, found })).toBe("");
  found.nat.set(`${prefix}ADDRESSES`, []);
  expect(chainsIn(restoreScript({ prefix, wanted, written: wanted, found }))).toEqual([`:${prefix}ADDRESSES - [0:0]`]);
  const removal = restoreScript({ prefix, wanted: emptyRuleset(), written: emptyRuleset(), found });
  expect(removal.match(/^-D /gm)).toHaveLength(8);
  expect(removal.match(/^-X /gm)).toHaveLength(wanted.nat.size + wanted.mangle.size + wanted.filter.size);
});

test("source ranges that have no IPv4 range let no one in", () => {
  const ports = (sourceRanges) =>
    rules(route("n/dns", "10.0.0.1", [], { sourceRanges }))
      .nat.get(`${prefix}NODEPORTS`)
      ?.slice(1);
  expect(ports([{ first: 10 << 24, prefix: 8 }])).toEqual([
    expect.stringMatching(/^-s 10.0.0.0\/8 -p udp --dport 30053 -j CONNMARK/),
    expect.stringMatching(/^-s 10.0.0.0\/8 -p udp --dport 30053 -m comment/),
  ]);
  expect(ports([])).toEqual([]);
});

test.each([
  ["to a pod that still serves", "10.0.0.1:53", "172.17.0.2:5353", false],
  ["to one that has left", "10.0.0.1:53", "172.17.0.3:5353", true],
  ["to it on a port that is not listed", "10.0.0.1:99", "172.17.0.3:99", true],
  ["that came to the node port before it opened", "192.0.2.1:30053", "192.0.2.1:30053", true],
  ["of a Service that is gone", "10.0.0.2:53", "172.17.0.9:5353", true],
  ["to that port of another host", "198.51.100.1:30053", "198.51.100.1:30053", false],
])("a UDP flow %s", (_, asked, reached, stale) => {
  const end = (text) => ({ address: text.split(":")[0], port: Number(text.split(":")[1]) });
  const before = udpTargets(table(route("n/dns", "10.0.0.1", ["172.17.0.2", "172.17.0.3"]), other));
  const after = udpTargets(table(route("n/dns", "10.0.0.1", ["172.17.0.2"])));
  expect(staleFlowTest(before, after, ["192.0.2.1"])({ asked: end(asked), reached: end(reached) })).toBe(stale);
});

test.each([
  ["a backend joins others", { a: [1] }, { a: [1, 2] }, false],
  ["nothing changes", { a: [1], b: [] }, { a: [1], b: [] }, false],
  ["the first backend comes", { a: [] }, { a: [1] }, true],
  ["a backend is replaced", { a: [1] }, { a: [2] }, true],
  ["a Service comes", { a: [1] }, { a: [1], b: [1] }, true],
  ["a Service takes another's place", { a: [] }, { b: [] }, true],
])("UDP flows are searched only if one may be stale: %s", (_, before, after, searched) => {
  const targets = (all) =>
    new Map(Object.entries(all).map(([key, hosts]) => [key, hosts.map((host) => ({ ip: `10.0.0.${host}` }))]));
  expect(mayLeaveStaleFlows(targets(before), targets(after))).toBe(searched);
});

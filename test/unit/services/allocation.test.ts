import { expect, test } from "bun:test";
import { contains, overlaps, parseSubnet } from "../../../core/lib/ipv4";
import { DEFAULT_PROXY_SETTINGS, NO_SERVICES } from "../../../core/model/service";
import { allocate } from "../../../core/services/allocation";
import type { AllocationInput } from "../../../core/services/open-ports";
import { service } from "../../support/services";

const subnet = (text) => parseSubnet(text) ?? { first: 0, prefix: 0 };
const named = (name, spec = {}) => ({
  ...service(name, spec),
  kind: "Service" as const,
  metadata: { namespace: "n", name },
});
const opening = (name, port, more = {}) =>
  named(name, { type: "LoadBalancer", allocateLoadBalancerNodePorts: false, ports: [{ port }], ...more });

function given(
  services,
  {
    machine = {},
    settings = {},
    ...more
  }: { machine?: object; settings?: object } & Partial<Pick<AllocationInput, "owner" | "before">> = {},
) {
  const network = {
    routes: [],
    addresses: ["127.0.0.1", "192.0.2.1"],
    listeners: [],
    otherNodesPorts: [],
    hasRules: false,
  };
  return allocate({
    owner: "node",
    settings: { ...DEFAULT_PROXY_SETTINGS, ...settings },
    services,
    pods: [],
    machine: { ...network, ...machine },
    before: NO_SERVICES,
    ...more,
  });
}

test("the default range avoids routes, but not those that stand for the default one", () => {
  const usual = given([named("a")]).range;
  const withRoutes = (...routes) => given([named("a")], { machine: { routes: routes.map(subnet) } });
  expect(withRoutes("0.0.0.0/0", "0.0.0.0/1").range).toBe(usual ?? "");
  expect(overlaps(subnet(withRoutes(usual).range), subnet(usual))).toBe(false);
  expect(withRoutes("10.0.0.0/8").range).toStartWith("198.1");
  expect(withRoutes("10.0.0.0/8", "198.18.0.0/15").namesOnly).toContain("--service-cidr");
});

test("a --service-cidr that the machine uses is not taken from it", () => {
  const state = given([named("a")], { settings: { serviceCIDR: "192.0.2.0/24" } });
  expect(state.error).toContain("--service-cidr 192.0.2.0/24 overlaps 192.0.2.1/32");
  expect(state.allocations["n/a"]?.address).toStartWith("10.");
});

test("a small range fills up without its ends, and addresses outlive a change of range", () => {
  const services = [..."abcdefg"].map((name) => named(name));
  const before = given(services, { settings: { serviceCIDR: "10.0.0.0/29" } });
  const addresses = Object.values(before.allocations).map(({ address }) => address);
  expect(addresses.toSorted()).toEqual([...[1, 2, 3, 4, 5, 6].map((host) => `10.0.0.${host}`), undefined]);
  expect(before.allocations["n/g"]?.problems).toEqual([expect.stringContaining("no address is left")]);
  const after = Object.values(given(services, { before, settings: { serviceCIDR: "10.1.0.0/24" } }).allocations);
  expect(after.slice(0, 6).map(({ address }) => address)).toEqual(addresses.slice(0, 6));
  expect(contains(subnet("10.1.0.0/24"), after[6]?.address ?? "")).toBe(true);
});

test("a clusterIP stays with the Service that has it, and never captures a real host", () => {
  const fixed = (name, clusterIP = "10.43.0.10") => named(name, { clusterIP });
  const machine = { routes: [subnet("192.0.2.0/24")] };
  const { allocations } = given([fixed("a"), fixed("b"), fixed("c", "192.0.2.9")], {
    before: given([fixed("b")]),
    machine,
  });
  expect(allocations).toMatchObject({
    "n/a": { problems: [expect.stringContaining("is taken by Service n/b")] },
    "n/b": { address: "10.43.0.10", problems: [] },
    "n/c": { address: expect.stringMatching(/^10\./), problems: [expect.stringContaining("is in 192.0.2.0/24")] },
  });
});

test("a port stays with the Service that has it, and another protocol is another port", () => {
  const udp = opening("c", 80, { ports: [{ port: 80, protocol: "UDP" }] });
  const { allocations } = given([opening("a", 80), opening("b", 80), udp], { before: given([opening("b", 80)]) });
  expect(Object.values(allocations).map(({ open }) => open.length)).toEqual([0, 1, 1]);
  expect(allocations["n/a"]?.problems).toEqual([expect.stringContaining("80/TCP is taken by Service n/b")]);
});

test.each([
  [undefined, [], false],
  ["127.0.0.1", [], false],
  ["127.0.0.1", ["192.0.2.0/24"], true],
  ["127.0.0.53", [], true],
])("a listener on %p, with --nodeport-addresses %p, lets the port open: %p", (address, nodePortAddresses, opens) => {
  const machine = { listeners: [{ port: 22, protocol: "TCP", address, holder: "sshd" }] };
  const { allocations } = given([opening("a", 22)], { machine, settings: { nodePortAddresses } });
  expect(allocations["n/a"]?.open.length === 1).toBe(opens);
});

test("an external IP clashes with a process only if it is the node's, and what is no address is left out", () => {
  const machine = { listeners: [{ port: 80, protocol: "TCP", holder: "nginx" }] };
  const externalIPs = ["192.0.2.1", "198.51.100.7", "127.0.0.1", "1.2.3.4 -j ACCEPT"];
  const allocation = given([named("a", { externalIPs })], { machine }).allocations["n/a"];
  expect(allocation?.open.map(({ address }) => address)).toEqual(["198.51.100.7"]);
  expect(allocation?.problems).toEqual([expect.stringContaining("80/TCP of 192.0.2.1 is taken by nginx")]);
});

test("an allocated node port avoids those that are asked for or listened on", () => {
  const open = named("a", { type: "NodePort" });
  const portOf = (state) => state.allocations["n/a"].open[0].port;
  const usual = portOf(given([open]));
  const rival = named("z", { type: "NodePort", ports: [{ port: 80, nodePort: usual }] });
  const machine = { listeners: [{ port: usual + 1, protocol: "TCP", holder: "a process" }] };
  expect(portOf(given([open, rival], { machine }))).toBe(usual + 2);
});

test("a process that binds an open port on one address takes it there alone", () => {
  const services = [opening("a", 80)];
  const openBeside = (address) => {
    const machine = { listeners: [{ port: 80, protocol: "TCP", address, holder: "a process" }] };
    return given(services, { before: given(services), machine }).allocations["n/a"]?.open;
  };
  expect(openBeside("127.0.0.1")).toEqual([{ port: 80, protocol: "TCP", servicePort: 80, except: ["127.0.0.1"] }]);
  expect(openBeside(undefined)).toEqual([]);
});

const AWS = "service.beta.kubernetes.io/aws-load-balancer";
const PRIVATE = ["10.1.1.1", "100.64.0.1"];

test.each<[object, object, (string | undefined)[], string?]>([
  [{ loadBalancerIP: "192.0.2.1" }, {}, ["192.0.2.1"]],
  [{ loadBalancerIP: "192.0.2.1", externalIPs: ["192.0.2.1"] }, {}, ["192.0.2.1"]],
  [{ loadBalancerIP: "192.0.2.9" }, {}, [], "ip address add 192.0.2.9/32"],
  [{}, { "metallb.io/loadBalancerIPs": "10.1.1.1, fd00::1" }, ["10.1.1.1"], "IPv4 only"],
  [{}, { "kube-vip.io/loadbalancerIPs": "0.0.0.0" }, [], "name one of the node's"],
  [{}, { "lbipam.cilium.io/ips": "10.1.1.1" }, ["10.1.1.1"]],
  [{}, { [`${AWS}-internal`]: "0.0.0.0/0" }, PRIVATE],
  [{}, { [`${AWS}-internal`]: "false" }, [undefined]],
  [{}, { [`${AWS}-scheme`]: "internal" }, PRIVATE],
  [{}, { [`${AWS}-scheme`]: "internet-facing" }, [undefined]],
  [{}, { "service.beta.kubernetes.io/azure-load-balancer-internal": "true" }, PRIVATE],
  [{}, { "service.beta.kubernetes.io/scw-loadbalancer-private": "true" }, PRIVATE],
  [{}, { "service.beta.kubernetes.io/scw-loadbalancer-private": "false" }, [undefined]],
  [{}, { "service.beta.kubernetes.io/cce-load-balancer-internal-vpc": "true" }, PRIVATE],
  [{}, { "service.kubernetes.io/qcloud-loadbalancer-internal-subnetid": "subnet-1" }, PRIVATE],
  [{}, { "service.kubernetes.io/ibm-load-balancer-cloud-provider-ip-type": "private" }, PRIVATE],
  [{}, { "service.beta.kubernetes.io/openstack-internal-load-balancer": "true" }, PRIVATE],
  [{}, { "service.beta.kubernetes.io/alibaba-cloud-loadbalancer-address-type": "intranet" }, PRIVATE],
  [{}, { "service.beta.kubernetes.io/oci-load-balancer-internal": "true" }, PRIVATE],
  [{}, { "oci-network-load-balancer.oraclecloud.com/internal": "true" }, PRIVATE],
  [{}, { "service.beta.kubernetes.io/do-loadbalancer-network": "INTERNAL" }, PRIVATE],
  [{}, { "load-balancer.hetzner.cloud/disable-public-network": "true" }, PRIVATE],
  [{ loadBalancerIP: "192.0.2.1" }, { "cloud.google.com/load-balancer-type": "Internal" }, [], "it is not private"],
  [{ loadBalancerClass: "vpn" }, {}, ["100.64.0.1"]],
  [{ loadBalancerClass: "tailscale" }, {}, [], "--load-balancer-class tailscale=CIDR"],
])("a LoadBalancer with %j and %j opens on %j", (spec, annotations, addresses, note = undefined) => {
  const declared = { ...opening("a", 80, spec), metadata: { namespace: "n", name: "a", annotations } };
  const settings = { loadBalancerClasses: [{ name: "vpn", range: "100.64.0.0/10" }] };
  const allocation = given([declared], { settings, machine: { addresses: ["192.0.2.1", ...PRIVATE] } }).allocations[
    "n/a"
  ];
  expect(allocation?.open.map(({ address }) => address)).toEqual(addresses);
  expect(allocation?.notes).toEqual(note ? [expect.stringContaining(note)] : undefined);
  expect(allocation?.problems).toEqual([]);
});

test("LoadBalancers on different addresses share a port", () => {
  const services = ["10.1.1.1", "10.1.1.2"].map((loadBalancerIP, index) =>
    opening(`s${index}`, 80, { loadBalancerIP }),
  );
  const { allocations } = given(services, { machine: { addresses: ["10.1.1.1", "10.1.1.2"] } });
  expect(Object.values(allocations).map(({ open }) => open.length)).toEqual([1, 1]);
});

import { expect, spyOn, test } from "bun:test";
import "../../core/control/plan-policies";
import { SECOND, sleep } from "../../core/lib/clock";
import { SANDBOX_NAME } from "../../core/model/container-config";
import "../../core/network-policy/enforcer";
import { FakePolicyFirewall } from "../support/fake-policy-firewall";
import { app, namespaceObject, networkPolicy } from "../support/network-policies";
import { idle, pod } from "../support/pods";
import { World } from "../support/world";

async function startEnforcing(whyUnenforced?: string, options = {}) {
  const world = new World();
  const kernel = new FakePolicyFirewall(world.runtime);
  await world.start({ policyHost: kernel.host(whyUnenforced), ...options });
  const ipOf = async (name) => (await world.status(name)).podIP ?? "";
  return Object.assign(world, { kernel, ipOf });
}

const labelled = (name, namespace = "default", spec = {}) => pod(name, spec, { namespace, labels: { app: name } });
const db = labelled("db", "default", { containers: [idle("main", { ports: [{ containerPort: 5432 }] })] });
const onlyWeb = networkPolicy("db", { podSelector: app("db"), ingress: [{ from: [{ podSelector: app("web") }] }] });

test("a node asks nothing of the kernel before its first policy, or after its last", async () => {
  await using world = await startEnforcing();
  await world.sync([db, namespaceObject("default", { team: "red" })]);
  await world.advance(60 * SECOND);
  expect(world.kernel.calls).toBe(0);
  await world.sync(onlyWeb);
  expect(world.kernel.addresses.isolated).toEqual([await world.ipOf("db")]);
  await world.delete(onlyWeb);
  expect(world.kernel.table).toBeUndefined();
  const { calls } = world.kernel;
  await world.sync(labelled("web"));
  await world.restart({ policyHost: world.kernel.host() });
  await world.advance(60 * SECOND);
  expect(world.kernel.calls).toBe(calls);
});

test("neither an isolated pod nor its peer starts before the rules have it", async () => {
  await using world = await startEnforcing();
  await world.sync(onlyWeb);
  world.kernel.delay = () => sleep(world.clock, 10 * SECOND);
  await world.write("pods.yaml", [db, labelled("web")]);
  await world.advance(5 * SECOND);
  expect(world.runtime.running()).toHaveLength(2);
  expect(world.running()).toEqual([]);
  world.kernel.delay = async () => {};
  await world.advance(20 * SECOND);
  expect(world.running()).toEqual(["main", "main"]);
  expect(world.kernel.addresses).toEqual({ isolated: [await world.ipOf("db")], peers: [await world.ipOf("web")] });
});

test("a pod stays in the rules while its containers stop, and keeps its address until it has left them", async () => {
  await using world = await startEnforcing();
  await world.sync([onlyWeb, db, labelled("web")]);
  const ip = await world.ipOf("web");
  const signal = spyOn(world.runtime, "signal").mockResolvedValue(undefined);
  await world.delete(labelled("web"));
  expect(world.kernel.addresses.peers).toEqual([ip]);
  signal.mockRestore();
  world.kernel.delay = () => sleep(world.clock, SECOND);
  await world.exit("web", "main", 0);
  expect(world.find("web", SANDBOX_NAME).ip).toBe(ip);
  await world.advance(SECOND);
  expect(world.kernel.addresses.peers).toEqual([]);
  expect(await world.names()).toEqual(["db"]);
});

test("a container's exit costs no write, and no other pod is looked at when one comes", async () => {
  await using world = await startEnforcing();
  await world.sync([onlyWeb, db]);
  const wiringOf = spyOn(world.kernel, "wiringOf");
  await world.sync(labelled("web"));
  expect(wiringOf).toHaveBeenCalledTimes(1);
  const { calls } = world.kernel;
  await world.exit("web", "main", 1);
  expect(world.kernel.calls).toBe(calls);
});

test("an isolated pod waits while the firewall fails, and others do not", async () => {
  await using world = await startEnforcing();
  await world.sync(onlyWeb);
  world.kernel.failure = "iptables-restore failed";
  await world.sync([db, labelled("web")]);
  await world.advance(30 * SECOND);
  expect(world.running()).toHaveLength(1);
  expect(JSON.stringify(await world.status("db"))).toContain("default/db cannot be enforced: iptables-restore failed");
  expect((await world.sync(db)).warnings).toEqual([expect.stringContaining("NetworkPolicies are not enforced")]);
  world.kernel.failure = undefined;
  await world.advance(60 * SECOND);
  expect(world.running()).toHaveLength(2);
});

test("where policies cannot be enforced, an isolated pod is held back until its policy goes", async () => {
  await using world = await startEnforcing("podwright does not run as root");
  await world.sync([onlyWeb, db, labelled("web"), labelled("db", "other")]);
  expect(world.running()).toHaveLength(2);
  expect(await world.status("db")).toMatchObject({
    reason: "NetworkPolicyNotEnforced",
    message: expect.stringContaining("NetworkPolicy default/db cannot be enforced: podwright does not run as root"),
  });
  await world.delete(onlyWeb);
  expect(world.running()).toHaveLength(3);
  await expect(world.sync(onlyWeb)).rejects.toThrow(/does not run as root.*Nothing was changed/);
  expect(world.kernel.calls).toBe(0);
});

test("the next agent removes the rules of a policy that went just before a crash", async () => {
  await using world = await startEnforcing();
  await world.sync([onlyWeb, db]);
  world.kernel.failure = "locked";
  await world.delete(onlyWeb);
  world.crash();
  world.kernel.failure = undefined;
  await world.start({ policyHost: world.kernel.host() });
  expect(world.kernel.table).toBeUndefined();
});

test("a dry run says whom a policy isolates and which connections it blocks, and changes nothing", async () => {
  await using world = await startEnforcing();
  await world.sync([db, labelled("web"), labelled("blog", "blog")]);
  const noEgress = networkPolicy(
    "jail",
    { policyTypes: ["Egress"], egress: [{ to: [{ namespaceSelector: {} }] }] },
    "blog",
  );
  expect(await world.sync([onlyWeb, noEgress], { dryRun: true })).toMatchObject({
    notes: [
      "NetworkPolicy default/db isolates default/pod/db for ingress",
      "NetworkPolicy blog/jail isolates blog/pod/blog for egress",
    ],
    warnings: [
      "NetworkPolicy default/db blocks new connections to default/pod/db on 5432/TCP from blog/pod/blog, other hosts",
      "NetworkPolicy blog/jail blocks new connections to other hosts from blog/pod/blog",
    ],
  });
  expect(world.kernel.calls).toBe(0);
});

test("a Namespace's labels reach the rules, and two apps may both declare it", async () => {
  await using world = await startEnforcing();
  const fromRed = networkPolicy("db", {
    ingress: [{ from: [{ namespaceSelector: { matchLabels: { team: "red" } } }] }],
  });
  await world.sync([fromRed, db, labelled("web", "shop"), namespaceObject("shop")], { app: "shop" });
  expect(world.kernel.addresses.peers).toEqual([]);
  await world.sync([namespaceObject("shop"), namespaceObject("shop", { team: "red" })], { app: "shop" });
  expect(world.kernel.addresses.peers).toEqual([await world.ipOf("web")]);

  const blog = { app: "blog", origin: "/blog.yaml" };
  expect((await world.sync([namespaceObject("shop"), labelled("blog", "blog")], blog)).warnings).toEqual([]);
  expect((await world.sync(namespaceObject("shop", { team: "blue" }), blog)).warnings).toEqual([
    "Namespace shop belongs to the app shop, so it does not get team=blue. Add that in /synced.yaml:1",
  ]);
  await world.sync(namespaceObject("shop"), { ...blog, mode: "delete" });
  expect(world.kernel.addresses.peers).toEqual([await world.ipOf("web")]);
});

const systemPod = (name, labels) => ({
  name,
  serves: () => false,
  objects: () => [pod(name, {}, { namespace: "kube-system", uid: name, labels })],
});
const inNamespace = (name) => ({ namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": name } } });
const dns = (...to) => ({ egress: [{ to, ports: [{ port: 53, protocol: "UDP" }] }], policyTypes: ["Egress"] });

test.each([
  [{ ingress: [{ from: [inNamespace("kube-system")] }] }, undefined],
  [{ ingress: [{ from: [inNamespace("ingress-nginx")] }, { from: [inNamespace("kube-system")] }] }, undefined],
  [{ ingress: [{ from: [inNamespace("monitoring")] }] }, undefined],
  [
    { ingress: [{ from: [{ podSelector: {} }, inNamespace("ingress-nginx")] }] },
    ":11: spec.ingress[0].from[1]: selects no pod here, so the front door cannot reach default/pod/db. Change it to {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}, podSelector: {matchLabels: {app.kubernetes.io/name: traefik}}}",
  ],
  [{ ingress: [{ from: [{ namespaceSelector: {}, podSelector: app("traefik") }] }] }, "the front door cannot reach"],
  [dns({ ...inNamespace("kube-system"), podSelector: { matchLabels: { "k8s-app": "kube-dns" } } }), undefined],
  [dns(), undefined],
  [dns({ namespaceSelector: { matchLabels: { name: "kube-system" } } }), "default/pod/db cannot reach the DNS server"],
  [dns({ ipBlock: { cidr: "10.96.0.10/32" } }), ":10: spec.egress[0].to[0]"],
])("sync names the line that misses a system pod: %j", async (spec, advice) => {
  const systemParts = [
    systemPod("door", { "app.kubernetes.io/name": "traefik" }),
    systemPod("names", { "k8s-app": "kube-dns" }),
  ];
  await using world = await startEnforcing(undefined, { systemParts });
  const { warnings = [] } = await world.sync([networkPolicy("db", spec), db]);
  expect(warnings.filter((text) => text.includes("selects no pod"))).toEqual(
    advice ? [expect.stringContaining(advice)] : [],
  );
});

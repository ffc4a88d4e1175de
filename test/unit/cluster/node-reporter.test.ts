import { expect, test } from "bun:test";
import type { Node } from "kubernetes-types/core/v1";
import { parseInvocation } from "../../../cli/args/command";
import { registrationFlags, registrationOptions } from "../../../cli/flags/registration";
import { reapNodes, startNodeReaper } from "../../../core/cluster/node/reaper";
import { NodeReporter } from "../../../core/cluster/node/reporter";
import { MINUTE, SECOND } from "../../../core/lib/clock";
import { Notifier } from "../../../core/lib/notifier";
import type { ApiCall } from "../../../core/model/cluster";
import type { NodeReport } from "../../../core/model/view";
import { away, clusterWorld, refuse } from "./support";

const optionsOf = (...args: string[]) => registrationOptions(parseInvocation(registrationFlags, args).flags);
const room = { cpuMillis: 2000, memoryBytes: 2 ** 30, storageBytes: 2 ** 33, pods: 110 };
const facts = { name: "edge", ip: "10.0.0.7", sharesFiles: false, ...room };

function reporter(...args: string[]) {
  const world = clusterWorld();
  const changes = new Notifier();
  const state = { ready: "True", reports: 0, version: 0, node: {} as Node };
  const accept = ({ method, path, body }: ApiCall) => {
    if (path.includes("leases")) return {};
    const sent = body as Node;
    const metadata = { ...state.node.metadata, ...sent.metadata, resourceVersion: String(++state.version) };
    if (method === "POST") metadata.uid = `uid-${state.version}`;
    const { addresses, conditions } = sent.status ?? {};
    const plain = <T extends object>(items?: T[]) => items?.filter((item) => !("$patch" in item));
    const kept = Object.entries(sent.status ?? {}).filter(([, value]) => value !== null);
    const status = sent.status && {
      ...Object.fromEntries(kept),
      addresses: plain(addresses),
      conditions: plain(conditions),
    };
    state.node = { ...state.node, ...sent, metadata, status: status ?? state.node.status };
    return state.node;
  };
  world.client.answer = accept;
  const report = async () => {
    state.reports++;
    return {
      engine: { version: { name: "docker", version: "27.0.1" }, info: { architecture: "arm64" } },
      conditions: [{ type: "Ready", status: state.ready, reason: "Test", message: "test" }],
      capacity: room,
      allocatable: { ...room, cpuMillis: 1500 },
    } as NodeReport;
  };
  const events: string[] = [];
  const recordEvent = ({ reason }) => void events.push(reason);
  const node = new NodeReporter({
    ...world,
    recordEvent,
    options: optionsOf(...args),
    node: facts,
    port: 10250,
    report,
    changes,
  });
  const list = (...nodes: Node[]) => {
    state.node = nodes[0] ?? {};
    world.client.follower.onList(nodes);
    return world.clock.advance();
  };
  const writes = () => world.client.take().filter(({ path }) => !path.includes("leases"));
  return { ...world, node, state, changes, events, accept, list, writes };
}

test("events tell of the start, a reboot, a cordon and each change of a condition", async () => {
  const { client, clock, state, changes, events, list } = reporter();
  const copy = (resourceVersion: string, bootID: string, spec = {}) =>
    ({ metadata: { name: "edge", uid: "u", resourceVersion }, spec, status: { nodeInfo: { bootID } } }) as Node;
  await list(copy("100", "old"));
  client.follower.onEvent("MODIFIED", copy("101", "new", { unschedulable: true }));
  state.ready = "False";
  changes.notify();
  await clock.advance(10 * MINUTE);
  expect(events).toEqual(["Starting", "NodeReady", "NodeNotSchedulable", "Rebooted", "NodeNotReady"]);
});

test("a new Node has its labels, taints and status, and is registered again when deleted", async () => {
  const flags = ["--zone=a", "--node-labels=disk=ssd", "--register-with-taints=edge:NoSchedule", "--provider-id=x://1"];
  const { client, clock, node, state, list, writes } = reporter(...flags);
  await list();
  const zones = { "topology.kubernetes.io/zone": "a", "failure-domain.beta.kubernetes.io/zone": "a" };
  expect(writes().map(({ body }) => body)).toMatchObject([
    {
      metadata: { labels: { "kubernetes.io/hostname": "edge", "kubernetes.io/arch": "arm64", disk: "ssd", ...zones } },
      spec: { providerID: "x://1", taints: [{ key: "edge", effect: "NoSchedule" }] },
      status: {
        capacity: { cpu: "2", memory: "1Gi", "ephemeral-storage": "8Gi", pods: "110" },
        allocatable: { cpu: "1500m" },
        nodeInfo: { containerRuntimeVersion: "docker://27.0.1" },
      },
    },
  ]);
  client.follower.onEvent("DELETED", state.node);
  await clock.advance();
  expect(node.uid).toBe("uid-2");
});

test("a late reply to the registration does not undo what the watch has told since", async () => {
  const { client, node, accept, list } = reporter();
  client.answer = (call) => {
    const reply = accept(call) as Node;
    if (call.method !== "POST") return reply;
    const metadata = { ...reply.metadata, resourceVersion: "100" };
    client.follower.onEvent("MODIFIED", { ...reply, metadata, spec: { podCIDRs: ["10.244.1.0/24"] } });
    return reply;
  };
  await list();
  expect(node.podCIDRs).toEqual(["10.244.1.0/24"]);
});

test("an idle node renews its lease every 10 s, and asks the engine and writes status every 5 minutes", async () => {
  const { client, clock, state, list, stop } = reporter();
  await list();
  client.take();
  await clock.advance(10 * MINUTE);
  const count = (part: string) => client.calls.filter(({ path }) => path.includes(part)).length;
  expect([count("leases"), count("status"), state.reports]).toEqual([60, 2, 3]);
  stop.abort();
  expect(clock.pendingTimers).toBe(0);
});

test("a flood of changes asks the engine once a second, and only a difference is written", async () => {
  const { clock, state, changes, list, writes } = reporter();
  await list();
  writes();
  for (let tick = 0; tick < 100; tick++) {
    changes.notify();
    await clock.advance(50);
  }
  expect([state.reports, writes()]).toEqual([6, []]);
  await clock.advance(5 * SECOND);
  state.ready = "False";
  changes.notify();
  await clock.advance();
  expect(state.node.status?.conditions).toMatchObject([
    { status: "False", lastTransitionTime: "2030-01-01T00:00:10Z" },
  ]);
});

test("with --register-node=false it waits, then takes the Node over and keeps what is not its own", async () => {
  const { node, list, writes } = reporter("--register-node=false");
  await list();
  expect([writes(), node.error]).toEqual([[], expect.stringContaining("does not exist")]);
  const since = "2029-01-01T00:00:00Z";
  const conditions = [
    { type: "Ready", status: "True", lastTransitionTime: since },
    { type: "NetworkUnavailable", status: "False" },
    { type: "PIDPressure", status: "Unknown" },
  ];
  const status = { conditions, capacity: { "example.com/dongle": "4" } };
  await list({ metadata: { uid: "theirs" }, spec: { podCIDRs: ["10.1.0.0/24"] }, status });
  expect(writes().map(({ body }) => body)).toMatchObject([
    {
      status: {
        allocatable: { "example.com/dongle": "4" },
        conditions: [
          { type: "Ready", lastTransitionTime: since },
          { type: "PIDPressure", $patch: "delete" },
        ],
      },
    },
    { metadata: { labels: { "kubernetes.io/hostname": "edge" } } },
  ]);
  expect([node.uid, node.podCIDRs, node.error]).toEqual(["theirs", ["10.1.0.0/24"], undefined]);
});

test("the features that a kubelet has declared are removed from its Node, once", async () => {
  const { clock, list, writes } = reporter();
  const status = { declaredFeatures: ["ExtendWebSocketsToKubelet"] } as Node["status"];
  await list({ metadata: { uid: "theirs" }, status });
  expect(writes()[0]?.body).toMatchObject({ status: { declaredFeatures: null } });
  await clock.advance(MINUTE);
  expect(writes()).toEqual([]);
});

test("an outage is logged once, and a change during it keeps its time", async () => {
  const { client, clock, node, state, changes, accept, list, reasons } = reporter();
  await list();
  client.answer = away;
  client.follower.onError(new Error("connection refused"));
  await clock.advance(MINUTE);
  state.ready = "False";
  changes.notify();
  await clock.advance(9 * MINUTE);
  expect(node.error).toBe("connection refused");
  client.answer = accept;
  await list(state.node);
  expect(state.node.status?.conditions).toMatchObject([
    { status: "False", lastTransitionTime: "2030-01-01T00:01:00Z" },
  ]);
  expect([node.error, reasons()]).toEqual([undefined, ["NodeRegistered", "ClusterAway", "ClusterBack"]]);
});

test("a node that the controller has given up on says at once that it is ready", async () => {
  const { client, clock, state, list } = reporter();
  await list();
  await clock.advance(MINUTE);
  const conditions = [{ type: "Ready", status: "Unknown", lastTransitionTime: "2030-01-01T00:00:50Z" }];
  client.follower.onEvent("MODIFIED", { ...state.node, status: { ...state.node.status, conditions } });
  await clock.advance();
  expect(state.node.status?.conditions).toMatchObject([{ status: "True", lastTransitionTime: "2030-01-01T00:01:00Z" }]);
});

test.each([
  ["--node-labels=node-role.kubernetes.io/worker=", "kubectl label node"],
  ["--node-labels=k8s.io/a=b", "kubectl label node"],
  ["--node-labels=disk", "KEY=VALUE"],
  ["--node-labels=a=b c", "is not valid"],
  ["--register-with-taints=a=b", "NoSchedule|"],
  ["--register-with-taints=a:NoExecute,a=b:NoExecute", "twice"],
  ["--zone=a/b", "is not valid"],
  ["--cloud-metadata-url=http://127.0.0.1:1", "needs a --cloud-provider"],
  ["--instance-exists-command=true", "only together"],
])("%s is refused", (flag, message) => {
  expect(() => optionsOf(flag)).toThrow(message);
});

test("by default no cloud is named and no node is deleted; a node may use its own prefixes", () => {
  expect(optionsOf("--node-labels=node.kubernetes.io/pool=a,notkubernetes.io/b=")).toEqual({
    register: true,
    labels: { "node.kubernetes.io/pool": "a", "notkubernetes.io/b": "" },
    taints: [],
    placement: {},
  });
});

test("only a node that is not ready and plainly gone is deleted, as it was before the question", async () => {
  const world = clusterWorld();
  const { client, clock, reasons } = world;
  const nodeOf = (name: string, status: string, resourceVersion = "1") => ({
    metadata: { name, uid: `uid-${name}`, resourceVersion },
    status: { conditions: [{ type: "Ready", status }] },
  });
  const asked = new Set<string>();
  reapNodes({
    ...world,
    async exists({ nodeName }) {
      asked.add(nodeName);
      if (nodeName === "back") client.follower.onEvent("MODIFIED", nodeOf("back", "True", "2"));
      return nodeName === "unclear" ? away() : nodeName === "rebooting";
    },
  });
  client.answer = ({ path }) =>
    path.endsWith("back") ? refuse(409) : client.follower.onEvent("DELETED", nodeOf("gone", "Unknown"));
  const down = ["edge", "gone", "rebooting", "unclear", "back"].map((name) => nodeOf(name, "Unknown"));
  client.follower.onList([nodeOf("fine", "True"), ...down]);
  await clock.advance(5 * MINUTE);
  expect([...asked]).toEqual(["gone", "rebooting", "unclear", "back"]);
  expect(client.calls).toMatchObject([
    { method: "DELETE", path: "/api/v1/nodes/gone", body: { preconditions: { uid: "uid-gone" } } },
    { method: "DELETE", path: "/api/v1/nodes/back", body: { preconditions: { resourceVersion: "1" } } },
  ]);
  expect(reasons().sort()).toEqual(["DeletingNode", "NodeKept"]);
});

test("a deletion that is refused before the watch tells of the change is tried again in a second", async () => {
  const world = clusterWorld();
  const { client, clock } = world;
  const gone = (resourceVersion) => ({ metadata: { name: "gone", uid: "uid", resourceVersion } });
  reapNodes({ ...world, exists: async () => false });
  client.answer = () => refuse(409);
  client.follower.onList([gone("1")]);
  await clock.advance(100);
  client.follower.onEvent("MODIFIED", gone("2"));
  await clock.advance(20_000);
  expect(client.calls.map(({ body }) => body.preconditions.resourceVersion)).toEqual(["1", "2", "2"]);
});

test("a reaper that may list but not watch says so once, and again when the trouble returns", async () => {
  const world = clusterWorld();
  const { client, clock, log } = world;
  reapNodes({ ...world, exists: async () => true });
  for (let tries = 0; tries < 200; tries++) {
    client.follower.onList([]);
    client.follower.onError(new Error("may not watch"));
    await clock.advance(3 * SECOND);
  }
  expect(log).toEqual([expect.stringContaining("may go unnoticed: may not watch")]);
  await clock.advance(5 * MINUTE);
  client.follower.onError(new Error("may not watch"));
  expect(log).toHaveLength(2);
});

test("a reaper's kubeconfig that cannot be read is named by its own flag", async () => {
  const options = { kubeconfig: "/no/such/kubeconfig", command: "true" };
  await expect(startNodeReaper({ ...clusterWorld(), options })).rejects.toThrow("--node-reaper-kubeconfig: cannot");
});

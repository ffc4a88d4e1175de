import { expect, test } from "bun:test";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Lease } from "kubernetes-types/coordination/v1";
import type { Node } from "kubernetes-types/core/v1";
import type { Pod } from "../../core/model/pod";
import { HOST_IP, testCluster } from "../support/cluster";
import { eventually, eventuallyPasses } from "../support/eventually";
import { METADATA_SERVICES, metadataService } from "../support/metadata-service";
import { idle, pod } from "../support/pods";

const cluster = await testCluster();
const { admin } = cluster;
const NODES = "/api/v1/nodes";
const PODS = "/api/v1/namespaces/default/pods";
const get = <T>(path: string) => admin.request<T>({ method: "GET", path });
const patch = (path: string, body: object) => admin.request({ method: "PATCH", path, body });
const conditionsOf = ({ status }: Node | Pod) =>
  Object.fromEntries((status?.conditions ?? []).map(({ type, status }) => [type, status]));

test("a node waits for its zone, registers, repairs its status, and registers again when deleted", async () => {
  let answering = false;
  using cloud = metadataService((request) =>
    answering ? METADATA_SERVICES.aws(request) : new Response(null, { status: 503 }),
  );
  await using node = await cluster.prepareNode();
  const path = `${NODES}/${node.name}`;
  const agent = await node.startAgent([
    ...["--cloud-provider=aws", `--cloud-metadata-url=${cloud.url}`, "--region=by-hand"],
    ...["--node-labels=disk=ssd", "--register-with-taints=edge=yes:NoSchedule"],
  ]);
  const patience = { context: () => agent.log() };
  await eventually(() => agent.log().includes("answered 503"), patience);
  await expect(get(path)).rejects.toThrow("not found");
  answering = true;

  const first = await eventually(() => get<Node>(path), patience);
  expect(first.metadata?.labels).toMatchObject({
    "kubernetes.io/hostname": node.name,
    "topology.kubernetes.io/zone": "us-west-2-lax-1a",
    "failure-domain.beta.kubernetes.io/region": "by-hand",
    "node.kubernetes.io/instance-type": "t3.small",
    disk: "ssd",
  });
  expect(first.spec?.providerID).toBe("aws:///us-west-2-lax-1a/i-0abc");
  expect(first.spec?.taints).toContainEqual({ key: "edge", value: "yes", effect: "NoSchedule" });
  expect(first.status).toMatchObject({
    allocatable: { pods: "110" },
    daemonEndpoints: { kubeletEndpoint: { Port: node.port } },
    nodeInfo: { kubeletVersion: expect.stringMatching(/^v1\.34\./), operatingSystem: "linux" },
  });

  const external = { type: "ExternalIP", address: "192.0.2.1" };
  const conditions = ["Ready", "PIDPressure", "Theirs"].map((type) => ({ type, status: "Unknown" }));
  await patch(`${path}/status`, { status: { conditions, addresses: [external] } });
  await eventuallyPasses(async () => {
    const repaired = await get<Node>(path);
    expect(conditionsOf(repaired)).toMatchObject({ Ready: "True", Theirs: "Unknown" });
    expect(conditionsOf(repaired).PIDPressure).not.toBe("Unknown");
    const own = [
      { type: "InternalIP", address: HOST_IP },
      { type: "Hostname", address: node.name },
    ];
    expect(repaired.status?.addresses).toEqual([...own, external]);
  }, patience);

  await admin.request({ method: "DELETE", path });
  await eventuallyPasses(async () => {
    const { uid } = (await get<Node>(path)).metadata ?? {};
    expect(uid).not.toBe(first.metadata?.uid);
    expect(
      await get<Lease>(`/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/${node.name}`),
    ).toMatchObject({
      metadata: { ownerReferences: [{ uid }] },
      spec: { holderIdentity: node.name, leaseDurationSeconds: 40 },
    });
  }, patience);
}, 60_000);

test("a node takes over a Node made for it, reports a pod to its end, and deletes a node that is gone", async () => {
  await using node = await cluster.prepareNode();
  const [gone, unclear] = [`${node.name}-gone`, `${node.name}-unclear`];
  const command = join(node.dir, "exists");
  writeFileSync(command, `#!/bin/sh\n[ "$2" = test://${gone} ] && echo gone\n`, { mode: 0o755 });
  await using cleanUp = new AsyncDisposableStack();
  for (const name of [gone, unclear, node.name]) {
    await admin.request({
      method: "POST",
      path: NODES,
      body: { metadata: { name }, spec: { providerID: `test://${name}` } },
    });
  }
  cleanUp.defer(async () => void (await admin.request({ method: "DELETE", path: `${NODES}/${unclear}` })));
  const agent = await node.startAgent([
    "--register-node=false",
    `--node-reaper-kubeconfig=${cluster.plane.admin.kubeconfig}`,
    `--instance-exists-command=${command}`,
  ]);
  const patience = { context: () => agent.log() };
  await eventuallyPasses(async () => {
    const own = await get<Node>(`${NODES}/${node.name}`);
    expect([conditionsOf(own).Ready, own.metadata?.labels?.["kubernetes.io/hostname"]]).toEqual(["True", node.name]);
    await expect(get(`${NODES}/${gone}`)).rejects.toThrow("not found");
    expect(agent.log()).toContain(`${unclear} is not ready, and is left as it is`);
  }, patience);

  const path = `${PODS}/${node.name}`;
  const readinessProbe = { exec: { command: ["false"] } };
  const containers = [idle("main", { readinessProbe, resources: { requests: { cpu: "10m" } } })];
  const body = pod(
    node.name,
    { nodeName: node.name, automountServiceAccountToken: false, containers },
    { finalizers: ["example.com/hold"] },
  );
  await admin.request({ method: "POST", path: PODS, body });
  const running = await eventually(async () => {
    const found = await get<Pod>(path);
    return found.status?.phase === "Running" && found;
  }, patience);
  // Peers must be able to find a pod before it is ready.
  expect([conditionsOf(running).Ready, running.status?.podIP]).toEqual(["False", expect.any(String)]);

  const conditions = ["example.com/theirs", "Ready"].map((type) => ({ type, status: "True" }));
  const podIPs = [{ ip: "192.0.2.9" }, { $patch: "replace" }];
  await patch(`${path}/status`, { status: { conditions, message: "drift", podIP: "192.0.2.9", podIPs } });
  await eventuallyPasses(async () => {
    const repaired = await get<Pod>(path);
    expect(conditionsOf(repaired)).toMatchObject({ Ready: "False", "example.com/theirs": "True" });
    expect([repaired.status?.message, repaired.status?.podIPs]).toEqual([undefined, running.status?.podIPs]);
  }, patience);

  await admin.request({ method: "DELETE", path });
  await eventuallyPasses(async () => {
    expect(await get<Pod>(path)).toMatchObject({
      metadata: { deletionGracePeriodSeconds: 0 },
      status: { phase: "Succeeded", containerStatuses: [{ state: { terminated: { exitCode: 0 } } }] },
    });
  }, patience);
  await patch(path, { metadata: { finalizers: null } });
  await expect(get(path)).rejects.toThrow("not found");
  expect(agent.log()).not.toContain("refuses");
}, 60_000);

test("a Node that a kubelet had loses its huge pages and features, and keeps its extended resources", async () => {
  await using node = await cluster.prepareNode();
  const capacity = { "hugepages-2Mi": "4Mi", "example.com/dongle": "4" };
  const status = { capacity, features: { supplementalGroupsPolicy: true }, runtimeHandlers: [{ name: "runc" }] };
  await admin.request({ method: "POST", path: NODES, body: { metadata: { name: node.name }, status } });
  const shown = async () => (await get<Node>(`${NODES}/${node.name}`)).status;
  expect(await shown()).toMatchObject({ ...status, allocatable: capacity });
  await node.startAgent();
  await eventuallyPasses(async () => expect(JSON.stringify(await shown())).not.toMatch(/hugepages|features|Handlers/));
  expect((await shown())?.allocatable).toMatchObject({ "example.com/dongle": "4" });
});

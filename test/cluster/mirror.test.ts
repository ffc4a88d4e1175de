import { afterAll, expect, test } from "bun:test";
import { isReady, type Pod } from "../../core/model/pod";
import { testCluster } from "../support/cluster";
import { eventually, eventuallyPasses } from "../support/eventually";
import { configMap, idle, pod } from "../support/pods";

const cluster = await testCluster();
const node = await cluster.joinNode();
afterAll(() => node.dispose());

const patience = { context: () => node.agent.log() };
const pathOf = (name: string) => `/api/v1/namespaces/default/pods/${name}-${node.name}`;
const mirror = (name: string) => cluster.admin.request<Pod>({ method: "GET", path: pathOf(name) });
const containerOf = ({ status }: Pod) => status?.containerStatuses?.[0]?.containerID;

function readyMirror(name: string, after?: Pod) {
  return eventually(async () => {
    const found = await mirror(name);
    return found.metadata.uid !== after?.metadata.uid && isReady(found.status) && found;
  }, patience);
}

test("a mirror shows its pod and events, comes back when deleted, follows an edit and goes with the file", async () => {
  node.write("web.yaml", pod("web", { serviceAccountName: "app" }));
  const first = await readyMirror("web");
  await eventuallyPasses(async () => {
    const description = await cluster.kubectlOutput(["describe", "pod", first.metadata.name]);
    expect(description).toMatch(/Normal\s+Started .*kubelet\s+.*Started container main/);
  }, patience);

  await cluster.admin.request({ method: "DELETE", path: pathOf("web") });
  const second = await readyMirror("web", first);
  expect([containerOf(second), second.status?.startTime]).toEqual([containerOf(first), first.status?.startTime]);

  node.write("web.yaml", pod("web", { containers: [idle("edited")] }));
  expect((await readyMirror("web", second)).spec.containers).toMatchObject([{ name: "edited" }]);

  node.remove("web.yaml");
  await eventuallyPasses(() => expect(mirror("web")).rejects.toThrow("not found"), patience);
}, 60_000);

test("a pod that can have no mirror runs, and says why", async () => {
  const containers = [idle("main", { envFrom: [{ configMapRef: { name: "settings" } }] })];
  node.write("local.yaml", [configMap("settings", { A: "b" }), pod("local", { containers })]);
  node.write("lost.yaml", pod("lost", {}, { namespace: "nowhere" }));
  await node.waitForPod(`local-${node.name}`, ({ status }) => isReady(status));
  await eventuallyPasses(async () => {
    expect(await cluster.kubectlOutput(["get", "events", "--field-selector=reason=NoMirrorPod"])).toContain(
      'local ConfigMap "settings"',
    );
    expect(node.agent.log()).toMatch(/no mirror pod.*nowhere.* not found/);
  }, patience);
  expect(node.agent.log().match(/no mirror pod/g)).toHaveLength(2);
}, 60_000);

test("a mirror whose pod went while no agent ran is removed", async () => {
  node.write("stale.yaml", pod("stale"));
  await readyMirror("stale");
  await node.agent.stop("SIGKILL");
  node.remove("stale.yaml");
  node.agent = await node.startAgent();
  await eventuallyPasses(() => expect(mirror("stale")).rejects.toThrow("not found"), patience);
}, 60_000);

test("a pod that starts while the API server is away gets its mirror, status and events afterwards", async () => {
  await cluster.stopApiServer();
  try {
    node.write("late.yaml", pod("late"));
    await node.waitForPod(`late-${node.name}`, ({ status }) => isReady(status));
  } finally {
    await cluster.startApiServer();
  }
  const { metadata } = await readyMirror("late");
  await eventuallyPasses(async () => {
    expect(await cluster.kubectlOutput(["describe", "pod", metadata.name])).toContain("Started container main");
    expect(node.agent.log().match(/Cluster(Away|Back)/g)).toEqual(["ClusterAway", "ClusterBack"]);
  }, patience);
}, 60_000);

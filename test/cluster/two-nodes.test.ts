import { afterAll, beforeAll, expect, setDefaultTimeout, test } from "bun:test";
import type { Endpoints } from "kubernetes-types/core/v1";
import { isReady, type PodSpec } from "../../core/model/pod";
import { testCluster } from "../support/cluster";
import { type ClusterHost, startHost } from "../support/cluster-host";
import { eventuallyPasses } from "../support/eventually";
import type { ShownPod } from "../support/node";
import { IDLE, manifestText, pod, shell } from "../support/pods";

setDefaultTimeout(90_000);

const NAMESPACE = "two-nodes";

// Each test goes on from where the last one left the cluster.
const cluster = await testCluster();
const cleanUp = new AsyncDisposableStack();
let hosts: ClusterHost[] = [];

const kubectl = (...args: string[]) => cluster.kubectlOutput(["-n", NAMESPACE, ...args]);
const apply = (...objects: object[]) =>
  cluster.kubectlOutput(["-n", NAMESPACE, "apply", "-f", "-"], { stdin: manifestText(objects) });
const get = <T>(path: string, query = {}) =>
  cluster.admin.request<T>({ method: "GET", path: `/api/v1/namespaces/${NAMESPACE}/${path}`, query });
const podsOf = async (app: string) => (await get<{ items: ShownPod[] }>("pods", { labelSelector: `app=${app}` })).items;
const soon = (assertions: () => unknown) =>
  eventuallyPasses(assertions, { timeoutMs: 45_000, context: () => hosts.map(({ agent }) => agent.log()).join("\n") });
const nodesOf = (pods: ShownPod[]) => pods.map(({ spec }) => spec.nodeName).sort();

/** Waits until the app has just so many pods, all ready. */
async function settled(app: string, count: number) {
  await soon(async () =>
    expect((await podsOf(app)).map(({ status }) => isReady(status))).toEqual(Array(count).fill(true)),
  );
  return podsOf(app);
}

/** Answers with its version, and is ready while it serves /ready. */
function server(version: string, { ready = true } = {}): PodSpec {
  const script = `echo ${version} >/www/index.html; ${ready ? "touch /www/ready;" : ""} httpd -p 8080 -h /www; ${IDLE}`;
  const readinessProbe = { httpGet: { path: "/ready", port: 8080 }, periodSeconds: 1, failureThreshold: 1 };
  return { containers: [shell("main", script, { readinessProbe: { ...readinessProbe, initialDelaySeconds: 1 } })] };
}

function deployment(version: string) {
  const selector = { matchLabels: { app: "web" } };
  const spread = {
    maxSkew: 1,
    topologyKey: "kubernetes.io/hostname",
    whenUnsatisfiable: "DoNotSchedule",
    labelSelector: selector,
    matchLabelKeys: ["pod-template-hash"],
    nodeTaintsPolicy: "Honor",
  };
  const template = {
    metadata: { labels: selector.matchLabels },
    spec: { ...server(version), topologySpreadConstraints: [spread] },
  };
  return {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { name: "web" },
    spec: { replicas: 4, selector, template },
  };
}

const ask = (from: ShownPod, to: ShownPod) =>
  kubectl("exec", from.metadata.name, "--", "timeout", "5", "wget", "-qO-", `http://${to.status.podIP}:8080/`);

async function expectLeasesToMatch(pods: ShownPod[]) {
  for (const { name, leased } of hosts) {
    const addresses = pods.filter(({ spec }) => spec.nodeName === name).map(({ status }) => status.podIP ?? "");
    await soon(() => expect(leased()).toEqual(addresses.sort()));
  }
}

beforeAll(async () => {
  await kubectl("create", "namespace", NAMESPACE);
  const started = await Promise.allSettled([1, 2].map((number) => startHost(cluster, number, cleanUp)));
  hosts = started.map((result) => {
    if (result.status === "rejected") throw result.reason;
    return result.value;
  });
  for (const host of hosts) for (const other of hosts) if (other !== host) await host.routeTo(other);
});

afterAll(async () => {
  // Otherwise their pods would go to another test's node.
  await kubectl("delete", "deployments,jobs,replicasets", "--all", "--wait=false").finally(() =>
    cleanUp.disposeAsync(),
  );
});

test("a node turns Ready when it is given its podCIDR", async () => {
  for (const { name, podCIDR, readiness } of hosts) {
    await soon(async () =>
      expect(await readiness()).toMatchObject({ status: "False", message: expect.stringContaining("podCIDR") }),
    );
    await kubectl("patch", "node", name, "-p", JSON.stringify({ spec: { podCIDR, podCIDRs: [podCIDR] } }));
  }
  for (const { readiness } of hosts) await soon(async () => expect((await readiness())?.status).toBe("True"));
  await soon(async () => expect(await kubectl("get", "nodes", "-o", "jsonpath={..taints}")).toBe(""));
});

test("a Deployment spreads over both, and its pods reach each other across them", async () => {
  await apply(deployment("v1"));
  const pods = await settled("web", 4);
  expect(nodesOf(pods)).toEqual(["host-1", "host-1", "host-2", "host-2"]);
  for (const from of pods) {
    const host = hosts.find(({ name }) => name === from.spec.nodeName);
    expect(from.status).toMatchObject({ hostIP: host?.ip });
    expect(from.status.podIP?.replace(/\d+$/, "0/24")).toBe(host?.podCIDR);
    const across = pods.filter(({ spec }) => spec.nodeName !== from.spec.nodeName);
    expect(await Promise.all(across.map((to) => ask(from, to)))).toEqual(["v1\n", "v1\n"]);
  }
});

test("it rolls out a new version", async () => {
  await apply(deployment("v2"));
  await kubectl("rollout", "status", "deployment/web", "--timeout=60s");
  const pods = await settled("web", 4);
  expect(await Promise.all(pods.map((each) => ask(each, each)))).toEqual(Array(4).fill("v2\n"));
  await expectLeasesToMatch(pods);
});

test("it scales down", async () => {
  await kubectl("scale", "deployment/web", "--replicas=2");
  const pods = await settled("web", 2);
  await expectLeasesToMatch(pods);
});

test("a Job completes, and its pods give their addresses back", async () => {
  const template = { spec: { restartPolicy: "Never", containers: [shell("main", "echo done")] } };
  const spec = { completions: 2, parallelism: 2, backoffLimit: 0, template };
  await apply({ apiVersion: "batch/v1", kind: "Job", metadata: { name: "once" }, spec });
  await kubectl("wait", "--for=condition=Complete", "job/once", "--timeout=45s");
  expect(await kubectl("logs", "-l", "job-name=once")).toBe("done\ndone\n");
  await expectLeasesToMatch(await podsOf("web"));
});

test("a pod that is not ready shows among its Service's not-ready addresses, and then moves", async () => {
  const labels = { app: "slow" };
  await apply(pod("slow", server("v1", { ready: false }), { labels }), {
    apiVersion: "v1",
    kind: "Service",
    metadata: { name: "slow" },
    spec: { selector: labels, ports: [{ port: 8080 }] },
  });
  const expectAmong = (list: "addresses" | "notReadyAddresses") =>
    soon(async () => {
      const [{ status }, { subsets }] = await Promise.all([
        get<ShownPod>("pods/slow"),
        get<Endpoints>("endpoints/slow"),
      ]);
      expect(status.phase).toBe("Running");
      expect(subsets).toEqual([{ [list]: [expect.objectContaining({ ip: status.podIP })], ports: expect.anything() }]);
    });
  await expectAmong("notReadyAddresses");
  await kubectl("exec", "slow", "--", "touch", "/www/ready");
  await expectAmong("addresses");
  await kubectl("delete", "pod", "slow");
});

test("kubectl delete --grace-period shortens a stop that is under way", async () => {
  const containers = [shell("main", "trap 'echo told to stop' TERM; echo up; while :; do sleep 3600 & wait $!; done")];
  await apply(pod("stubborn", { containers, terminationGracePeriodSeconds: 3600 }, { labels: { app: "stubborn" } }));
  await settled("stubborn", 1);
  await soon(async () => expect(await kubectl("logs", "stubborn")).toBe("up\n"));
  await kubectl("delete", "pod", "stubborn", "--wait=false");
  await soon(async () => expect(await kubectl("logs", "stubborn")).toBe("up\ntold to stop\n"));
  expect((await get<ShownPod>("pods/stubborn")).status.phase).toBe("Running");

  await kubectl("delete", "pod", "stubborn", "--grace-period=2", "--timeout=45s");
  expect(await podsOf("stubborn")).toEqual([]);
  await expectLeasesToMatch(await podsOf("web"));
});

test("kubectl drain empties a node, and its pods come up on the other", async () => {
  const [drained = ""] = nodesOf(await podsOf("web"));
  const other = hosts.find(({ name }) => name !== drained)?.name;
  await kubectl("drain", drained, "--timeout=45s");
  expect(await kubectl("get", "pods", "--field-selector", `spec.nodeName=${drained}`, "-o", "name")).toBe("");
  const pods = await settled("web", 2);
  expect(nodesOf(pods)).toEqual([other, other]);
  await expectLeasesToMatch(pods);
});

test("a node is not ready while its engine is frozen, and recovers by itself", async () => {
  const [{ engine, readiness }] = hosts;
  engine.setFrozen(true);
  await soon(async () => expect((await readiness())?.status).toBe("False"));
  engine.setFrozen(false);
  await soon(async () => expect((await readiness())?.status).toBe("True"));
});

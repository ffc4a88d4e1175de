import { expect, test } from "bun:test";
import type { ConfigMap } from "kubernetes-types/core/v1";
import { openCluster } from "../../core/kube/connect";
import { systemClock } from "../../core/lib/clock";
import type { KubeClient } from "../../core/model/cluster";
import { testCluster } from "../support/cluster";
import { eventually } from "../support/eventually";
import { base64, kubeconfigFolder } from "../support/kubeconfig";

const cluster = await testCluster();
const { admin, plane } = cluster;
const CONFIG_MAPS = "/api/v1/namespaces/default/configmaps";

const open = async (kubeconfig: string) => (await openCluster(kubeconfig, systemClock)).client;

async function whoIs(client: KubeClient) {
  const path = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
  const review = await client.request<{ status: { userInfo: { username: string } } }>({
    method: "POST",
    path,
    body: {},
  });
  return review.status.userInfo.username;
}

test("the API server knows each kind of credential", async () => {
  using folder = kubeconfigFolder();
  const as = async (user: object) =>
    whoIs(
      await open(
        folder.config({ server: plane.server, "certificate-authority-data": base64(plane.authority.cert) }, user),
      ),
    );
  const { cert, key } = plane.authority.issue("carol");
  expect(await as({ "client-certificate-data": base64(cert), "client-key-data": base64(key) })).toBe("carol");
  folder.answer({ clientCertificateData: cert, clientKeyData: key });
  expect(await as(folder.plugin("cat answer"))).toBe("carol");

  const token = (await cluster.kubectlOutput(["create", "token", "default"])).trim();
  folder.answer({ token });
  for (const user of [{ token }, { tokenFile: folder.write("token", token) }, folder.plugin("cat answer")]) {
    expect(await as(user)).toBe("system:serviceaccount:default:default");
  }
  await expect(as({ token: "unknown" })).rejects.toMatchObject({ status: 401 });
});

test("a certificate renewed on disk is picked up", async () => {
  using folder = kubeconfigFolder();
  const renew = (name: string) => folder.write("current.pem", Object.values(plane.authority.issue(name)).join(""));
  const file = renew("before");
  const client = await open(plane.kubeconfig({ "client-certificate": file, "client-key": file }));
  expect(await whoIs(client)).toBe("before");
  renew("after");
  expect(await whoIs(client)).toBe("after");
});

test("a node is held to its own objects, and hears why", async () => {
  const node = await cluster.nodeClient("restricted");
  await expect(node.request({ method: "GET", path: "/api/v1/secrets" })).rejects.toMatchObject({ status: 403 });
  const other = node.request({ method: "POST", path: "/api/v1/nodes", body: { metadata: { name: "other" } } });
  await expect(other).rejects.toThrow('node "restricted" is not allowed to modify node "other"');
  await expect(node.request({ method: "GET", path: "/api/v1/nodes/restricted" })).rejects.toMatchObject({
    kind: "not-found",
  });
});

test("following sees every change, and goes on after the API server has crashed", async () => {
  const name = "followed";
  const path = `${CONFIG_MAPS}/${name}`;
  const heard: string[] = [];
  const errors: unknown[] = [];
  const stop = new AbortController();
  await admin.request({ method: "POST", path: CONFIG_MAPS, body: { metadata: { name }, data: { n: "0" } } });
  const done = admin.follow<ConfigMap>({
    path: CONFIG_MAPS,
    fieldSelector: `metadata.name=${name}`,
    signal: stop.signal,
    onList: (items) => heard.push(`list ${items.map(({ kind, data }) => `${kind} ${data?.n}`)}`),
    onEvent: (type, { data }) => heard.push(`${type} ${data?.n}`),
    onError: (error) => errors.push(error),
  });
  const hears = (count: number) => eventually(() => heard.length >= count, { context: () => `${heard}\n${errors}` });
  try {
    await hears(1);
    await admin.request({ method: "PATCH", path, body: { data: { n: "1", large: "é".repeat(200_000) } } });
    await admin.request({ method: "PATCH", path, patchType: "merge", body: { data: { n: "2" } } });
    await admin.request({
      method: "PATCH",
      path,
      patchType: "json",
      body: [{ op: "add", path: "/data/n", value: "3" }],
    });
    await hears(4);
    expect(errors).toEqual([]);
    await cluster.stopApiServer();
    await eventually(() => errors.length > 0);
    await cluster.startApiServer();
    await hears(5);
    await admin.request({ method: "DELETE", path });
    await hears(6);
  } finally {
    stop.abort();
    await Promise.all([done, cluster.startApiServer()]);
  }
  expect(heard).toEqual([
    "list ConfigMap 0",
    "MODIFIED 1",
    "MODIFIED 2",
    "MODIFIED 3",
    "list ConfigMap 3",
    "DELETED 3",
  ]);
});

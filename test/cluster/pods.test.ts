import { afterAll, beforeAll, expect, test } from "bun:test";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { TokenReview } from "kubernetes-types/authentication/v1";
import type { PersistentVolumeClaim, Service } from "kubernetes-types/core/v1";
import { isFinished, isReady, type Pod, type PodSpec, type PodStatus, type Volume } from "../../core/model/pod";
import { type JoinedNode, testCluster } from "../support/cluster";
import { BUSYBOX, containerd, docker } from "../support/engine";
import { eventually, eventuallyPasses } from "../support/eventually";
import { configMap, IDLE, idle, oneShot, pod, secret, shell } from "../support/pods";
import { startRegistry } from "../support/registry";

const cluster = await testCluster();
const { admin } = cluster;
const NAMESPACE = "objects";
const HERE = `/api/v1/namespaces/${NAMESPACE}`;
const FLAGS = ["--cluster-dns", "10.96.0.10", "--cluster-domain", "corp.test"];
const ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount";
const PASSWORD = "correct-horse-battery";
const SLOW_MS = 60_000;
const LOGIN = { username: "ann", password: "staple" };
const registry = await startRegistry(LOGIN);
let node: JoinedNode;
let agent: Awaited<ReturnType<JoinedNode["startAgent"]>>;
let serviceIP: string | undefined;

const post = <T>(path: string, body: object) => admin.request<T>({ method: "POST", path, body });
const patch = <T>(path: string, body: object) => admin.request<T>({ method: "PATCH", path: `${HERE}/${path}`, body });
const read = (name: string) => admin.request<Pod>({ method: "GET", path: `${HERE}/pods/${name}` });
const place = (body: { spec: PodSpec }) =>
  post<Pod>(`${HERE}/pods`, { ...body, spec: { ...body.spec, nodeName: node.name } });
const mounts = (volumes: Volume[]) => ({ volumeMounts: volumes.map(({ name }) => ({ name, mountPath: `/${name}` })) });
const main = (status: PodStatus | undefined) => status?.containerStatuses?.[0];

function statusOnce(name: string, condition: (status: PodStatus) => unknown) {
  let status: PodStatus = {};
  return eventually(
    async () => {
      status = (await read(name)).status ?? {};
      return Boolean(condition(status)) && status;
    },
    { what: `${name} to satisfy ${condition}`, context: () => `${JSON.stringify(status, null, 2)}\n${agent.log()}` },
  );
}

/** Through the agent's socket, so that it works with no API server. */
async function inApp(script: string, container = "main") {
  const { code, stdout, stderr } = await node.cli([
    "exec",
    "app",
    "-n",
    NAMESPACE,
    "-c",
    container,
    "--",
    "sh",
    "-c",
    script,
  ]);
  if (code !== 0) throw new Error(`${script} ended with code ${code}: ${stderr}`);
  return stdout;
}

async function bind(name: string, source: object): Promise<Volume> {
  const shared = { accessModes: ["ReadWriteOnce"], storageClassName: "" };
  const volumeName = `${node.name}-${name}`;
  const size = { storage: "1Mi" };
  await post("/api/v1/persistentvolumes", {
    metadata: { name: volumeName },
    spec: { ...shared, ...source, capacity: size },
  });
  await post(`${HERE}/persistentvolumeclaims`, {
    metadata: { name },
    spec: { ...shared, volumeName, resources: { requests: size } },
  });
  // A controller that loses a race for the volume tries again only when the claim changes, or after 15 s.
  await eventually(async () => {
    const touch = { metadata: { annotations: { touched: String(Date.now()) } } };
    return (await patch<PersistentVolumeClaim>(`persistentvolumeclaims/${name}`, touch)).status?.phase === "Bound";
  });
  return { name, persistentVolumeClaim: { claimName: name } };
}

function localAt(path: string, hostname: string) {
  const matchExpressions = [{ key: "kubernetes.io/hostname", operator: "In", values: [hostname] }];
  return { local: { path }, nodeAffinity: { required: { nodeSelectorTerms: [{ matchExpressions }] } } };
}

beforeAll(async () => {
  await post("/api/v1/namespaces", { metadata: { name: NAMESPACE } });
  ({ agent } = node = await cluster.joinNode(FLAGS));
  await post(`${HERE}/serviceaccounts`, { metadata: { name: "robot" } });
  await eventually(() => admin.request({ method: "GET", path: `${HERE}/serviceaccounts/default` }));
  await post(`${HERE}/configmaps`, configMap("settings", { colour: "red" }));
  await post(`${HERE}/secrets`, secret("login", { password: "first" }));
  const db = { metadata: { name: "my-db" }, spec: { ports: [{ name: "sql", port: 5432 }] } };
  serviceIP = (await post<Service>(`${HERE}/services`, db)).spec?.clusterIP;
  mkdirSync(join(node.dir, "local"));
  writeFileSync(join(node.dir, "local/old"), "was here");

  const field = (path: string) => ({ fieldRef: { fieldPath: path } });
  const volumes: Volume[] = [
    { name: "settings", configMap: { name: "settings" } },
    { name: "login", secret: { secretName: "login" } },
    { name: "self", downwardAPI: { items: [{ path: "labels", ...field("metadata.labels") }] } },
    await bind("host", { hostPath: { path: join(node.dir, "host"), type: "DirectoryOrCreate" } }),
    await bind("local", localAt(join(node.dir, "local"), node.name)),
  ];
  const env = [
    { name: "PASSWORD", valueFrom: { secretKeyRef: { name: "login", key: "password" } } },
    { name: "ACCOUNT", valueFrom: field("spec.serviceAccountName") },
    { name: "NODE", valueFrom: field("spec.nodeName") },
    { name: "POD_UID", valueFrom: field("metadata.uid") },
    { name: "DB", value: "$(MY_DB_SERVICE_HOST):$(MY_DB_SERVICE_PORT)" },
  ];
  const spec = {
    serviceAccountName: "robot",
    subdomain: "apps",
    securityContext: { runAsUser: 1000, fsGroup: 2000 },
    containers: [idle("main", { env, ...mounts(volumes) }), idle("other")],
    volumes,
  };
  await place(pod("app", spec, { labels: { tier: "a" } }));
  await statusOnce("app", isReady);
}, SLOW_MS);

afterAll(async () => {
  await node?.dispose();
  await registry.dispose();
}, SLOW_MS);

test("edits of a ConfigMap, a Secret and labels reach a running container", async () => {
  const files = () => inApp("cat /settings/colour /login/password /self/labels");
  expect(await files()).toBe('redfirsttier="a"');
  await patch("configmaps/settings", { data: { colour: "blue" } });
  await patch("secrets/login", { stringData: { password: PASSWORD } });
  await patch("pods/app", { metadata: { labels: { tier: "b" } } });
  await eventuallyPasses(async () => expect(await files()).toBe(`blue${PASSWORD}tier="b"`));
  expect(main((await read("app")).status)?.restartCount).toBe(0);
});

test("the token is the pod's own, private and in memory", async () => {
  const body = { spec: { token: await inApp(`cat ${ACCOUNT}/token`) } };
  const { status } = await post<TokenReview>("/apis/authentication.k8s.io/v1/tokenreviews", body);
  expect(status?.user).toMatchObject({
    username: `system:serviceaccount:${NAMESPACE}:robot`,
    extra: { "authentication.kubernetes.io/pod-uid": [(await read("app")).metadata.uid] },
  });
  const facts = await inApp(`cd ${ACCOUNT}; stat -Lc '%a %u %g' token; stat -fc %T .; cat namespace ca.crt`);
  expect(facts).toBe(`640 1000 2000\ntmpfs\n${NAMESPACE}${cluster.plane.authority.cert}`);
});

test("variables tell of Services and of the pod", async () => {
  expect((await inApp("env")).split("\n")).toEqual(
    expect.arrayContaining([
      "KUBERNETES_SERVICE_HOST=10.96.0.1",
      "KUBERNETES_SERVICE_PORT_HTTPS=443",
      `MY_DB_PORT=tcp://${serviceIP}:5432`,
      `DB=${serviceIP}:5432`,
      "ACCOUNT=robot",
      `NODE=${node.name}`,
      `POD_UID=${(await read("app")).metadata.uid}`,
    ]),
  );
});

test("resolv.conf and the hostname have the cluster's DNS and domain", async () => {
  const [search, ...rest] = (await inApp("cat /etc/resolv.conf; hostname -f")).trimEnd().split("\n");
  expect(search).toStartWith(`search ${NAMESPACE}.svc.corp.test svc.corp.test corp.test`);
  expect(rest).toEqual(["nameserver 10.96.0.10", "options ndots:5", `app.apps.${NAMESPACE}.svc.corp.test`]);
});

test("hostPath and local volumes are the node's folders, and fsGroup applies to the local one", async () => {
  writeFileSync(join(node.dir, "host/note"), "from the host");
  expect(await inApp("echo new > /local/new; cat /host/note /local/old; stat -c ' %g' /host /local")).toBe(
    "from the hostwas here 0\n 2000\n",
  );
  expect(readFileSync(join(node.dir, "local/new"), "utf8")).toBe("new\n");
});

test.each([
  ["csi", { csi: { driver: "a.example", volumeHandle: "a" } }, "is of the type csi"],
  ["far", localAt("/nowhere", "another"), "nodeAffinity that this node does not match"],
])("a pod says why it cannot use the volume %s", async (name, source, words) => {
  const volumes = [await bind(name, source)];
  await place(pod(name, { volumes, containers: [idle("main", mounts(volumes))] }));
  expect((await statusOnce(name, (status) => main(status)?.state?.waiting?.message?.includes(words))).phase).toBe(
    "Pending",
  );
});

test.concurrent("a pod waits for its Secret, and starts when that is made", async () => {
  const containers = [shell("main", 'test "$word" = here', { envFrom: [{ secretRef: { name: "late" } }] })];
  await place(pod("late", { restartPolicy: "Never", containers }));
  await statusOnce("late", (status) => main(status)?.state?.waiting?.message === 'secret "late" not found');
  await post(`${HERE}/secrets`, secret("late", { word: "here" }));
  expect((await statusOnce("late", isFinished)).phase).toBe("Succeeded");
});

test.concurrent("a pull secret opens a private registry, and its image only to the pods that have the secret", async () => {
  const { byTag: image, byDigest } = await registry.push("private", "1");
  const config = { ".dockerconfigjson": JSON.stringify({ auths: { [registry.host]: LOGIN } }) };
  await post(`${HERE}/secrets`, secret("pull", config, "kubernetes.io/dockerconfigjson"));
  const containers = [shell("main", "cat /version", { image })];
  await place(pod("private", { restartPolicy: "Never", containers, imagePullSecrets: [{ name: "pull" }] }));
  const status = await statusOnce("private", isFinished);
  expect([status.phase, main(status)?.imageID]).toEqual([
    "Succeeded",
    containerd ? byDigest : `docker-pullable://${byDigest}`,
  ]);

  const onlyLocal = {
    restartPolicy: "Never",
    containers: [shell("main", "true", { image, imagePullPolicy: "Never" })],
  };
  await place(pod("friend", { ...onlyLocal, imagePullSecrets: [{ name: "pull" }] }));
  await place(pod("stranger", { restartPolicy: "Never", containers }));
  expect((await statusOnce("friend", isFinished)).phase).toBe("Succeeded");
  await statusOnce("stranger", (status) =>
    /ErrImagePull|ImagePullBackOff/.test(main(status)?.state?.waiting?.reason ?? ""),
  );
});

test.concurrent("an unsafe sysctl fails its pod", async () => {
  await place(
    oneShot("sysctl", "true", { securityContext: { sysctls: [{ name: "net.core.somaxconn", value: "9" }] } }),
  );
  expect(await statusOnce("sysctl", isFinished)).toMatchObject({ phase: "Failed", reason: "SysctlForbidden" });
});

test.concurrent(
  "a live pod follows its readiness gate, a new image and a new deadline",
  async () => {
    const type = "example.com/open";
    await place(pod("live", { readinessGates: [{ conditionType: type }] }));
    expect(isReady(await statusOnce("live", (status) => main(status)?.ready))).toBe(false);
    await patch("pods/live/status", { status: { conditions: [{ type, status: "True" }] } });
    const { podIP } = await statusOnce("live", isReady);

    const image = `localhost/${node.name}:2`;
    await docker.getImage(BUSYBOX).tag({ repo: `localhost/${node.name}`, tag: "2" });
    await using _ = { [Symbol.asyncDispose]: () => docker.getImage(image).remove({ force: true }) };
    await patch("pods/live", { spec: { containers: [{ name: "main", image }] } });
    const changed = await statusOnce("live", (status) => isReady(status) && main(status)?.restartCount === 1);
    expect([main(changed)?.image, changed.podIP]).toEqual([image, podIP]);

    await patch("pods/live", { spec: { activeDeadlineSeconds: 1 } });
    expect(await statusOnce("live", isFinished)).toMatchObject({ phase: "Failed", reason: "DeadlineExceeded" });
  },
  SLOW_MS,
);

test.concurrent(
  "a forced deletion ends a container that ignores its signal, and leaves the claim's data",
  async () => {
    const volumes = [{ name: "local", persistentVolumeClaim: { claimName: "local" } }];
    const containers = [shell("main", "sleep 3600", mounts(volumes))];
    const { metadata } = await place(pod("stubborn", { containers, volumes, terminationGracePeriodSeconds: 600 }));
    await statusOnce("stubborn", isReady);
    await cluster.kubectlOutput(["delete", "pod", "stubborn", "-n", NAMESPACE, "--force", "--grace-period=0"]);
    await eventually(
      () => !readdirSync(join(node.dir, containerd ? "kubelet" : "state", "pods")).includes(metadata.uid),
      {
        context: () => agent.log(),
      },
    );
    expect(JSON.stringify(await node.containers())).not.toContain(metadata.uid);
    expect(readFileSync(join(node.dir, "local/old"), "utf8")).toBe("was here");
  },
  SLOW_MS,
);

test(
  "with the API server away and the agent restarted, pods restart, manifests apply, and status catches up",
  async () => {
    const local = `local-${node.name}`;
    const write = (word: string) => node.write("local.yaml", pod("local", { containers: [shell(word, IDLE)] }));
    const state = () => inApp(`echo $DB; cat /settings/colour /login/password /local/old ${ACCOUNT}/token`);
    write("before");
    await patch("secrets/login", { stringData: { password: PASSWORD } });
    const before = await eventually(async () => (await state()).includes(PASSWORD) && state());
    await node.waitForPod(local, ({ status }) => isReady(status));

    await cluster.stopApiServer();
    await agent.stop("SIGKILL");
    agent = await node.startAgent(FLAGS);
    await inApp("kill 1").catch(() => "the session may end with its container");
    write("after");
    await node.waitForPod("app", ({ status }) => isReady(status) && main(status)?.restartCount === 1, {
      namespace: NAMESPACE,
    });
    expect([await inApp("echo $PASSWORD"), await state()]).toEqual([`${PASSWORD}\n`, before]);
    await node.waitForPod(local, ({ status }) => isReady(status) && main(status)?.name === "after");

    const files = readdirSync(node.stateDir).filter((name) => name.startsWith("state.db"));
    const kept = files.map((name) => readFileSync(join(node.stateDir, name), "latin1")).join("") + agent.log();
    for (const hidden of [PASSWORD, btoa(PASSWORD), before.slice(-40)]) expect(kept.includes(hidden)).toBe(false);

    await cluster.startApiServer();
    await statusOnce("app", (status) => isReady(status) && main(status)?.restartCount === 1);
    await patch("configmaps/settings", { data: { colour: "green" } });
    await eventuallyPasses(async () => expect(await inApp("cat /settings/colour")).toBe("green"));
  },
  2 * SLOW_MS,
);

test(
  "a sync, or an agent with no cluster, leaves an API pod's files as they are",
  async () => {
    const files = () => inApp(`cat /settings/colour /login/password ${ACCOUNT}/token`);
    const before = await files();
    await agent.stop("SIGKILL");
    expect((await node.cli(["sync", "-"], { stdin: JSON.stringify(configMap("settings", {})) })).code).toBe(0);
    agent = node.spawn(["run", node.manifestsDir]);
    await eventually(async () => (await node.request("/healthz")).ok, { context: () => agent.log() });
    await inApp("kill 1", "other").catch(() => "the session may end with its container");
    await node.waitForPod("app", ({ status }) => JSON.stringify(status).includes("--kubeconfig"), {
      namespace: NAMESPACE,
    });
    expect(await files()).toBe(before);
  },
  SLOW_MS,
);

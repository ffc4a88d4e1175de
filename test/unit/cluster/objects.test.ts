import { afterEach, beforeEach, describe, expect, test } from "bun:test";
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ObjectCache } from "../../../core/cluster/objects/cache";
import { claimedVolumeOf } from "../../../core/cluster/objects/claimed-volume";
import { warnOfNewerFields } from "../../../core/cluster/pods/newer-fields";
import { MINUTE, SECOND } from "../../../core/lib/clock";
import { Failure } from "../../../core/lib/errors";
import { Loops } from "../../../core/lib/loops";
import { Notifier } from "../../../core/lib/notifier";
import { firstUnsupported } from "../../../core/manifests/unsupported";
import { type ApiCall, ApiError, type ApiFollower, type KubeClient } from "../../../core/model/cluster";
import type { Container, Pod, PodSpec, Volume } from "../../../core/model/pod";
import { newRecord } from "../../../core/model/record";
import type { Store } from "../../../core/model/store";
import { environmentOf } from "../../../core/podspec/environment";
import { FakeClock } from "../../support/fake-clock";
import { appWith, contextOf, podWith } from "../../support/setup-context";
import { openStore } from "../../support/store";

const LOGIN = { namespace: "default", name: "login" };
const AWAY = new Failure("failed", "connection refused");
let dir: string;
let store: Store;
let clock: FakeClock;

beforeEach(() => {
  dir = mkdtempSync(join(tmpdir(), "pw-objects-"));
  store = openStore(dir);
  clock = new FakeClock();
});

afterEach(() => {
  store.close();
  rmSync(dir, { recursive: true });
});

/** One life of an agent. The test plays the API server. */
function start(answer: (call: ApiCall) => unknown = () => Promise.reject(AWAY)) {
  const followers: ApiFollower<unknown>[] = [];
  const [calls, changed, warnings] = [[] as ApiCall[], [] as string[], [] as string[]];
  const client: KubeClient = {
    server: "test",
    async request<T>(call: ApiCall) {
      calls.push(call);
      return answer(call) as T;
    },
    follow: async (follower) => void followers.push(follower as ApiFollower<unknown>),
  };
  const stopping = new AbortController();
  const logger = { debug() {}, info() {}, warn: (message: string) => warnings.push(message) };
  const objects = new ObjectCache({
    client,
    store,
    clock,
    logger,
    loops: new Loops(clock, logger),
    nodeName: "edge",
    signal: stopping.signal,
  });
  objects.changes.listen((uid) => changed.push(uid));
  const following = (path: string) => followers.filter((one) => one.path.endsWith(path) && !one.signal.aborted);
  return {
    ...{ objects, calls, changed, warnings, following },
    list: (path: string, items: object[]) => following(path).map((follower) => follower.onList(items)),
    fail: (path: string, error: Error) => following(path).map((follower) => follower.onError(error)),
    stop: () => stopping.abort(),
  };
}

function using(source: Omit<Volume, "name">, uid = "a", spec: Partial<PodSpec> = {}) {
  const containers = [appWith({ volumeMounts: [{ name: "v", mountPath: "/v" }] })];
  return podWith({ volumes: [{ name: "v", ...source }], containers, ...spec }, { uid });
}

const withLogin = (uid?: string) => using({ secret: { secretName: "login", optional: true } }, uid);
const login = (word: string, resourceVersion = "1") => ({ metadata: { ...LOGIN, resourceVersion }, data: { word } });
const record = (pod: Pod) => store.putRecord(newRecord({ pod, source: { kind: "api", origin: "test" } }, clock.now()));

describe("Secrets and ConfigMaps", () => {
  test("are followed by name, once for all pods, and dropped with the last", () => {
    const { objects, following, list, changed } = start();
    for (const uid of ["a", "b", "a"]) objects.track(withLogin(uid));
    expect(following("secrets").map(({ fieldSelector }) => fieldSelector)).toEqual(["metadata.name=login"]);
    list("secrets", [login("one")]);
    list("secrets", [login("one", "2")]);
    expect(changed).toEqual(["a", "b"]);
    objects.untrack("a");
    following("secrets")[0]?.onEvent("DELETED", login("one"));
    expect([changed.slice(2), objects.lookupFor(withLogin("b")).secret(LOGIN)]).toEqual([["b"], undefined]);
    objects.untrack("b");
    expect([following(""), store.cachedObjectKeys()]).toEqual([[], []]);
  });

  test("a 403 is waited out, and is never taken for absence", async () => {
    const { objects, list, fail } = start();
    const pod = withLogin();
    objects.track(pod);
    list("services", []);
    let loaded: unknown = "pending";
    void objects.loaded(pod).then((waitingReason) => (loaded = waitingReason?.message));
    fail("secrets", new ApiError(403, "no relationship found"));
    await clock.advance(SECOND);
    expect(loaded).toBe("pending");
    await clock.advance(SECOND);
    expect(loaded).toBe('cannot get secret "login": no relationship found');
    expect(() => objects.lookupFor(pod).secret(LOGIN)).toThrow("cannot get");
    list("secrets", []);
    expect(await objects.loaded(pod)).toBeUndefined();
  });

  test("a waiting pod hears of each new cause, once", () => {
    const { objects, fail, changed } = start();
    objects.track(withLogin());
    const refusal = new ApiError(500, "etcd is away");
    for (const error of [AWAY, AWAY, refusal, refusal]) fail("secrets", error);
    expect(changed).toEqual(["a"]);
  });

  test("a pull secret that cannot be had holds nothing up", async () => {
    const { objects, list, fail } = start();
    const pod = podWith({ imagePullSecrets: [{ name: "login" }] });
    objects.track(pod);
    list("services", []);
    expect(fail("secrets", AWAY)).toHaveLength(1);
    expect([await objects.loaded(pod), objects.lookupFor(pod).secret(LOGIN)]).toEqual([undefined, undefined]);
  });

  test("outlast a restart, sealed, for as long as a pod needs them", async () => {
    const pod = withLogin();
    record(pod);
    const first = start();
    first.objects.track(pod);
    first.list("secrets", [login("aHVudGVyMg==")]);
    first.list("services", []);
    first.stop();
    expect(first.following("")).toEqual([]);
    for (const file of readdirSync(dir)) expect(readFileSync(join(dir, file)).includes("aHVudGVyMg")).toBe(false);

    const second = start();
    second.objects.track(pod);
    second.fail("", AWAY);
    expect(await second.objects.loaded(pod)).toBeUndefined();
    expect(second.objects.lookupFor(pod).secret(LOGIN)?.data).toEqual({ word: "aHVudGVyMg==" });
    second.stop();

    store.deleteRecord(pod.metadata.uid);
    start();
    expect(store.cachedObjectKeys()).toEqual([]);
  });

  test("are served from memory while the store fails", () => {
    const { objects, list, warnings } = start();
    store.putCachedObject = () => {
      throw new Error("disk full");
    };
    objects.track(withLogin());
    list("secrets", [login("one")]);
    expect(objects.lookupFor(withLogin()).secret(LOGIN)?.data).toEqual({ word: "one" });
    expect(warnings).toEqual([expect.stringContaining("disk full")]);
  });
});

test("a token is bound to its pod, renewed at 80% of the life granted, and kept when that fails", async () => {
  const projection = { path: "token", audience: "vault", expirationSeconds: 7200 };
  const pod = using({ projected: { sources: [{ serviceAccountToken: projection }] } }, "a", {
    serviceAccountName: "robot",
  });
  let refusal: Error | undefined = new ApiError(403, "no relationship found");
  let issued = 0;
  const issue = () =>
    refusal ? Promise.reject(refusal) : { spec: { expirationSeconds: 3600 }, status: { token: `t${++issued}` } };
  record(pod);
  let life = start(issue);
  const token = () => life.objects.lookupFor(pod).token?.(projection);
  life.objects.track(pod);
  refusal = undefined;
  await clock.advance(100);
  expect(token()).toBe("t1");
  expect(life.calls[1]).toMatchObject({
    path: "/api/v1/namespaces/default/serviceaccounts/robot/token",
    body: {
      spec: { audiences: ["vault"], expirationSeconds: 7200, boundObjectRef: { kind: "Pod", name: "web", uid: "a" } },
    },
  });

  life.stop();
  life = start(issue);
  life.objects.track(pod);
  await clock.advance(48 * MINUTE - 1);
  expect([token(), life.changed]).toEqual(["t1", []]);
  await clock.advance(1);
  expect([token(), life.changed]).toEqual(["t2", ["a"]]);

  refusal = new ApiError(404, "the account is gone");
  await clock.advance(50 * MINUTE);
  expect([token(), life.warnings]).toEqual(["t2", [expect.stringContaining("the account is gone")]]);
  refusal = undefined;
  await clock.advance(5 * SECOND);
  expect(token()).toBe("t3");
  life.objects.untrack("a");
  await clock.advance();
  expect(clock.pendingTimers).toBe(0);
});

test.each([
  ["jumps ahead, as after a suspend", 60 * MINUTE, false, MINUTE],
  ["is set back", -60 * MINUTE, false, 48 * MINUTE],
  ["was set back while no agent ran", -60 * MINUTE, true, 0],
])("a token is renewed in time when the clock %s", async (_, stepMs, restarts, dueMs) => {
  const projection = { path: "token", expirationSeconds: 3600 };
  const pod = using({ projected: { sources: [{ serviceAccountToken: projection }] } });
  let issued = 0;
  const issue = () => ({ spec: {}, status: { token: `t${++issued}` } });
  record(pod);
  const life = start(issue);
  life.objects.track(pod);
  await clock.advance();
  clock.step(stepMs);
  if (restarts) {
    life.stop();
    start(issue).objects.track(pod);
  }
  await clock.advance(dueMs);
  expect(issued).toBe(2);
});

describe("claims", () => {
  const claim = {
    kind: "PersistentVolumeClaim",
    metadata: { ...LOGIN, uid: "c" },
    spec: { volumeName: "pv" },
  } as const;
  const volume = (spec: object) => ({ metadata: { name: "pv" }, spec: { claimRef: { uid: "c" }, ...spec } });
  const local = { local: { path: "/disk" } };
  const where = (operator: string, values?: string[]) => ({
    ...local,
    nodeAffinity: { required: { nodeSelectorTerms: [{ matchExpressions: [{ key: "rack", operator, values }] }] } },
  });
  const judge = (spec: object) => claimedVolumeOf(claim, volume(spec), { name: "edge", labels: { rack: "7" } });

  test("are asked for until they are bound, and then no more", async () => {
    let phase = "Pending";
    const { objects, list, calls, changed } = start(({ path }) =>
      path.includes("claims") ? { ...claim, status: { phase } } : volume(local),
    );
    const pod = using({ persistentVolumeClaim: { claimName: "data" } });
    objects.track(pod);
    list("services", []);
    expect((await objects.loaded(pod))?.message).toContain("not bound");
    phase = "Bound";
    await clock.advance(MINUTE);
    expect(objects.lookupFor(pod).claimedVolume?.("data")).toEqual({
      source: "local",
      path: "/disk",
      type: "Directory",
    });
    expect([calls.length, changed.length]).toEqual([3, 2]);
  });

  test.each([
    [{ csi: {} }, "of the type csi"],
    [{ ...local, volumeMode: "Block" }, "Block"],
    [{ ...local, mountOptions: ["ro"] }, "mountOptions"],
    [{ ...local, claimRef: { uid: "other" } }, "not bound to this claim"],
    [{ hostPath: { path: "disk" } }, "relative"],
    [where("In", ["8"]), "nodeAffinity"],
    [where("NotIn", ["7"]), "nodeAffinity"],
    [where("DoesNotExist"), "nodeAffinity"],
    [where("Gt", ["7"]), "nodeAffinity"],
  ])("a volume with %j is refused", (spec, words) => expect(judge(spec)).toContain(words));

  test.each([where("In", ["7"]), where("NotIn", ["8"]), where("Exists"), where("Lt", ["8"])])(
    "a volume with %j is here",
    (spec) => expect(judge(spec)).toMatchObject({ path: "/disk" }),
  );
});

describe("Service variables", () => {
  const service = (name: string, clusterIP: string, ports: object[]) => ({
    metadata: { name },
    spec: { clusterIP, ports },
  });
  const variables = (pod: Pod, container: Container) => {
    const { objects, list, changed } = start();
    objects.track(pod);
    list("default/services", [service("kubernetes", "10.96.0.1", [{ port: 443 }])]);
    list("shop/services", []);
    const heard = changed.length;
    list("shop/services", [
      service("my-db", "fd00::5", [{ name: "s-q", port: 53, protocol: "UDP" }]),
      service("headless", "None", [{ port: 1 }]),
    ]);
    expect(changed).toHaveLength(heard);
    const all = environmentOf({ ...contextOf(pod), objects: objects.lookupFor(pod) }, container);
    expect(all.get("KUBERNETES_SERVICE_HOST")).toBe("10.96.0.1");
    return Object.fromEntries([...all].filter(([name]) => !name.startsWith("KUBERNETES_")));
  };

  test("are the kubelet's, beneath the container's own, and a change wakes no pod", () => {
    const env = [{ name: "MY_DB_SERVICE_PORT", value: "was $(MY_DB_SERVICE_PORT)" }];
    expect(variables(podWith({}, { namespace: "shop" }), appWith({ env }))).toEqual({
      MY_DB_SERVICE_HOST: "fd00::5",
      MY_DB_SERVICE_PORT: "was 53",
      MY_DB_SERVICE_PORT_S_Q: "53",
      MY_DB_PORT: "udp://[fd00::5]:53",
      MY_DB_PORT_53_UDP: "udp://[fd00::5]:53",
      MY_DB_PORT_53_UDP_PROTO: "udp",
      MY_DB_PORT_53_UDP_PORT: "53",
      MY_DB_PORT_53_UDP_ADDR: "fd00::5",
    });
  });

  test("are only the API server's without enableServiceLinks", () => {
    expect(variables(podWith({ enableServiceLinks: false }, { namespace: "shop" }), appWith())).toEqual({});
  });
});

describe("an API pod's values", () => {
  const container = (fields: Partial<Container>) => podWith({ containers: [appWith(fields)] });
  const restartingBy = (action: string) => ({
    restartPolicy: "Never",
    restartPolicyRules: [{ action, exitCodes: { operator: "In", values: [42] } }],
  });

  test.each([
    ["RestartAllContainers", container(restartingBy("RestartAllContainers"))],
    ["claims", container({ resources: { claims: [{ name: "gpu" }] } })],
    ["recursiveReadOnly", container({ volumeMounts: [{ name: "v", mountPath: "/v", recursiveReadOnly: "Enabled" }] })],
    ["hostPath.path", using({ hostPath: { path: "relative" } })],
    ["medium", using({ emptyDir: { medium: "HugePages" } })],
    ["grpc.mode", container({ readinessProbe: { grpc: { port: 1, mode: "TLS" } } })],
    ["httpGet.protocol", container({ readinessProbe: { httpGet: { port: 1, protocol: "HTTP2" } } })],
    ["emptyDir.mode", using({ emptyDir: { mode: 0o700 } })],
    ["secret.defaultUser", using({ secret: { secretName: "s", defaultUser: 0 } })],
    ["csi", using({ csi: { driver: "disk.example.com" } })],
  ])("are refused for %s", (field, pod) => expect(firstUnsupported(pod)).toContain(field));

  test.each([
    ["an extended resource", container({ resources: { limits: { "example.com/gpu": "1" } } })],
    ["a newer field's default", container({ readinessProbe: { httpGet: { port: 1, protocol: "HTTP1" } } })],
    ["a relative workingDir", container({ workingDir: "here" })],
    ["restart rules", container(restartingBy("Restart"))],
    ["a hostnameOverride", podWith({ hostnameOverride: "a.test" })],
    ["an unknown field", podWith({ schedulingGroup: { podGroupName: "a" } })],
    ["an ephemeral volume", using({ ephemeral: {} })],
    ["a volume that nothing mounts", podWith({ volumes: [{ name: "idle", nfs: { server: "nas", path: "/" } }] })],
    ["a RuntimeClass", podWith({ runtimeClassName: "runc" })],
  ])("may have %s", (_, pod) => expect(firstUnsupported(pod)).toBeUndefined());

  test("get one warning if they are newer than the schema", () => {
    const [changes, messages] = [new Notifier(), []];
    warnOfNewerFields({ changes }, (_, { message }) => messages.push(message));
    const recordOf = (pod) => ({ pod, source: { kind: "api" } });
    const newer = recordOf(podWith({ tomorrow: true, containers: [appWith({ securityContext: { later: {} } })] }));
    for (const change of [{ after: recordOf(container({})) }, { after: newer }, { before: newer, after: newer }])
      changes.notify(change);
    expect(messages).toEqual([expect.stringContaining("spec.containers[0].securityContext.later")]);
    expect(messages[0]).toContain("spec.tomorrow");
  });

  test("are not validated a second time", () => {
    const env = Array.from({ length: 500 }, () => ({ name: "" }));
    expect(firstUnsupported(container({ env }))).toBeUndefined();
  });
});

import { describe, expect, test } from "bun:test";
import { MINUTE, SECOND } from "../../core/lib/clock";
import { TEST_IMAGE } from "../../scripts/lab/busybox";
import { idle, pod } from "../support/pods";
import { apiPod, deleting, joinedWorld } from "./joined-world";

const asking = (requests) => ({ containers: [idle("main", { resources: { requests } })] });

const elsewhere = {
  nodeSelectorTerms: [{ matchFields: [{ key: "metadata.name", operator: "In", values: ["other"] }] }],
};

describe("an API pod", () => {
  test("goes on restarting with the API server away, and goes once a list shows it gone", async () => {
    await using world = await joinedWorld([apiPod("web")]);
    await world.rejoin();
    await world.advance(2 * MINUTE);
    await world.exit("web", "main", 1);
    expect(await world.container("web")).toMatchObject({ restartCount: 1, ready: true });
    await world.list([]);
    expect(world.runtime.all()).toEqual([]);
  });

  test("that is deleted keeps its record, for its last status, until the API server lets go", async () => {
    await using world = await joinedWorld();
    world.runtime.behave("main", { ignoresStop: true });
    await world.send("ADDED", apiPod("web"));
    await world.send("MODIFIED", apiPod("web", {}, deleting(30)));
    await world.send("MODIFIED", apiPod("web", {}, deleting(5)));
    await world.advance(5 * SECOND);
    expect(await world.view("web")).toMatchObject({ stopped: true, pod: { status: { phase: "Failed" } } });
    await world.advance(MINUTE);
    await world.send("DELETED", apiPod("web", {}, deleting(0)));
    expect(await world.names()).toEqual([]);
    expect(world.count("createContainer")).toBe(1);
  });

  test("that is deleted by force holds its name until it has stopped", async () => {
    await using world = await joinedWorld();
    world.runtime.behave("main", { ignoresStop: true });
    await world.send("ADDED", apiPod("web"));
    await world.send("DELETED", apiPod("web", {}, deleting(0)));
    await world.send("ADDED", apiPod("web", { containers: [idle("next")] }, { uid: "another" }));
    expect(world.running()).toEqual(["main"]);
    await world.advance(2 * SECOND);
    expect(world.running()).toEqual(["next"]);
  });

  test("takes a new image by restarting that container alone, under Never too", async () => {
    const version = (image) =>
      apiPod("web", { restartPolicy: "Never", containers: [idle("main", { image }), idle("other")] });
    await using world = await joinedWorld([version(TEST_IMAGE)]);
    world.runtime.images.add("web:2");
    await world.send("MODIFIED", version("web:2"));
    expect((await world.status("web")).containerStatuses).toMatchObject([
      { image: "web:2", restartCount: 1, ready: true },
      { restartCount: 0, ready: true },
    ]);
    expect(world.count("createSandbox")).toBe(1);
  });

  test("that was stopped for a new image runs again although the edit is taken back", async () => {
    const version = (image) => apiPod("web", { restartPolicy: "Never", containers: [idle("main", { image })] });
    await using world = await joinedWorld([version(TEST_IMAGE)]);
    await world.send("MODIFIED", version("mistyped:2"));
    expect((await world.container("web")).state.waiting.reason).toBe("ErrImagePull");
    await world.send("MODIFIED", version(TEST_IMAGE));
    expect(await world.container("web")).toMatchObject({ restartCount: 1, ready: true });
  });

  test("does not run an image whose pull ends just after the spec has named another", async () => {
    const version = (image) => apiPod("web", { containers: [idle("main", { image })] });
    await using world = await joinedWorld();
    world.runtime.images.pullable.add("web:1");
    world.runtime.images.add("web:2");
    const endPull = world.runtime.hang("pull");
    await world.send("ADDED", version("web:1"));
    const endList = world.runtime.hang("list");
    await world.send("MODIFIED", version("web:2"));
    endPull();
    await world.advance();
    endList();
    await world.advance();
    const { id } = await world.runtime.image("web:2");
    expect((await world.runtime.inspect(world.find("web").id)).imageID).toBe(id);
  });

  test("stays ready while it stops, and is probed for nothing else", async () => {
    const probe = (name) => ({ exec: { command: [name] }, periodSeconds: 1, failureThreshold: 1 });
    const spec = { containers: [idle("main", { readinessProbe: probe("ready"), livenessProbe: probe("alive") })] };
    await using world = await joinedWorld();
    world.runtime.behave("main", { ignoresStop: true });
    await world.send("ADDED", apiPod("web", spec));
    await world.send("MODIFIED", apiPod("web", spec, deleting(30)));
    await world.advance(5 * SECOND);
    expect((await world.condition("web", "Ready")).status).toBe("True");
    const asked = new Set();
    world.runtime.onCommand(([name]) => ({ exitCode: asked.add(name) && 1, output: "" }));
    await world.advance(5 * SECOND);
    expect([(await world.condition("web", "Ready")).status, ...asked]).toEqual(["False", "ready"]);
  });

  test("that is deleted by force gets 2 s of its preStop hook", async () => {
    const spec = { containers: [idle("main", { lifecycle: { preStop: { sleep: { seconds: 20 } } } })] };
    await using world = await joinedWorld([apiPod("web", spec)]);
    await world.send("DELETED", apiPod("web", spec, deleting(0)));
    await world.advance(2 * SECOND - 1);
    expect(world.count("signal")).toBe(0);
    await world.advance(1);
    expect(world.running()).toEqual([]);
  });

  test("runs an init container again that was stopped for a new image, although it exited with 0", async () => {
    const version = (image) => apiPod("web", { initContainers: [idle("setup", { image })] });
    await using world = await joinedWorld([version(TEST_IMAGE)]);
    world.runtime.images.add("setup:2");
    await world.send("MODIFIED", version("setup:2"));
    expect(world.running()).toEqual(["setup"]);
    expect(await world.container("web", "setup")).toMatchObject({ image: "setup:2", restartCount: 1 });
  });

  test("keeps its name until its end is stored, so that a crash cannot bring it back beside the next", async () => {
    await using world = await joinedWorld([apiPod("web")]);
    const next = apiPod("web", { containers: [idle("next")] }, { uid: "another" });
    world.diskFull = true;
    await world.send("DELETED", apiPod("web", {}, deleting(0)));
    await world.send("ADDED", next);
    world.crash();
    world.diskFull = false;
    await world.rejoin();
    expect(world.running()).toEqual(["main"]);
    await world.list([next]);
    expect(world.running()).toEqual(["next"]);
  });

  test("that is failed from outside as it starts shows its final phase only after that start", async () => {
    await using world = await joinedWorld();
    const release = world.runtime.hang("createContainer");
    await world.send("ADDED", apiPod("web"));
    await world.send("MODIFIED", { ...apiPod("web"), status: { phase: "Failed", reason: "NodeLost" } });
    expect((await world.status("web")).phase).toBe("Pending");
    release();
    await world.advance();
    expect(await world.status("web")).toMatchObject({ phase: "Failed", reason: "NodeLost" });
    expect(world.runtime.all()).toEqual([]);
  });

  test("that has finished, and changes while the disk is full, is stored once there is room", async () => {
    const labelled = (labels) => apiPod("job", { restartPolicy: "Never" }, { labels });
    await using world = await joinedWorld([labelled({})]);
    await world.exit("job", "main", 0);
    world.diskFull = true;
    await world.send("MODIFIED", labelled({ checked: "yes" }));
    world.diskFull = false;
    await world.advance(10 * SECOND);
    await world.rejoin();
    expect((await world.view("job")).pod.metadata.labels).toEqual({ checked: "yes" });
  });

  test("takes new labels and a deadline without a restart", async () => {
    await using world = await joinedWorld([apiPod("web")]);
    await world.send(
      "MODIFIED",
      apiPod("web", { activeDeadlineSeconds: 9 }, { labels: { tier: "front" }, generation: 2 }),
    );
    expect((await world.view("web")).pod).toMatchObject({
      metadata: { labels: { tier: "front" } },
      status: { observedGeneration: 2 },
    });
    expect(world.count("signal")).toBe(0);
    await world.advance(9 * SECOND);
    expect((await world.status("web")).reason).toBe("DeadlineExceeded");
  });

  test("is ready only once its gates are open", async () => {
    const gated = apiPod("web", { readinessGates: [{ conditionType: "example.com/open" }] });
    await using world = await joinedWorld([gated]);
    expect(await world.condition("web", "Ready")).toMatchObject({ status: "False", reason: "ReadinessGatesNotReady" });
    expect((await world.condition("web", "ContainersReady")).status).toBe("True");
    await world.send("MODIFIED", { ...gated, status: { conditions: [{ type: "example.com/open", status: "True" }] } });
    expect((await world.condition("web", "Ready")).status).toBe("True");
  });

  test("is probed at once when it names no delay", async () => {
    await using world = await joinedWorld([
      apiPod("web", { containers: [idle("main", { readinessProbe: { exec: { command: ["true"] } } })] }),
    ]);
    expect((await world.condition("web", "Ready")).status).toBe("True");
  });

  test("that the API server knows as finished is not run again by a node that has forgotten it", async () => {
    await using world = await joinedWorld([
      { ...apiPod("job", { restartPolicy: "Never" }), status: { phase: "Succeeded" } },
    ]);
    expect((await world.status("job")).phase).toBe("Succeeded");
    expect(world.count("createSandbox")).toBe(0);
  });

  test.each([
    ["NodeAffinity", { nodeSelector: { disk: "ssd" } }, "disk=ssd"],
    [
      "NodeAffinity",
      { affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: elsewhere } } },
      "nodeAffinity",
    ],
    ["OutOfephemeral-storage", asking({ "ephemeral-storage": "900Ti" }), "ephemeral-storage, requested"],
    ["OutOfhugepages-2Mi", asking({ "hugepages-2Mi": "2Mi" }), "capacity: 0"],
  ])("that is refused as %s fails", async (reason, spec, words) => {
    await using world = await joinedWorld([apiPod("web", spec)]);
    await world.advance(2 * SECOND);
    expect(await world.status("web")).toMatchObject({
      phase: "Failed",
      reason,
      message: expect.stringContaining(words),
    });
  });

  test.each([
    ["Unsupported", { hostUsers: false }, "spec.hostUsers"],
    ["MemoryLimitTooLow", { containers: [idle("main", { resources: { limits: { memory: "1Mi" } } })] }, "6Mi"],
    ["Forbidden", { hostIPC: true }, "--host-ipc-sources api"],
  ])("that is refused as %s waits, so that its controller makes no other", async (reason, spec, words) => {
    await using world = await joinedWorld([apiPod("web", spec)]);
    await world.advance(5 * MINUTE);
    expect(await world.status("web")).toMatchObject({
      phase: "Pending",
      reason,
      message: expect.stringContaining(words),
    });
    expect(world.count("createSandbox")).toBe(0);
  });

  test("waits for the room of a pod that has no mirror, which no scheduler knows of", async () => {
    await using world = await joinedWorld();
    const local = pod("local", { ...asking({ cpu: "3" }), imagePullSecrets: [{ name: "login" }] });
    await world.sync(local);
    await world.send("ADDED", apiPod("web", asking({ cpu: "2" })));
    await world.advance(MINUTE);
    expect(await world.status("web")).toMatchObject({ phase: "Pending", reason: "OutOfcpu" });
    await world.delete(local);
    expect((await world.status("web")).phase).toBe("Running");
  });

  test("cannot be deleted by a sync", async () => {
    await using world = await joinedWorld([apiPod("web")]);
    await expect(world.delete(pod("web"))).rejects.toThrow("Delete it with kubectl");
  });
});

describe("a manifest pod", () => {
  test("is renamed NAME-NODE on joining and back on leaving, with no restart, and its mirror is not run", async () => {
    await using world = await joinedWorld();
    await world.restart();
    await world.write("web.yaml", pod("web"));
    await world.rejoin();
    await world.list([apiPod("web-node", {}, { annotations: { "kubernetes.io/config.mirror": "x" } })]);
    expect(await world.names()).toEqual(["web-node"]);
    await world.restart();
    expect(await world.names()).toEqual(["web"]);
    expect([world.count("createContainer"), world.count("signal")]).toEqual([1, 0]);
  });

  test("is synced, edited and deleted with the API server away", async () => {
    await using world = await joinedWorld();
    await world.rejoin();
    expect((await world.sync(pod("web"))).changes).toMatchObject([{ name: "web-node", action: "create" }]);
    await world.sync(pod("web", { containers: [idle("next")] }));
    expect(world.running()).toEqual(["next"]);
    await world.delete(pod("web"));
    expect(await world.names()).toEqual([]);
  });
});

test("an API pod whose record was lost before any container started is kept until the first list", async () => {
  await using world = await joinedWorld();
  const allowStarts = world.runtime.intercept(({ method }, phase) => {
    if (method === "start" && phase === "before") return new Promise(() => {});
  });
  await world.send("ADDED", apiPod("web"));
  world.crash();
  world.loseDatabase();
  allowStarts();
  const created = world.runtime.all().map(({ id }) => id);
  await world.rejoin();
  await world.advance(SECOND);
  expect(created).not.toEqual([]);
  expect(world.runtime.all().map(({ id }) => id)).toEqual(created);
  await world.list([apiPod("web")]);
  await world.advance(MINUTE);
  expect((await world.status("web")).phase).toBe("Running");
});

import { describe, expect, test } from "bun:test";
import { MINUTE, SECOND } from "../../core/lib/clock";
import { idle, pod } from "../support/pods";
import { startWorld } from "../support/world";

const asking = (name, requests, more = {}) =>
  pod(name, { containers: [idle("main", { resources: { requests } })], ...more });
const onPort = (name, port = {}) =>
  pod(name, { containers: [idle("main", { ports: [{ containerPort: 80, hostPort: 80, ...port }] })] });

describe("admission", () => {
  test.each([
    ["OutOfpods", { maxPods: 1 }, pod("first"), pod("second")],
    ["OutOfcpu", {}, asking("first", { cpu: "3" }), asking("second", { cpu: "1001m" })],
    [
      "OutOfmemory",
      { reserved: { system: { memoryBytes: 2 ** 31 }, kube: { memoryBytes: 2 ** 31 } } },
      asking("first", { memory: "3Gi" }),
      asking("second", { memory: "2Gi" }),
    ],
    ["NodePorts", {}, onPort("first"), onPort("second", { hostIP: "127.0.0.1" })],
  ])("refuses with %s, and admits the pod when the cause clears", async (reason, policy, first, second) => {
    await using world = await startWorld(policy);
    await world.sync([first, second]);
    expect(await world.status("second")).toMatchObject({ phase: "Pending", reason });
    expect(await world.reasons("second")).toEqual([reason]);
    await world.delete(first);
    expect(await world.status("second")).toMatchObject({ phase: "Running", reason: undefined });
  });

  test("lets pods share a port number on other protocols and addresses", async () => {
    await using world = await startWorld();
    await world.sync([
      onPort("a", { hostIP: "127.0.0.1" }),
      onPort("b", { hostIP: "127.0.0.2" }),
      onPort("c", { protocol: "UDP" }),
    ]);
    expect(world.running()).toHaveLength(3);
  });

  test("counts the largest init container beside the sidecars before it, and no finished pod", async () => {
    await using world = await startWorld();
    const cpu = (amount) => ({ resources: { requests: { cpu: amount } } });
    const initContainers = [idle("side", { restartPolicy: "Always", ...cpu("1") }), idle("init", cpu("2500m"))];
    await world.sync([
      asking("job", { cpu: "1" }, { restartPolicy: "Never" }),
      asking("web", { cpu: "1" }, { initContainers }),
    ]);
    expect((await world.status("web")).message).toEndWith("cpu, requested: 3500, used: 1000, capacity: 4000");
    await world.exit("job", "main", 0);
    expect(world.running()).toEqual(["side", "init"]);
  });

  test("lets an edit have its predecessor's room, and leaves the predecessor when that is not enough", async () => {
    await using world = await startWorld({ maxPods: 1 });
    await world.sync(asking("web", { cpu: "3" }));
    await world.sync(asking("web", { cpu: "4" }));
    await world.sync(asking("web", { cpu: "5" }));
    expect(await world.container("web")).toMatchObject({ ready: true, allocatedResources: { cpu: "4" } });
  });

  test("holds a nodeSelector against the node's labels, and refuses another system", async () => {
    await using world = await startWorld();
    await world.sync(pod("web", { nodeSelector: { "kubernetes.io/os": "linux", disk: "ssd" } }));
    expect(await world.status("web")).toMatchObject({
      reason: "NodeAffinity",
      message: expect.stringContaining("--node-labels disk=ssd"),
    });
    await world.write("windows.yaml", pod("windows", { os: { name: "windows" } }));
    expect((await world.status("windows")).reason).toBe("PodOSNotSupported");
    await world.restart({ labels: { "kubernetes.io/os": "linux", disk: "ssd" } });
    expect(world.running()).toEqual(["main"]);
  });

  test("on a low disk refuses new pods and leaves admitted ones alone, across a restart too", async () => {
    await using world = await startWorld();
    await world.sync(pod("old"));
    world.leaveDiskFree(2 ** 20);
    await world.sync(pod("new"));
    await world.restart();
    await world.exit("old", "main", 1);
    await world.advance(MINUTE);
    expect(await world.container("old")).toMatchObject({ ready: true, restartCount: 1 });
    expect(await world.status("new")).toMatchObject({
      reason: "OutOfDisk",
      message: expect.stringContaining("/state has less than 256Mi free"),
    });
    const pressed = async () =>
      (await world.agent.view.report()).conditions.filter(({ status }) => status === "True").map(({ type }) => type);
    expect(await pressed()).toEqual(["DiskPressure", "OutOfDisk", "Ready"]);
    world.leaveDiskFree(2 ** 30);
    await world.advance(5 * SECOND);
    expect((await world.status("new")).phase).toBe("Running");
    expect(await pressed()).toEqual(["Ready"]);
  });
});

import { expect, test } from "bun:test";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { nodeDevices } from "../../core/agent/devices";
import { MINUTE } from "../../core/lib/clock";
import { type Device, deviceCounts, NO_DEVICES, type NodeDevices } from "../../core/model/devices";
import { idle, pod, shell } from "../support/pods";
import { openStore } from "../support/store";
import { replicated } from "../support/workloads";
import { World } from "../support/world";
import { apiPod, joinedWorld } from "./joined-world";

const GPU = "nvidia.com/gpu";
const gpus = (...ids: string[]) => ids.map((id): Device => ({ id, grants: [{ by: "nvidia", name: `GPU-${id}` }] }));
const limits = (count: number, resource = GPU) => ({ resources: { limits: { [resource]: String(count) } } });
const asking = (name: string, count = 1, resource = GPU) =>
  pod(name, { containers: [idle("main", limits(count, resource))] });

class DeviceWorld extends World {
  devices: NodeDevices = { ...NO_DEVICES, cdiFolders: ["/etc/cdi"] };

  override start() {
    return super.start({ devices: { read: () => this.devices, askEngine: async () => {} } });
  }

  plugIn(...ids: string[]) {
    this.devices = { ...this.devices, resources: new Map([[GPU, gpus(...ids)]]) };
  }

  given(name: string, container = "main") {
    const { config } = this.find(name, container);
    return "devices" in config ? config.devices?.map((grant) => grant.name) : [];
  }
}

async function worldWith(...ids: string[]) {
  const world = new DeviceWorld();
  world.plugIn(...ids);
  await world.start();
  return world;
}

test("pods get different GPUs, keep them across restarts, and one too many waits for a free one", async () => {
  await using world = await worldWith("a", "b");
  await world.sync(asking("one"));
  await world.sync(asking("two"));
  await world.delete(asking("one"), 0);
  await world.restart();
  await world.exit("two", "main", 1);
  await world.advance(MINUTE);
  expect([world.given("two"), (await world.container("two")).restartCount]).toEqual([["GPU-b"], 1]);

  await world.sync(asking("three"));
  await world.sync(asking("four"));
  expect(world.given("three")).toEqual(["GPU-a"]);
  expect(await world.status("four")).toMatchObject({
    reason: `OutOf${GPU}`,
    message: expect.stringMatching(/used: 2, capacity: 2. Pod default\/\w+ has one/),
  });
  expect((await world.agent.view.report()).devices).toEqual([{ resource: GPU, capacity: 2, requested: 2 }]);

  await world.delete(asking("two"), 0);
  await world.advance(MINUTE);
  expect(world.given("four")).toEqual(["GPU-b"]);
});

test("an init container borrows the GPUs of later containers, and a sidecar has its own", async () => {
  await using world = await worldWith("a", "b", "c");
  const initContainers = [idle("side", { restartPolicy: "Always", ...limits(1) }), shell("init", "true", limits(2))];
  const containers = [idle("main", limits(1)), idle("plain"), idle("last", limits(1))];
  await world.sync(pod("app", { initContainers, containers }));
  await world.exit("app", "init", 0);
  const given = ["side", "init", "main", "plain", "last"].map((name) => world.given("app", name));
  expect(given).toEqual([["GPU-a"], ["GPU-b", "GPU-c"], ["GPU-b"], [], ["GPU-c"]]);
});

test("the only GPU passes to an edited Deployment, and to a renamed one behind a Service", async () => {
  await using world = await worldWith("a");
  const app = (name: string, version: string) => {
    const containers = [
      idle("main", { ...limits(1), env: [{ name: "V", value: version }], ports: [{ containerPort: 80 }] }),
    ];
    return { ...replicated("Deployment", "web", {}, { containers }), metadata: { name } };
  };
  const spec = { selector: { app: "web" }, ports: [{ port: 80 }] };
  const service = { apiVersion: "v1", kind: "Service", metadata: { name: "web" }, spec };
  for (const [name, version] of [
    ["web", "1"],
    ["web", "2"],
    ["site", "3"],
  ] as const) {
    await world.write("app.yaml", [service, app(name, version)]);
    await world.advance(2 * MINUTE);
    expect(await world.names()).toEqual([`${name}-0`]);
    expect(world.find(`${name}-0`).config).toMatchObject({ env: expect.arrayContaining([["V", version]]) });
    expect(world.given(`${name}-0`)).toEqual(["GPU-a"]);
  }
});

test("a container does not start without a device that has gone, and starts when one is back", async () => {
  await using world = await worldWith("a");
  await world.sync(asking("app"));
  world.plugIn();
  await world.exit("app", "main", 1);
  await world.advance(MINUTE);
  expect((await world.container("app")).state?.waiting?.message).toContain(`the node has no ${GPU}`);
  world.plugIn("b");
  await world.advance(MINUTE);
  expect([world.running(), world.given("app")]).toEqual([["main"], ["GPU-b"]]);
});

test("a cluster's pod gets the devices that were counted, and none by annotation", async () => {
  await using world = await joinedWorld();
  const node = { ...NO_DEVICES, resources: new Map([[GPU, gpus("a")]]), cdiNames: new Set(["example.com/key=one"]) };
  await world.rejoin({ devices: { read: () => node, askEngine: async () => {} } });
  const annotations = { "cdi.k8s.io/any": "example.com/key=one" };
  await world.list([apiPod("one", asking("one").spec, { annotations })]);
  await world.send("ADDED", apiPod("two", asking("two").spec));
  await world.advance(MINUTE);
  expect(world.find("one").config).toMatchObject({ devices: [{ by: "nvidia", name: "GPU-a" }] });
  expect(await world.status("two")).toMatchObject({ phase: "Failed", reason: `OutOf${GPU}` });
});

test("a resource whose devices have gone is reported as 0, also by the next agent", async () => {
  await using world = new World();
  const specs = join(world.dir, "cdi");
  const devices = [{ name: "one", containerEdits: { env: ["A=b"] } }];
  await Bun.write(join(specs, "key.json"), JSON.stringify({ cdiVersion: "0.6.0", kind: "example.com/key", devices }));
  using store = openStore(world.stateDir);
  const capacity = () => {
    const source = nodeDevices({ ...world, store }, { local: true, cdiFolders: [specs] });
    return deviceCounts(source.read()).get("example.com/key");
  };
  expect(capacity()).toBe(1);
  rmSync(specs, { recursive: true });
  expect(capacity()).toBe(0);
});

test.each([
  [undefined, ["GPU-a", "GPU-b"]],
  ["all", ["GPU-a", "GPU-b"]],
  ["1", ["GPU-b"]],
  ["GPU-a", ["GPU-a"]],
  ["void", []],
])("the class nvidia with NVIDIA_VISIBLE_DEVICES=%s shares %j", async (value, given) => {
  await using world = await worldWith("a", "b");
  const env = value ? [{ name: "NVIDIA_VISIBLE_DEVICES", value }] : [];
  await world.sync([
    asking("holder", 2),
    pod("app", { runtimeClassName: "nvidia", containers: [idle("main", { env })] }),
  ]);
  expect(world.given("app")).toEqual(given);
});

const annotated = pod("app", {}, { annotations: { "cdi.k8s.io/any": "example.com/key=one" } });

test.each([
  [asking("app"), "Install the driver and the NVIDIA Container Toolkit"],
  [pod("app", { runtimeClassName: "nvidia" }), "runtimeClassName nvidia needs a GPU"],
  [asking("app", 1, "gpu.intel.com/i915"), "no render node of the i915 driver"],
  [asking("app", 1, "example.com/key"), "no CDI spec in /etc/cdi has it"],
  [asking("app", 1, "example.com/key=one"), "no CDI device example.com/key=one"],
  [annotated, "no CDI device example.com/key=one"],
])("a missing device is a warning of the dry run, and a reason to wait (%#)", async (app, words) => {
  await using world = await worldWith();
  expect((await world.sync(app, { dryRun: true })).warnings?.join()).toContain(words);
  await world.sync(app);
  expect(await world.status("app")).toMatchObject({ phase: "Pending", message: expect.stringContaining(words) });
  expect(world.count("createSandbox")).toBe(0);
});

test("a pod that names a CDI device waits for an engine that has CDI", async () => {
  await using world = await worldWith();
  world.devices = { ...world.devices, cdiNames: new Set(["example.com/key=one"]), whyNoCdi: "too old" };
  await world.sync(annotated);
  expect((await world.status("app")).message).toContain("too old");
  world.devices = { ...world.devices, whyNoCdi: undefined };
  await world.advance(MINUTE);
  expect(world.given("app")).toEqual(["example.com/key=one"]);
});

test.each([
  [asking("app", 0.5), "whole number"],
  [asking("app", 1, "example.com/key=a b"), "not a CDI device's name"],
  [pod("app", {}, { annotations: { "cdi.k8s.io/any": "/dev/sda" } }), "CDI devices' names"],
  [pod("app", { runtimeClassName: "gvisor" }), "other than nvidia"],
])("a wrong request is refused (%#)", async (app, words) => {
  await using world = await worldWith("a");
  await expect(world.sync(app)).rejects.toThrow(words);
});

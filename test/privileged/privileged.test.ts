import { afterAll, beforeAll, expect } from "bun:test";
import { existsSync, mkdirSync, readlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { VolumeMount } from "kubernetes-types/core/v1";
import { run } from "../../scripts/tool";
import { eventually } from "../support/eventually";
import { inside, readyPod } from "../support/inside";
import { rootTest } from "../support/needs";
import { type ShownPod, testNode } from "../support/node";
import { idle, pod } from "../support/pods";

const node = testNode();
const shared = join(node.dir, "shared");
let running: ShownPod;

function mounting(name: string, mountPropagation: VolumeMount["mountPropagation"], privileged = false) {
  const volumeMounts = ["host", "own"].map((volume) => ({ name: volume, mountPath: `/${volume}`, mountPropagation }));
  return idle(name, { securityContext: { privileged }, volumeMounts });
}

beforeAll(async () => {
  mkdirSync(shared);
  const containers = [
    mounting("main", "Bidirectional", true),
    mounting("follower", "HostToContainer"),
    mounting("plain", "None"),
  ];
  const volumes = [
    { name: "host", hostPath: { path: shared } },
    { name: "own", emptyDir: {} },
  ];
  node.write("pod.yaml", pod("agent", { containers, volumes }));
  await node.startAgent();
  running = await readyPod(node, "agent");
});
afterAll(() => node.dispose());

const seenBy = (file: string) =>
  Promise.all(["follower", "plain"].map((name) => inside(running, `test -e ${file} && echo yes || echo no`, name)));

rootTest(
  "a privileged container has the devices, a writable /sys and the network's keys, unlike its neighbour",
  async () => {
    const script = `
    test -e /dev/kmsg && echo devices
    grep -q '^sysfs /sys sysfs rw' /proc/mounts && echo sys
    ip link add trial type bridge 2>/dev/null && echo network`;
    expect(await inside(running, script, "plain")).toBe("");
    expect(await inside(running, script)).toBe("devices\nsys\nnetwork");
  },
);

rootTest("a privileged container is in the host's cgroup namespace", async () => {
  expect(await inside(running, "readlink /proc/self/ns/cgroup")).toBe(readlinkSync("/proc/self/ns/cgroup"));
});

rootTest("what the host mounts later reaches only a container that asked for it", async () => {
  mkdirSync(join(shared, "late"));
  await run("mount", "-t", "tmpfs", "tmpfs", join(shared, "late"));
  writeFileSync(join(shared, "late/file"), "");
  expect(await seenBy("/host/late/file")).toEqual(["yes", "no"]);
});

rootTest("a Bidirectional mount reaches the host and the pod's other containers", async () => {
  for (const folder of ["/host/made", "/own/made"]) {
    expect(await inside(running, `mkdir ${folder} && mount -t tmpfs tmpfs ${folder} && touch ${folder}/file`)).toBe("");
    expect(await seenBy(`${folder}/file`)).toEqual(["yes", "no"]);
  }
  expect(existsSync(join(shared, "made/file"))).toBe(true);
});

rootTest("deleting the pod keeps the data of a host folder that it had mounted into its emptyDir", async () => {
  const script = "mkdir /host/kept /own/bound && touch /host/kept/file && mount --bind /host/kept /own/bound";
  expect(await inside(running, script)).toBe("");
  const file = join(node.manifestsDir, "pod.yaml");
  node.write(file, pod("other"));
  const podFolder = join(node.stateDir, "pods", running.metadata.uid);
  await eventually(() => !existsSync(podFolder), { what: "the pod's files to go" });
  expect(existsSync(join(shared, "kept/file"))).toBe(true);
});

import { expect } from "bun:test";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import Docker from "dockerode";
import { isReady } from "../../core/model/pod";
import { importBusybox } from "../../scripts/lab/busybox";
import { makeScratchFolder, removeFolder } from "../../scripts/lab/folders";
import { PrivateEngine } from "../../scripts/lab/private-engine";
import { BUSYBOX } from "../support/engine";
import { rootTest } from "../support/needs";
import { TestNode } from "../support/node";
import { idle, pod } from "../support/pods";

const KIND = "example.com/zero";
const asking = (name: string) => pod(name, { containers: [idle("main", { resources: { limits: { [KIND]: "1" } } })] });

/** Each device is /dev/zero under another name. */
function writeSpec(folder: string) {
  const devices = ["a", "b"].map((name) => ({
    name,
    containerEdits: { deviceNodes: [{ path: `/dev/zero-${name}`, hostPath: "/dev/zero" }] },
  }));
  mkdirSync(folder);
  writeFileSync(join(folder, "zero.json"), JSON.stringify({ cdiVersion: "0.6.0", kind: KIND, devices }));
}

rootTest("CDI devices are counted, named, and kept across a killed agent", async () => {
  await using cleanUp = new AsyncDisposableStack();
  const folder = cleanUp.adopt(makeScratchFolder(), removeFolder);
  const [specs, config] = [join(folder, "cdi"), join(folder, "daemon.json")];
  writeSpec(specs);
  writeFileSync(config, JSON.stringify({ features: { cdi: true }, "cdi-spec-dirs": [specs] }));
  await using engine = await PrivateEngine.create([`--config-file=${config}`], { kind: "newer" });
  await importBusybox(engine.host, BUSYBOX);
  await using node = new TestNode(new Docker({ socketPath: engine.host.replace("unix://", "") }));
  Object.assign(node.env, { DOCKER_HOST: engine.host });
  const devicesOf = async (name: string) => {
    await node.waitForPod(name, ({ status }) => isReady(status));
    const script = "for one in /dev/zero-*; do head -c 1 $one > /dev/null && echo $one; done";
    return (await node.cli(["exec", name, "--", "sh", "-c", script])).stdout.trim().split("\n");
  };

  const agent = await node.startAgent();
  node.write("one.yaml", asking("one"));
  expect(await devicesOf("one")).toEqual(["/dev/zero-a"]);
  await agent.stop("SIGKILL");

  node.write("two.yaml", asking("two"));
  node.write("named.yaml", pod("named", {}, { annotations: { "cdi.k8s.io/zero": `${KIND}=a,${KIND}=b` } }));
  await node.startAgent();
  expect(await devicesOf("two")).toEqual(["/dev/zero-b"]);
  expect(await devicesOf("named")).toEqual(["/dev/zero-a", "/dev/zero-b"]);
  node.write("three.yaml", asking("three"));
  await node.waitForPod("three", ({ status }) => status.reason === `OutOf${KIND}`);
  expect((await node.cli(["status", "--node"])).stdout).toMatch(/example.com\/zero +2 .* 2 +2\n/);
});

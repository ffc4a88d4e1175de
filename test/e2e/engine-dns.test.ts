import { expect } from "bun:test";
import Docker from "dockerode";
import { importBusybox } from "../../scripts/lab/busybox";
import { PrivateEngine } from "../../scripts/lab/private-engine";
import { BUSYBOX } from "../support/engine";
import { rootTest } from "../support/needs";
import { TestNode } from "../support/node";
import { manifestText, oneShot } from "../support/pods";

rootTest("a dnsConfig adds to the engine's own --dns settings", async () => {
  await using engine = await PrivateEngine.create(["--dns=192.0.2.53", "--dns-search=lan.example"]);
  await importBusybox(engine.host, BUSYBOX);
  await using node = new TestNode(new Docker({ socketPath: engine.host.replace("unix://", "") }));
  Object.assign(node.env, { DOCKER_HOST: engine.host });
  const dnsConfig = { searches: ["added.test"], options: [{ name: "ndots", value: "2" }] };
  const stdin = manifestText(oneShot("tuned", "cat /etc/resolv.conf", { dnsConfig }));
  expect((await node.cli(["sync", "--wait", "completed", "-"], { stdin })).code).toBe(0);
  const { stdout } = await node.cli(["logs", "tuned"]);
  expect(stdout).toMatch(/^search lan.example added.test\nnameserver 192.0.2.53\noptions .*ndots:2/);
});

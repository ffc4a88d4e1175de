import { describe, expect, test } from "bun:test";
import { mkdirSync } from "node:fs";
import Docker from "dockerode";
import { importBusybox } from "../../scripts/lab/busybox";
import { PrivateEngine } from "../../scripts/lab/private-engine";
import { writeContext } from "../support/docker-context";
import { BUSYBOX, dockerHost } from "../support/engine";
import { rootTest } from "../support/needs";
import { podwright, TestNode, testNode } from "../support/node";
import { idle, manifestText, oneShot, pod } from "../support/pods";

describe.concurrent("an engine's set-up", () => {
  test("a new node takes the current context, and keeps it when another is chosen", async () => {
    await using node = testNode();
    const env = { DOCKER_HOST: "" };
    writeContext(node.env.DOCKER_CONFIG, "mine", dockerHost);
    const stdin = manifestText(oneShot("hello", "echo hello"));
    expect(await node.cli(["sync", "--wait", "completed", "-"], { stdin, env })).toMatchObject({ code: 0 });

    writeContext(node.env.DOCKER_CONFIG, "other", `unix://${node.dir}/absent.sock`);
    expect(await node.cli(["logs", "hello"], { env })).toMatchObject({ code: 0, stdout: "hello\n" });
    expect(await node.cli(["logs", "hello"], { env: { ...env, DOCKER_CONTEXT: "other" } })).toMatchObject({
      code: 3,
      stderr: expect.stringContaining("absent.sock"),
    });
  });

  rootTest("an engine with another folder at our state folder's path runs the pods that need no files", async () => {
    await using node = testNode();
    mkdirSync(node.stateDir);
    const hidden = [
      "unshare",
      "--mount",
      "sh",
      "-c",
      'mount -t tmpfs -o mode=700 tmpfs "$0" && exec "$@"',
      node.stateDir,
    ];
    const command = [...hidden, ...podwright];
    const { stdout } = await node.cli(["status", "--node"], { command });
    expect(stdout).toMatch(/Mounts +warning +the engine cannot see .*--state-dir/);

    const containers = [idle("main", { volumeMounts: [{ name: "data", mountPath: "/data" }] })];
    node.write("pods.yaml", [pod("plain"), pod("files", { containers, volumes: [{ name: "data", emptyDir: {} }] })]);
    const agent = node.spawn(["run", node.manifestsDir], { command });
    await agent.waitFor(/the engine cannot see/);
    await agent.waitFor(/the volume "data" needs files from podwright/);
    await agent.waitFor(/plain.* is ready/i);
  });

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
});

import { expect, test } from "bun:test";
import { mkdirSync } from "node:fs";
import { writeContext } from "../support/docker-context";
import { dockerHost } from "../support/engine";
import { rootTest } from "../support/needs";
import { podwright, testNode } from "../support/node";
import { idle, manifestText, oneShot, pod } from "../support/pods";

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

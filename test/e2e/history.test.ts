import { expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { eventually } from "../support/eventually";
import { testNode } from "../support/node";
import { manifestText, shell } from "../support/pods";
import { replicated } from "../support/workloads";

function web(version: number) {
  const traps = `trap 'echo bye ${version}; exit' TERM; trap 'echo out of connections; exit 7' USR1`;
  const containers = [shell("main", `${traps}; echo hello ${version}; sleep 999 & wait`)];
  return manifestText(replicated("Deployment", "web", {}, { containers }));
}

test("a crash can be found after the next deploy, also once the agent is killed and the app is deleted", async () => {
  await using node = testNode();
  const succeed = async (args: string[], stdin = "") => {
    const result = await node.cli(args, { stdin });
    expect(result).toMatchObject({ code: 0 });
    return result.stdout;
  };
  const agent = await node.startAgent();
  await succeed(["sync", "--app", "shop", "-"], web(1));
  const follower = node.spawn(["logs", "-f", "deployment/web"]);
  await follower.waitFor(/hello 1/);
  await succeed(["exec", "web-0", "--", "kill", "-USR1", "1"]);
  await follower.waitFor(/connections\nhello 1/);
  await succeed(["sync", "--app", "shop", "-"], web(2));
  await follower.waitFor(/hello 2/);
  await eventually(async () => (await succeed(["status", "deployment/web"])).includes("web-0 went"));
  expect(await succeed(["logs", "web-0", "--previous"])).toBe("hello 1\nout of connections\n");
  await agent.stop("SIGKILL");

  expect(await succeed(["status", "--events", "deployment/web"])).toContain("exited with code 7");
  const app = await succeed(["status", "--apps", "shop"]);
  expect(app).toMatch(/\n {2}1 .*became healthy.*pod web-0 exited with code 7.*\n {2}2 .*became healthy/s);
  const command = /Its log: podwright (.*)/.exec(app)?.[1].split(" ") ?? [];
  expect(await succeed([...command, "--tail", "1"])).toBe("out of connections\n");

  await succeed(["sync", "--delete", "--app", "shop"]);
  const followed = "hello 1\nout of connections\nhello 1\nbye 1\nhello 2\nbye 2\n";
  expect(await follower.result).toMatchObject({ code: 0, stdout: followed });
  expect(await succeed(["logs", "deployment/web"])).toBe("hello 2\nbye 2\n");
  expect(await node.cli(["status", "web"])).toMatchObject({ code: 1, stderr: expect.stringContaining("logs web") });

  await succeed(["sync", "--delete", "--all", "--yes"]);
  expect(existsSync(join(node.stateDir, "history"))).toBe(false);
  expect((await node.cli(["logs", "web"])).code).toBe(1);
}, 120_000);

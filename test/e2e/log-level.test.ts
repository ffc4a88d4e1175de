import { expect, test } from "bun:test";
import { testNode } from "../support/node";
import { idle, pod, secret } from "../support/pods";

test("at debug a sync with no agent and the agent show their decisions, and no Secret value", async () => {
  await using node = testNode();
  const value = "hush-hush-value";
  const env = [{ name: "TOKEN", valueFrom: { secretKeyRef: { name: "login", key: "token" } } }];
  const web = pod("web", { containers: [idle("app", { env, args: ["$(TOKEN)"] })] });
  const file = node.write("../web.yaml", [secret("login", { token: value }), web]);

  const alone = await node.cli(["sync", file, "--log-level", "debug"]);
  const agent = await node.startAgent(["--log-level", "debug"]);
  expect(await node.cli(["restart", "web"])).toMatchObject({ code: 0 });
  const { stderr } = await agent.stop("SIGTERM");
  expect(alone.code).toBe(0);
  for (const log of [alone.stderr, stderr]) {
    expect(log).toContain("DEBUG default/web Action: start app, because it has not run yet");
    for (const form of [value, btoa(value)]) expect(log).not.toContain(form);
  }

  expect((await node.cli(["status"])).stderr).toContain("note: no agent is running");
  expect(await node.cli(["status", "--log-level", "warn"])).toMatchObject({ code: 0, stderr: "" });
});

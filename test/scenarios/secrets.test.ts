import { expect, test } from "bun:test";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { SECOND } from "../../core/lib/clock";
import { Failure } from "../../core/lib/errors";
import { idle, pod, secret } from "../support/pods";
import { startWorld } from "../support/world";

const VALUE = "SEKRET-value";
const exec = { command: ["check"] };

const manifests = (more = {}, value = VALUE) => [
  secret("login", { password: value }),
  pod("web", { containers: [idle("main", { envFrom: [{ secretRef: { name: "login" } }], ...more })] }),
];

async function expectMasked(world, text) {
  await world.advance(11 * SECOND);
  const shown = JSON.stringify([await world.agent.view.snapshot(), await world.agent.view.events(), world.log]);
  expect(shown).toContain(text);
  const stored = readdirSync(world.stateDir)
    .filter((name) => name.startsWith("state.db"))
    .map((name) => readFileSync(join(world.stateDir, name), "latin1"));
  expect([shown, ...stored].filter((one) => one.includes("SEKRET"))).toEqual([]);
}

test("a start error", async () => {
  await using world = await startWorld();
  world.runtime.behave("main", { startError: `exec: "tool ${VALUE}": not found` });
  await world.sync(manifests());
  await expectMasked(world, "tool [hidden]");
});

test("a create error", async () => {
  await using world = await startWorld();
  world.runtime.failAlways("createContainer", new Failure("failed", `bad ${VALUE}`));
  await world.sync(manifests());
  await expectMasked(world, "bad [hidden]");
});

test.each([
  ["a probe", { readinessProbe: { exec } }],
  ["a hook", { lifecycle: { postStart: { exec } } }],
])("the output of %s, also where it is cut short", async (_, more) => {
  await using world = await startWorld();
  world.runtime.onCommand(() => ({ exitCode: 1, output: `denied ${`${VALUE} `.repeat(200)}` }));
  await world.sync(manifests(more));
  await expectMasked(world, "denied [hidden] [hidden]");
});

test("a termination message", async () => {
  await using world = await startWorld();
  await world.sync(manifests({ terminationMessagePolicy: "FallbackToLogsOnError" }));
  world.runtime.writeLog(world.find("web").id, `bad password ${VALUE}\n`);
  await world.exit("web", "main", 1);
  await expectMasked(world, "bad password [hidden]");
});

test.each([false, true])("the value that a container had before an edit (adopted: %p)", async (adopted) => {
  await using world = await startWorld();
  const more = { readinessProbe: { exec } };
  await world.sync(manifests(more));
  if (adopted) await world.restart();
  await world.sync(manifests(more, "another one"));
  world.runtime.onCommand(() => ({ exitCode: 1, output: `denied ${VALUE}` }));
  await expectMasked(world, "denied [hidden]");
});

test("the output of `podwright probe`", async () => {
  await using world = await startWorld();
  world.runtime.onCommand(() => ({ exitCode: 0, output: `is ${VALUE}` }));
  await world.sync(manifests());
  const { outcome } = await world.agent.view.probe({ namespace: "default", name: "web", container: "main" }, { exec });
  expect(outcome.output).toBe("is [hidden]");
});

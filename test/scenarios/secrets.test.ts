import { expect, test } from "bun:test";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { SECOND } from "../../core/lib/clock";
import { Failure } from "../../core/lib/errors";
import { readStore } from "../../core/store/sqlite-store";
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

test("a value that comes from an init container's file", async () => {
  await using world = await startWorld();
  const env = [{ name: "TOKEN", valueFrom: { fileKeyRef: { volumeName: "work", path: "env", key: "TOKEN" } } }];
  const initContainers = [idle("fetch", { volumeMounts: [{ name: "work", mountPath: "/work" }] })];
  world.runtime.behave("main", { startError: `exec: "tool ${VALUE}": not found` });
  await world.sync(pod("web", { volumes: [{ name: "work" }], initContainers, containers: [idle("main", { env })] }));
  const folder = join(world.stateDir, "pods", world.find("web", "fetch").identity.podUid, "volumes/work");
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, "env"), `TOKEN='${VALUE}'`);
  await world.exit("web", "fetch", 0);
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

test("the file that a container wrote its termination message to", async () => {
  await using world = await startWorld();
  await world.sync(manifests());
  const file = world.find("web").config.mounts.find(({ containerPath }) => containerPath === "/dev/termination-log");
  writeFileSync(file.hostPath, `bad password ${VALUE}`);
  await world.exit("web", "main", 1);
  await expectMasked(world, "bad password [hidden]");
  expect(readFileSync(file.hostPath, "utf8")).toBe("");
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

test.each([
  ["it was created with", [VALUE, "another one"]],
  ["only its files had, for a while", ["the first one", VALUE, "the first one"]],
])("a value that %s, when the agent has restarted since the edit", async (_, values) => {
  await using world = await startWorld();
  for (const value of values) {
    const [login] = manifests({}, value);
    const main = idle("main", { readinessProbe: { exec }, volumeMounts: [{ name: "login", mountPath: "/login" }] });
    const volumes = [{ name: "login", secret: { secretName: "login" } }];
    await world.sync([login, pod("web", { containers: [main], volumes })]);
  }
  await world.restart();
  world.runtime.onCommand(() => ({ exitCode: 1, output: `denied ${VALUE}` }));
  await expectMasked(world, "denied [hidden]");
});

test("the value that a container was created with, after more rotations than are remembered", async () => {
  await using world = await startWorld();
  const more = { readinessProbe: { exec } };
  for (const value of [VALUE, ...[..."abcde"].map((letter) => letter.repeat(600_000))])
    await world.sync(manifests(more, value));
  await world.restart();
  world.runtime.onCommand(() => ({ exitCode: 1, output: `denied ${VALUE}` }));
  await expectMasked(world, "denied [hidden]");
  expect(readStore(world.stateDir).records()[0]?.sealedSecrets?.length).toBeLessThan(3 * 2 ** 20);
});

test("a log that a message quotes, but not one that the user asks for", async () => {
  await using world = await startWorld();
  await world.sync(manifests());
  world.runtime.writeLog(world.find("web").id, `bad password ${VALUE}\n`);
  await world.sync(manifests({}, "another one"));
  const read = async (options) => {
    const target = { namespace: "default", name: "web", container: "main" };
    const chunks = await world.agent.view.logs(target, options, new AbortController().signal);
    return Buffer.concat(await Array.fromAsync(chunks)).toString();
  };
  expect(await read({ hideSecrets: true })).toBe("bad password [hidden]\n");
  expect(await read({})).toContain(VALUE);
});

test("the output of `podwright probe`", async () => {
  await using world = await startWorld();
  world.runtime.onCommand(() => ({ exitCode: 0, output: `is ${VALUE}` }));
  await world.sync(manifests());
  const { outcome } = await world.agent.view.probe({ namespace: "default", name: "web", container: "main" }, { exec });
  expect(outcome.output).toBe("is [hidden]");
});

import { expect, test } from "bun:test";
import { readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { MINUTE, SECOND } from "../../core/lib/clock";
import { Failure } from "../../core/lib/errors";
import { HISTORY_MS } from "../../core/model/history";
import { KEPT_BYTES, KEPT_LINES } from "../../core/pods/past-pods";
import { HistoryFiles, historyFolder, MOST_BYTES, PODS_PER_GROUP } from "../../core/store/history-files";
import { idle, pod, secret } from "../support/pods";
import { job, replicated } from "../support/workloads";
import { startWorld } from "../support/world";

const target = { namespace: "default", name: "web", container: "main" };
const version = (number: number) => ({ containers: [idle("main", { env: [{ name: "V", value: String(number) }] })] });
const pastPods = async (world) => (await world.agent.view.history()).pods;
const files = (world) =>
  readdirSync(historyFolder(world.stateDir)).map((name) => join(historyFolder(world.stateDir), name));

async function readLog(world, instance, options = {}) {
  const chunks = await world.agent.view.logs(target, { instance, ...options }, new AbortController().signal);
  return Buffer.concat(await Array.fromAsync(chunks)).toString();
}

async function deleteWeb(world) {
  await world.delete(pod("web"));
  await world.advance(5 * SECOND);
  expect(await world.names()).toEqual([]);
}

async function notes(world) {
  return (await world.agent.view.history()).notes.map(({ revision, message }) => `${revision} ${message}`);
}

test("a deleted pod's events and log outlast the agent, and no Secret's value is stored in the clear", async () => {
  await using world = await startWorld();
  const main = idle("main", { envFrom: [{ secretRef: { name: "login" } }] });
  await world.sync([secret("login", { password: "SEKRET-value" }), pod("web", { containers: [main] })]);
  const { id } = world.find("web");
  world.runtime.writeLog(id, "früh SEKRET-value\n");
  await world.advance(MINUTE);
  world.runtime.writeLog(id, "late\n");
  await world.exit("web", "main", 7);
  await deleteWeb(world);
  await world.restart();

  const [past] = await pastPods(world);
  expect(past.runs.map(({ crash }) => crash)).toEqual(["exited with code 7", undefined]);
  expect(past.events.map(({ message }) => message)).toContain("Container main exited with code 7 (Error)");
  expect(await readLog(world, id)).toBe("früh SEKRET-value\nlate\n");
  expect(await readLog(world, id, { sinceSeconds: 30 })).toBe("late\n");
  expect(await readLog(world, id, { tailLines: 0 })).toBe("");
  expect(await readLog(world, id, { tailLines: 1, timestamps: true })).toMatch(/^\d{4}-\S+Z late\n$/);
  expect(files(world).filter((path) => readFileSync(path, "utf8").includes("SEKRET"))).toEqual([]);
});

test.each([
  ["many lines", Array.from({ length: 2 * KEPT_LINES }, (_, number) => `${number}\n`)],
  ["long lines", Array.from({ length: 20 }, (_, number) => `${"x".repeat(KEPT_BYTES / 10)}${number}\n`)],
  ["one very long line", [`${"x".repeat(3 * KEPT_BYTES)}end\n`]],
])("only the end is kept of %s, and a follower is told", async (_, lines) => {
  await using world = await startWorld();
  await world.sync(pod("web"));
  const { id } = world.find("web");
  for (const line of lines) world.runtime.writeLog(id, line);
  await deleteWeb(world);
  const kept = await readLog(world, id);
  expect(lines.join("").endsWith(kept)).toBe(true);
  expect(kept.length).toBeWithin(KEPT_LINES, Math.min(KEPT_BYTES, lines.join("").length));
  await expect(readLog(world, id, { complete: true })).rejects.toMatchObject({ kind: "not-found" });
});

test.each([
  ["the engine refuses the log", (world) => world.runtime.failAlways("logs", new Failure("failed", "no"))],
  ["the engine never answers", (world) => Object.assign(world.runtime, { logs: () => new Promise(() => {}) })],
])("a pod is deleted when %s", async (_, fault) => {
  await using world = await startWorld();
  await world.sync(pod("web"));
  fault(world);
  await deleteWeb(world);
  expect(await pastPods(world)).toMatchObject([{ runs: [{ hasLog: false }] }]);
});

test("a pod is deleted when the history cannot be written, and damaged files are passed over", async () => {
  await using world = await startWorld();
  await world.sync(pod("web"));
  await deleteWeb(world);
  for (const path of files(world)) writeFileSync(path, "{");
  expect(await world.agent.view.history()).toEqual({ pods: [], notes: [] });
  rmSync(historyFolder(world.stateDir), { recursive: true });
  writeFileSync(historyFolder(world.stateDir), "");
  await world.sync(pod("web"));
  await deleteWeb(world);
});

test("later deploys do not push out a crash, and everything goes after a week", async () => {
  await using world = await startWorld();
  await world.sync(pod("web"));
  await world.exit("web", "main", 7);
  for (let number = 0; number < PODS_PER_GROUP + 3; number++) {
    await world.sync(pod("web", version(number)));
    await world.advance(SECOND);
  }
  await deleteWeb(world);
  const pods = await pastPods(world);
  expect(pods).toHaveLength(PODS_PER_GROUP + 1);
  expect(pods[0].runs[0].crash).toBe("exited with code 7");

  const later = new HistoryFiles(world.stateDir, { now: () => world.clock.now() + HISTORY_MS + MINUTE });
  expect(later.read().pods).toEqual([]);
  expect(later.log(pods[0].runs[0].id)).toBeUndefined();
  later.prune([]);
  expect(files(world)).toEqual([]);
});

test("the oldest logs go when the folder is full", async () => {
  await using world = await startWorld();
  const history = new HistoryFiles(world.stateDir, world.clock);
  const ids = Array.from({ length: 20 }, (_, number) => ({ runtime: "fake", id: String(number) }));
  for (const id of ids) history.putLog(id, { ...target, lines: ["x".repeat(MOST_BYTES / 16)], cut: false });
  expect(files(world).reduce((sum, path) => sum + statSync(path).size, 0)).toBeLessThanOrEqual(MOST_BYTES);
  expect([history.hasLog(ids[0]), history.hasLog(ids[19])]).toEqual([false, true]);
});

test("each revision says what happened to it, once", async () => {
  await using world = await startWorld();
  const deploy = async (number: number) => {
    await world.sync(replicated("Deployment", "web", {}, version(number)), { app: "shop" });
    await world.advance(SECOND);
  };
  await deploy(1);
  await world.exit("web-0", "main", 7);
  await world.advance(MINUTE);
  const broken = { containers: [idle("main", { image: "missing:1" })] };
  await world.sync(replicated("Deployment", "web", { progressDeadlineSeconds: 30 }, broken), { app: "shop" });
  await world.advance(MINUTE);
  await world.restart();
  await world.advance(MINUTE);
  await deploy(3);
  await world.advance(MINUTE);
  await world.restart();
  expect(await notes(world)).toEqual([
    "1 became healthy",
    "1 pod web-0 exited with code 7",
    "1 became healthy again",
    expect.stringMatching(/^2 deployment\/web could not start pod web-1: /),
    expect.stringMatching(/^2 deployment\/web stalled: /),
    "3 became healthy",
  ]);
  expect((await world.agent.view.history()).notes.map(({ count }) => count)).toEqual([1, 1, 1, 1, 1, 1]);
});

test("a revision whose Job fails is not called healthy", async () => {
  await using world = await startWorld();
  await world.sync([replicated("Deployment", "web"), job("migrate", { backoffLimit: 0 })], { app: "shop" });
  await world.exit(
    (await world.names()).find((name) => name.startsWith("migrate")),
    "main",
    2,
  );
  await world.advance(MINUTE);
  expect(await notes(world)).toEqual([
    expect.stringMatching(/^1 pod migrate\S* exited with code 2/),
    expect.stringMatching(/^1 job\/migrate failed: /),
  ]);
});

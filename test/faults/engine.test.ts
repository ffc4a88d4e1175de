import { describe, expect, test } from "bun:test";
import { join } from "node:path";
import { importBusybox } from "../../scripts/lab/busybox";
import { mountsUnder } from "../../scripts/lab/folders";
import { PrivateEngine } from "../../scripts/lab/private-engine";
import { run } from "../../scripts/tool";
import { BUSYBOX } from "../support/engine";
import { eventually } from "../support/eventually";
import { rootTest } from "../support/needs";
import { IDLE, pod } from "../support/pods";
import { AuditedNode, first, idOf, job, ready, restarted } from "./audited-node";
import { startProxy } from "./engine-proxy";

const TIMEOUT_MS = 150_000;

async function ownEngine(flags: string[] = []) {
  await using cleanUp = new AsyncDisposableStack();
  const engine = cleanUp.use(await PrivateEngine.create(flags));
  await importBusybox(engine.host, BUSYBOX);
  const node = cleanUp.use(new AuditedNode({ engine: engine.host }));
  // The node's containers can be removed only by an engine that answers.
  cleanUp.defer(() => engine.start());
  cleanUp.defer(() => engine.setFrozen(false));
  return Object.assign(cleanUp.move(), { engine, node });
}

async function expectAway(node: AuditedNode, cause: string) {
  await eventually(async () => (await node.request("/healthz")).status === 500);
  const commands = await Promise.all([node.cli(["status"]), node.cli(["status", "--node"])]);
  for (const { code, stdout, stderr } of commands)
    expect([code, stdout + stderr]).toEqual([3, expect.stringContaining(cause)]);
  expect(commands[0].stdout).toMatch(/keeper +1\/1 +Running/);
}

const expectBack = (node: AuditedNode) => eventually(async () => (await node.request("/healthz")).ok);

// These tests mostly wait for timeouts, so they wait together. Each has an engine or a proxy of its own.
describe.concurrent("an engine that fails", () => {
  rootTest(
    "with live-restore, pods run on through an engine that freezes, crashes or is restarted",
    async () => {
      await using setUp = await ownEngine(["--live-restore"]);
      const { engine, node } = setUp;
      const keeper = await node.startHousehold([pod("victim")]);
      const victim = await node.until("victim", ready);
      const { Pid } = (await node.engine.getContainer(idOf(victim)).inspect()).State;

      engine.setFrozen(true);
      await expectAway(node, "has stopped answering");
      node.write("late.yaml", pod("late"));
      engine.setFrozen(false);
      await expectBack(node);
      const late = await node.until("late", ready);

      await engine.stop("SIGKILL");
      await expectAway(node, "cannot reach the Docker engine");
      process.kill(Pid, "SIGKILL");
      await engine.start();
      await expectBack(node);
      await node.until("victim", restarted(1));

      await engine.stop("SIGTERM");
      await engine.start();
      await expectBack(node);
      expect(idOf(await node.expectRuns(1))).toBe(idOf(keeper));
      expect(idOf(await node.until("late", ready))).toBe(idOf(late));
      await node.finish();
    },
    TIMEOUT_MS,
  );

  rootTest(
    "without it, pods return by their restart policy after the engine's restart, and after a reboot",
    async () => {
      await using setUp = await ownEngine();
      const { engine, node } = setUp;
      await node.startHousehold([job("once", IDLE)]);
      await node.until("once", () => node.lines("once").length === 1);

      await engine.stop("SIGTERM");
      await eventually(async () => (await node.request("/healthz")).status === 500);
      await engine.start();
      await node.expectRuns(2);
      // It exits with 0 when it is told to stop, and has not done its work.
      await node.until("once", ({ status }) => status.phase === "Failed");

      const running = (await node.containers()).filter(({ State }) => State === "running");
      const inspections = await Promise.all(running.map(({ Id }) => node.engine.getContainer(Id).inspect()));
      await node.agent.stop("SIGKILL");
      await engine.stop("SIGKILL");
      for (const { State } of inspections) process.kill(State.Pid, "SIGKILL");
      const mounts = mountsUnder(join(node.stateDir, "pods"));
      expect(mounts).not.toEqual([]);
      for (const path of mounts) await run("umount", "--lazy", path);
      await engine.start();
      await node.start();
      expect(first(await node.expectRuns(3)).lastState.terminated).toBeDefined();
      expect(mountsUnder(join(node.stateDir, "pods"))).toEqual(mounts);
      expect(node.lines("once")).toEqual(["ran"]);
      await node.finish();
    },
    TIMEOUT_MS,
  );

  test("a container whose calls all hang holds up no other pod, nor the agent's start", async () => {
    using proxy = await startProxy();
    await using node = new AuditedNode({ agent: proxy.host });
    const keeper = await node.startHousehold();

    // As in the engine: a start that hangs holds the container's lock, which inspecting needs too.
    let wedged: string | undefined;
    proxy.holds = (line) => {
      wedged ??= /^POST \S+\/containers\/(\w+)\/start/.exec(line)?.[1];
      return wedged !== undefined && line.includes(wedged);
    };
    node.write("wedged.yaml", pod("wedged"));
    await eventually(() => proxy.held.length > 0);
    await node.engine.getContainer(idOf(keeper)).kill();
    await node.expectRuns(2);

    await node.agent.stop("SIGKILL");
    await node.start();
    node.write("fine.yaml", pod("fine"));
    await node.until("fine", ready);
    expect((await node.pod("wedged")).status.phase).toBe("Pending");
    expect(node.agent.log()).not.toContain("EngineAway");
    await eventually(async () => (await node.cli(["status"])).stderr.includes("wedged is not being looked after"));
    expect((await node.cli(["status", "wedged"])).stdout).toContain("the engine has not told of its containers");

    proxy.release();
    await node.until("wedged", restarted(0));
    await node.finish();
  }, 90_000);

  test("calls that hang in every turn delay another pod, and do not stall it", async () => {
    using proxy = await startProxy();
    await using node = new AuditedNode({ agent: proxy.host });
    proxy.holds = (line) => line.includes("create?name=podwright_default_wedged");
    const count = Math.min(16, Math.max(8, 2 * navigator.hardwareConcurrency));
    node.write(
      "wedged.yaml",
      Array.from({ length: count }, (_, index) => pod(`wedged-${index}`)),
    );
    await node.start();
    await eventually(() => proxy.held.length === count);
    node.write("fine.yaml", pod("fine"));
    await node.until("fine", ready);
    expect((await node.request("/healthz")).ok).toBe(true);

    // Their creations still go through, after the pods were deleted.
    node.remove("wedged.yaml");
    await node.until("wedged-0", ({ metadata }) => metadata.deletionTimestamp);
    proxy.release();
    await node.finish();
  }, 90_000);
});

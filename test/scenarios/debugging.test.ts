import { expect, test } from "bun:test";
import { MINUTE, SECOND } from "../../core/lib/clock";
import { isReady } from "../../core/model/pod";
import { idle, pod } from "../support/pods";
import { job, replicated } from "../support/workloads";
import { workloadWorld } from "./workload-world";

async function step(world, podName, step, container) {
  await world.agent.control.debug({ podUid: (await world.view(podName)).pod.metadata.uid, step, container });
  await world.advance();
}

async function debug(world, podName, name = "eyes") {
  const container = idle(name, { targetContainerName: (await world.view(podName)).pod.spec.containers[0].name });
  for (const one of ["add", "add", "start"]) await step(world, podName, one, container);
  return container;
}

const ephemeral = async (world, name) => (await world.status(name)).ephemeralContainerStatuses;

test("a debugged pod keeps its UID and its workload, across a sync and a restart of the agent", async () => {
  await using world = await workloadWorld();
  await world.sync(replicated("Deployment", "web"));
  await world.advance(MINUTE);
  const [before, workload] = [await world.view("web-0"), await world.workload()];
  world.steps();
  await debug(world, "web-0");
  expect(
    (await world.sync(replicated("Deployment", "web"))).changes.every(({ action }) => action === "unchanged"),
  ).toBe(true);
  await world.restart();
  await world.advance(MINUTE);
  expect(await ephemeral(world, "web-0")).toMatchObject([{ name: "eyes", state: { running: {} } }]);

  await world.exit("web-0", "eyes", 1);
  await world.advance(10 * MINUTE);
  expect(world.steps()).toBe("+web-0:eyes");
  const after = await world.view("web-0");
  expect(after.pod.metadata).toEqual(before.pod.metadata);
  expect({ ...after.pod.status, ephemeralContainerStatuses: undefined }).toEqual(before.pod.status);
  expect(await world.workload()).toEqual(workload);
});

test("it waits for its client, ends with its target, and is not run again with it", async () => {
  await using world = await workloadWorld();
  await world.sync(pod("web"));
  const container = idle("eyes", { targetContainerName: "main" });
  await step(world, "web", "add", container);
  await world.advance(MINUTE);
  expect(await ephemeral(world, "web")).toMatchObject([{ state: { waiting: { reason: "AwaitingAttach" } } }]);
  await step(world, "web", "start", container);
  await world.exit("web", "main", 1);
  await world.advance(MINUTE);
  expect(world.pods()).toEqual(["web:main"]);
  expect(await ephemeral(world, "web")).toMatchObject([{ state: { terminated: { exitCode: 137 } } }]);
  expect(isReady(await world.status("web"))).toBe(true);
});

test("its failure is not a Job's, and one that ignores the stop signal does not hold the Job up", async () => {
  await using world = await workloadWorld();
  world.runtime.behave("stays", { ignoresStop: true });
  await world.sync(job("work", { backoffLimit: 0 }));
  const [name] = await world.names();
  await debug(world, name);
  await world.exit(name, "eyes", 1);
  for (const one of ["add", "start"]) await step(world, name, one, idle("stays"));
  await world.exit(name, "main", 0);
  expect(world.pods()).toEqual([`${name}:stays`]);
  await world.advance(3 * SECOND);
  expect(await world.workload("work")).toMatchObject({ condition: "Complete" });
  expect(world.pods()).toEqual([]);
});

test("with no agent it restarts nothing, not even a container that is due", async () => {
  await using world = await workloadWorld();
  await world.sync(pod("web"));
  await world.restart({ agentRunning: false });
  await world.exit("web", "main", 1);
  const container = await debug(world, "web");
  await world.advance(MINUTE);
  expect(world.pods()).toEqual(["web:eyes"]);
  expect(await world.reasons("web")).toContain("TargetNotRunning");
  await step(world, "web", "remove", container);
  expect(world.pods()).toEqual([]);
  expect(await ephemeral(world, "web")).toBeUndefined();
});

test("only the last few that have ended are kept", async () => {
  await using world = await workloadWorld();
  await world.sync(pod("web"));
  for (const name of "abcdef") {
    await debug(world, "web", name);
    await world.exit("web", name, 0);
  }
  expect((await ephemeral(world, "web")).map(({ name }) => name)).toEqual([..."cdef"]);
  expect(world.runtime.all()).toHaveLength(6);
});

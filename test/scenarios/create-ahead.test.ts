import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { MINUTE } from "../../core/lib/clock";
import type { ContainerConfig } from "../../core/model/container-config";
import { idle, pod } from "../support/pods";
import { startWorld, type World } from "../support/world";

const configOf = (world: World, name: string) => world.find(name).config as ContainerConfig;

function hostsOf(world: World, name: string) {
  const mount = configOf(world, name).mounts.find(({ containerPath }) => containerPath === "/etc/hosts");
  return readFileSync(mount?.hostPath ?? "", "utf8");
}

test("a container is created while its sandbox starts, unless it needs the address or a volume", async () => {
  await using world = await startWorld();
  const env = [{ name: "IP", valueFrom: { fieldRef: { fieldPath: "status.podIP" } } }];
  const release = world.runtime.hang("start");
  await world.sync([
    pod("plain"),
    pod("address", { containers: [{ ...idle(), env }] }),
    pod("volume", { volumes: [{ name: "scratch", emptyDir: {} }] }),
  ]);
  expect(world.count("createContainer")).toBe(1);
  expect(world.find("plain").state).toBe("created");

  release();
  await world.advance();
  expect(world.running()).toHaveLength(3);
  expect(world.count("createContainer")).toBe(3);
  const ipOf = async (name: string) => (await world.status(name)).podIP ?? "";
  expect(configOf(world, "address").env).toContainEqual(["IP", await ipOf("address")]);
  const theirLine = `${await ipOf("volume")}\tvolume`;
  expect(hostsOf(world, "plain")).toBe(hostsOf(world, "volume").replace(theirLine, `${await ipOf("plain")}\tplain`));
});

test("a container whose sandbox fails to start does not count as a run", async () => {
  await using world = await startWorld();
  world.runtime.failNext("start");
  await world.sync(pod("once", { restartPolicy: "Never" }));
  await world.advance(MINUTE);
  expect(await world.container("once")).toMatchObject({ restartCount: 0, state: { running: {} } });
});

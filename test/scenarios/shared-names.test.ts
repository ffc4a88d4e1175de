import { expect, test } from "bun:test";
import { MINUTE, SECOND } from "../../core/lib/clock";
import { idle, pod } from "../support/pods";
import { job, replicated } from "../support/workloads";
import { workloadWorld } from "./workload-world";

const of = (kind, version, spec = {}) => replicated(kind, "web", spec, { containers: [idle(version)] });

test("a Job runs beside a Deployment of its name, and keeps its pods' names when that has gone", async () => {
  await using world = await workloadWorld();
  await world.sync(of("Deployment", "v1", { replicas: 2 }));
  await world.sync(job("web"));
  expect(world.pods()).toEqual(["web-0:v1", "web-1:v1", "web-job-0:main"]);
  await world.delete(of("Deployment", "v1"));
  world.steps();
  await world.restart();
  await world.sync(job("web"));
  await world.advance(MINUTE);
  expect([world.pods(), world.steps()]).toEqual([["web-job-0:main"], ""]);
});

test("deleting a Job that is not there leaves the Deployment of its name alone", async () => {
  await using world = await workloadWorld();
  await world.sync(of("Deployment", "v1"));
  expect((await world.delete(job("web"))).changes).toMatchObject([{ kind: "Job", action: "absent" }]);
  expect(world.pods()).toEqual(["web-0:v1"]);
});

test("in one file, the workload that runs for ever gets the plain names", async () => {
  await using world = await workloadWorld();
  await world.write("app.yaml", [job("web"), of("Deployment", "v1")]);
  expect(world.pods()).toEqual(["web-0:v1", "web-job-0:main"]);
});

test("a Pod and a workload never take a name from each other", async () => {
  await using world = await workloadWorld();
  await world.sync([of("Deployment", "v1"), pod("web-1"), pod("db-0")]);
  await world.sync(replicated("Deployment", "db"));
  await expect(world.sync(pod("web-0"))).rejects.toThrow("Pod default/web-0 and a pod of deployment/web have one name");
  await expect(world.sync(of("Deployment", "v1", { replicas: 2 }))).rejects.toThrow("Pod default/web-1 and a pod of");
  await world.write("late.yaml", pod("web-0"));
  expect(await world.problems()).toEqual([expect.stringContaining("The one from /synced.yaml:")]);
  expect(world.pods()).toEqual(["db-0:main", "db-deployment-0:main", "web-0:v1", "web-1:main"]);
});

test.each([
  ["Deployment", "StatefulSet", ["web-0:v1", "web-1:v1"]],
  ["StatefulSet", "Deployment", ["web-0:v1", "web-1:v1", "web-2:v1"]],
])("a %s that becomes a %s is rolled out like any edit, so a bad version leaves old pods", async (was, is, left) => {
  await using world = await workloadWorld();
  world.runtime.behave("bad", { exitAfterMs: SECOND, exitCode: 3 });
  await world.write("web.yaml", of(was, "v1", { replicas: 3 }));
  await world.advance(10 * SECOND);
  await world.write("web.yaml", of(is, "bad", { replicas: 3 }));
  await world.advance(MINUTE);
  expect(world.pods().filter((one) => one.endsWith("v1"))).toEqual(left);
  await world.write("web.yaml", of(is, "v2", { replicas: 3 }));
  await world.advance(MINUTE);
  expect(world.pods()).toEqual(["web-0:v2", "web-1:v2", "web-2:v2"]);
});

test("a StatefulSet uses a claim that is written out, in place of its template's", async () => {
  await using world = await workloadWorld();
  const claim = { apiVersion: "v1", kind: "PersistentVolumeClaim", metadata: { name: "data-web-0" } };
  const set = of("StatefulSet", "v1", { volumeClaimTemplates: [{ metadata: { name: "data" } }] });
  const { changes } = await world.sync([set, claim]);
  expect(changes.map(({ name }) => name)).toEqual(["web", "web-0", "data-web-0"]);
  expect((await world.delete(set)).changes.find(({ name }) => name === "data-web-0")).toBeUndefined();
});

test("pausing a finished Job does not forget that it finished", async () => {
  await using world = await workloadWorld();
  await world.sync(job("web"));
  await world.exit("web-0", "main", 0);
  await world.sync(job("web", { parallelism: 0 }));
  await world.sync(job("web", { parallelism: 1 }));
  expect([(await world.workload()).condition, world.count("createContainer")]).toEqual(["Complete", 1]);
});

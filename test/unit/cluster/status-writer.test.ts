import { expect, test } from "bun:test";
import { mirrorOf } from "../../../core/cluster/pods/mirror-object";
import { statusPatch } from "../../../core/cluster/pods/status-patch";
import { startStatusWriter } from "../../../core/cluster/pods/status-writer";
import { MINUTE, SECOND } from "../../../core/lib/clock";
import type { ApiCall } from "../../../core/model/cluster";
import type { Pod, PodStatus } from "../../../core/model/pod";
import type { Instance, PodRecord } from "../../../core/model/record";
import { away, clusterWorld, podOf, recordOf, refuse } from "./support";

const web = podOf("web");
const running = { main: { current: { attempt: 0 } as Instance } };
const counted = (restartCount: number) => [{ name: "main", restartCount, ready: true, image: "i", imageID: "" }];
const patchOf = (status: PodStatus, remote: PodStatus, more: Partial<PodRecord> = {}) =>
  statusPatch(recordOf(web, "api", { status, ...more }), remote);

function writer(remote: Pod = web) {
  const world = clusterWorld();
  let version = 1;
  const accept = ({ body }: ApiCall) => ({
    ...remote,
    metadata: { ...remote.metadata, resourceVersion: String(++version) },
    status: (body as Pod).status,
  });
  world.client.answer = accept;
  world.bound.put(remote);
  startStatusWriter(world);
  const publish = (status: PodStatus, more: Partial<PodRecord> = {}) =>
    world.records.commit(recordOf(web, "api", { status, ...more }));
  return { ...world, accept, publish, sent: () => world.client.take().map(({ body }) => (body as Pod)?.status) };
}

test.each([
  ["Never", 1, false],
  ["OnFailure", 0, false],
  ["OnFailure", 1, true],
  ["Always", 0, true],
])("under %s, a container that was reported with the code %d may run again: %p", (restartPolicy, exitCode, may) => {
  const [{ name }] = web.spec.containers;
  const withState = (state) => ({ containerStatuses: [{ ...counted(0)[0], name, state }] });
  const pod = { ...web, spec: { ...web.spec, restartPolicy } };
  const patch = patchOf({ ...withState({ running: {} }), podIP: "10.0.0.2" }, withState({ terminated: { exitCode } }), {
    pod,
  });
  expect(patch).toEqual({ podIP: "10.0.0.2", ...(may && withState({ running: {} })) });
});

test("a patch clears what went away, replaces addresses, and names only our conditions", () => {
  const gate = { type: "example.com/gate", status: "True" };
  const ready = { type: "Ready", status: "True" };
  const remote = {
    message: "old",
    podIPs: [{ ip: "10.0.0.1" }],
    conditions: [gate, { type: "Ready", status: "False", reason: "ContainersNotReady" }],
  };
  expect(patchOf({ podIPs: [{ ip: "10.0.0.2" }], conditions: [ready, { ...gate, status: "False" }] }, remote)).toEqual({
    message: null,
    podIPs: [{ ip: "10.0.0.2" }, { $patch: "replace" }],
    conditions: [{ ...ready, reason: null, message: null }],
    "$setElementOrder/conditions": [{ type: "Ready" }, { type: gate.type }],
  });
});

test("a final status, a start time and a restart count are never taken back", () => {
  expect(patchOf({ phase: "Running" }, { phase: "Failed" })).toBeUndefined();
  const remote = { startTime: "2029-01-01T00:00:00Z", containerStatuses: counted(4) };
  expect(patchOf({ startTime: "2030-01-01T00:00:00Z", containerStatuses: counted(0) }, remote)).toBeUndefined();
  expect(patchOf({ containerStatuses: counted(5) }, remote)).toEqual({ containerStatuses: counted(5) });
});

test("a final phase waits for the last container", async () => {
  const { clock, publish, sent } = writer({ ...web, status: { phase: "Running" } });
  const status = { phase: "Failed", reason: "DeadlineExceeded", podIP: "10.0.0.1" };
  publish(status, { containers: running });
  await clock.advance();
  expect(sent()).toEqual([{ podIP: "10.0.0.1" }]);
  publish(status);
  await clock.advance();
  expect(sent()).toEqual([{ phase: "Failed", reason: "DeadlineExceeded" }]);
});

test("statuses that come during a write count as one, which builds on that write's version", async () => {
  const { client, clock, publish, accept } = writer();
  const slow = Promise.withResolvers<void>();
  client.answer = (call) => slow.promise.then(() => accept(call));
  for (const message of ["a", "b", "c"]) {
    publish({ message });
    await clock.advance();
  }
  slow.resolve();
  await clock.advance();
  expect(client.take().map(({ body }) => body)).toEqual([
    { metadata: { uid: "uid-web", resourceVersion: "1" }, status: { message: "a" } },
    { metadata: { uid: "uid-web", resourceVersion: "2" }, status: { message: "c" } },
  ]);
});

test("no more than eight writes are under way", async () => {
  const { client, clock, bound, records } = writer();
  client.answer = () => new Promise(() => {});
  for (let index = 0; index < 30; index++) {
    bound.put(podOf(`p${index}`));
    records.commit(recordOf(podOf(`p${index}`), "api", { status: { phase: "Running" } }));
  }
  await clock.advance();
  expect(client.calls).toHaveLength(8);
});

test("an outage is waited out quietly, and the newest status follows", async () => {
  const { client, clock, publish, sent, accept, log } = writer();
  client.answer = away;
  publish({ message: "old" });
  await clock.advance(MINUTE);
  expect(sent().length).toBeLessThan(15);
  publish({ message: "new" });
  await clock.advance();
  sent();
  client.answer = accept;
  await clock.advance(MINUTE);
  expect(sent()).toEqual([{ message: "new" }]);
  expect([log, clock.pendingTimers]).toEqual([[], 0]);
});

test("after a conflict the pod is read again, and a pod that has ended or been replaced is left alone", async () => {
  for (const fresh of [
    { ...podOf("web", { resourceVersion: "7" }), status: { phase: "Failed" } },
    podOf("web", { uid: "another" }),
  ]) {
    const { client, clock, publish } = writer();
    client.answer = ({ method }) => (method === "GET" ? fresh : refuse(409));
    publish({ phase: "Running" });
    await clock.advance(MINUTE);
    expect(client.calls.map(({ method }) => method)).toEqual(["PATCH", "GET"]);
  }
});

test("drift is repaired, but the API server's own spelling is not fought", async () => {
  const { client, clock, bound, publish, sent } = writer();
  const respelled = { ...podOf("web", { resourceVersion: "2" }), status: { message: "A" } };
  client.answer = () => respelled;
  publish({ message: "a" });
  await clock.advance();
  bound.put(respelled);
  await clock.advance(MINUTE);
  expect(sent()).toHaveLength(1);
  bound.put({ ...podOf("web", { resourceVersion: "3" }), status: { message: "changed" } });
  await clock.advance(2 * SECOND);
  expect(sent()).toEqual([{ message: "a" }]);
});

test("drift is repaired though the clock is set back", async () => {
  const { clock, bound, publish, sent } = writer();
  publish({ message: "a" });
  await clock.advance();
  clock.step(-60 * MINUTE);
  bound.put({ ...podOf("web", { resourceVersion: "3" }), status: { message: "changed" } });
  await clock.advance(2 * SECOND);
  expect(sent()).toEqual([{ message: "a" }, { message: "a" }]);
});

test.each([200, 422])("a deleted pod is removed once it has stopped, after a last status answered %d", async (code) => {
  const deleted = podOf("web", { deletionTimestamp: "2030-01-01T00:00:30Z" });
  const { client, clock, bound, publish } = writer(deleted);
  publish({ phase: "Running" }, { stage: "stopping", containers: running });
  await clock.advance();
  expect(client.take().map(({ method }) => method)).toEqual(["PATCH"]);
  if (code === 422) client.answer = ({ method }) => method === "PATCH" && refuse(422);
  publish({ phase: "Succeeded" }, { stage: "stopped" });
  await clock.advance();
  expect(client.take()).toMatchObject([
    { method: "PATCH", body: { status: { phase: "Succeeded" } } },
    { method: "DELETE", body: { gracePeriodSeconds: 0, preconditions: { uid: "uid-web" } } },
  ]);
  // A finalizer holds it.
  bound.put(deleted);
  await clock.advance(MINUTE);
  expect(client.calls.filter(({ method }) => method === "DELETE")).toEqual([]);
});

test("a pod is not removed while its last status may still get through, and a refusal is logged once", async () => {
  const { client, clock, publish, reasons } = writer(podOf("web", { deletionTimestamp: "2030-01-01T00:00:30Z" }));
  client.answer = () => refuse(403);
  publish({ phase: "Succeeded" }, { stage: "stopped" });
  await clock.advance(MINUTE);
  expect(new Set(client.calls.map(({ method }) => method))).toEqual(new Set(["PATCH"]));
  expect(reasons()).toEqual(["StatusRefused"]);
});

test("a manifest pod's status goes to its own mirror, whenever that appears", async () => {
  const { client, clock, bound, records } = writer();
  const record = recordOf(web, "file", { status: { phase: "Running" } });
  const mirror = (of: PodRecord) => {
    const { annotations } = (mirrorOf(of, { name: "edge", uid: "n" }) as Pod).metadata;
    return podOf("web", { uid: "mirror", annotations });
  };
  records.commit(record);
  await clock.advance();
  bound.put(mirror({ ...record, createdAt: 5 }));
  await clock.advance();
  expect(client.calls).toEqual([]);
  bound.put(mirror(record));
  await clock.advance();
  expect(client.calls).toMatchObject([{ body: { metadata: { uid: "mirror" }, status: { phase: "Running" } } }]);
});

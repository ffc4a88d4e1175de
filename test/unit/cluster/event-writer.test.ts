import { expect, test } from "bun:test";
import type { Event } from "kubernetes-types/core/v1";
import { eventWriter } from "../../../core/cluster/events/writer";
import { MINUTE } from "../../../core/lib/clock";
import { away, clusterWorld, podOf, refuse } from "./support";

function events() {
  const world = clusterWorld();
  const record = eventWriter(world).ofPod;
  const note = (message: string, pod = "web") =>
    record(podOf(pod), { type: "Warning", reason: "BackOff", message, container: "main" });
  const emit = (message: string, pod?: string) => {
    note(message, pod);
    return world.clock.advance();
  };
  return { ...world, note, emit, sent: () => world.client.take().map(({ body }) => body as Event) };
}

test("a repeat raises the count, and an event that has expired is made again", async () => {
  const { client, emit } = events();
  await emit("a");
  await emit("a");
  client.answer = ({ method }) => method === "PATCH" && refuse(404);
  await emit("a");
  const involvedObject = { kind: "Pod", name: "web", uid: "uid-web", fieldPath: "spec.containers{main}" };
  expect(client.calls).toMatchObject([
    { method: "POST", body: { involvedObject, count: 1, source: { component: "kubelet", host: "edge" } } },
    { method: "PATCH", body: { count: 2 } },
    { method: "PATCH" },
    { method: "POST", body: { count: 3 } },
  ]);
});

test("from the tenth similar message on, they are one event", async () => {
  const { emit, sent } = events();
  for (let index = 1; index <= 11; index++) await emit(`m${index}`);
  expect(sent().slice(8)).toMatchObject([
    { message: "m9", count: 1 },
    { message: "(combined from similar events): m10", count: 1 },
    { message: "(combined from similar events): m11", count: 2 },
  ]);
});

test("a pod gets 25 writes, then one in five minutes that counts all; other pods are not held up", async () => {
  const { clock, emit, sent } = events();
  for (let index = 0; index < 40; index++) await emit("a");
  expect(sent()).toHaveLength(25);
  await emit("a", "other");
  await clock.advance(5 * MINUTE);
  await emit("a");
  await emit("a");
  expect(sent().map(({ count }) => count)).toEqual([1, 41]);
});

test("through an outage the newest thousand are kept", async () => {
  const { client, clock, note, sent } = events();
  client.answer = away;
  for (let index = 0; index < 1500; index++) note("a", `p${index}`);
  await clock.advance(MINUTE);
  expect(sent().length).toBeLessThan(12);
  client.answer = () => ({});
  await clock.advance(MINUTE);
  const names = sent().map(({ involvedObject }) => involvedObject.name);
  expect([names.length, names.includes("p499"), names.includes("p500")]).toEqual([1000, false, true]);
});

test("a refused event is dropped, and a long pod name still gives a valid one", async () => {
  const { client, clock, emit, sent } = events();
  client.answer = () => refuse(403);
  await emit("a", "x".repeat(253));
  await clock.advance(MINUTE);
  expect(sent().map(({ metadata }) => metadata.name?.length)).toEqual([253]);
});

import { expect, test } from "bun:test";
import { startMirrorPods } from "../../../core/cluster/pods/mirror-pods";
import { MINUTE, SECOND } from "../../../core/lib/clock";
import { Notifier } from "../../../core/lib/notifier";
import type { Pod, PodSpec } from "../../../core/model/pod";
import { away, clusterWorld, podOf, recordOf, refuse } from "./support";

const web = podOf("web", {}, { serviceAccountName: "app" });

/** Starts with a running manifest pod, and an API server that does as it is told. */
function mirrors(pod = web) {
  const world = clusterWorld();
  const { client, bound, records } = world;
  const node = { uid: "node-1" as string | undefined, changes: new Notifier() };
  const events: string[] = [];
  let made = 0;
  client.answer = ({ method, body }) => {
    const { metadata } = body as Pod;
    if (method === "POST") bound.put({ ...(body as Pod), metadata: { ...metadata, uid: `mirror-${++made}` } });
    else bound.drop(web);
  };
  records.commit(recordOf(pod, "file"));
  startMirrorPods({ ...world, node, recordEvent: (_, { message }) => events.push(message) });
  return { ...world, node, events, mirror: () => bound.get(web.metadata) as Pod };
}

test("a mirror is made once the node and its pods are known, and goes with its pod", async () => {
  const { client, clock, bound, records, node, mirror } = mirrors();
  [node.uid, bound.seen] = [undefined, false];
  await clock.advance(MINUTE);
  node.uid = "node-1";
  node.changes.notify();
  await clock.advance(MINUTE);
  expect(client.calls).toEqual([]);
  bound.seen = true;
  await clock.advance(MINUTE);
  expect(client.take()).toHaveLength(1);
  expect(mirror().spec).toEqual({ containers: [{ name: "main" }], nodeName: "edge" });
  expect(mirror().metadata).toMatchObject({
    annotations: { "kubernetes.io/config.mirror": "uid-web", "kubernetes.io/config.source": "file" },
    ownerReferences: [{ kind: "Node", name: "edge", uid: "node-1", controller: true }],
  });
  records.remove("uid-web");
  await clock.advance(MINUTE);
  expect(client.take()).toMatchObject([{ body: { gracePeriodSeconds: 0, preconditions: { uid: "mirror-1" } } }]);
});

const upsets: Record<string, (world: ReturnType<typeof mirrors>) => void> = {
  "it is deleted": ({ bound }) => bound.drop(web),
  "it is deleted gracefully": ({ bound, mirror }) =>
    bound.put({ ...mirror(), metadata: { ...mirror().metadata, deletionTimestamp: "2030-01-01T00:00:30Z" } }),
  "someone else fails it": ({ bound, mirror }) => bound.put({ ...mirror(), status: { phase: "Failed" } }),
  "the manifest is put back": ({ records }) => records.commit(recordOf(web, "file", { createdAt: 9 })),
  "the node is registered again": ({ node }) => {
    node.uid = "node-2";
    node.changes.notify();
  },
};

test.each(Object.entries(upsets))("a mirror is made again when %s", async (_, upset) => {
  const world = mirrors();
  await world.clock.advance();
  upset(world);
  await world.clock.advance(MINUTE);
  expect(world.mirror().metadata.uid).toBe("mirror-2");
});

test("an edit replaces the mirror when the new pod takes the name", async () => {
  const { clock, records, mirror } = mirrors();
  await clock.advance();
  const deletion = { graceSeconds: 30, deadline: 0, reason: "edited" };
  records.commit(recordOf(podOf("web", { uid: "edited" }), "file", { stage: "waiting" }));
  records.commit(recordOf(web, "file", { stage: "stopping", deletion }));
  await clock.advance();
  expect(mirror().metadata.uid).toBe("mirror-1");
  records.commit(recordOf(web, "file", { stage: "stopped", deletion }));
  await clock.advance();
  expect(mirror().metadata.annotations?.["kubernetes.io/config.mirror"]).toBe("edited");
});

test.each<[string, Partial<PodSpec>]>([
  ['ConfigMap "a"', { volumes: [{ name: "v", projected: { sources: [{ configMap: { name: "a" } }] } }] }],
  ['Secret "b"', { initContainers: [{ name: "i", envFrom: [{ secretRef: { name: "b" } }] }] }],
  ['PersistentVolumeClaim "c"', { volumes: [{ name: "v", persistentVolumeClaim: { claimName: "c" } }] }],
])("a pod that uses the local %s says so once, and asks nothing", async (reference, spec) => {
  const { client, clock, node, events } = mirrors(podOf("web", {}, spec));
  await clock.advance();
  node.changes.notify();
  await clock.advance(MINUTE);
  expect([events, client.calls]).toEqual([[expect.stringContaining(reference)], []]);
});

test("a cluster's pod of the same name is left alone", async () => {
  const { client, clock, bound, events } = mirrors();
  bound.put(podOf("web", { uid: "theirs" }));
  await clock.advance(MINUTE);
  expect([events, client.calls]).toEqual([[expect.stringContaining("same name")], []]);
});

test("an outage gives no event; a refusal gives one, and rare retries", async () => {
  const { client, clock, node, events, mirror } = mirrors();
  const accept = client.answer;
  client.answer = away;
  await clock.advance(MINUTE);
  expect(events).toEqual([]);
  client.take();
  client.answer = () => refuse(403);
  for (let second = 0; second < 100; second++) {
    node.changes.notify();
    await clock.advance(SECOND);
  }
  expect([events, client.calls.length]).toEqual([[expect.stringContaining("status 403")], 4]);
  client.answer = accept;
  await clock.advance(5 * MINUTE);
  expect(mirror().metadata.uid).toBe("mirror-1");
});

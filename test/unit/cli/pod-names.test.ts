import { expect, test } from "bun:test";
import { findContainer, findPod } from "../../../cli/pod-names";
import { WORKLOAD_ANNOTATION } from "../../../core/model/pod";
import { snapshotOf, viewOf } from "../../support/pod-views";

const of = (workload: string) => ({ annotations: { [WORKLOAD_ANNOTATION]: workload } });
const snapshot = snapshotOf(
  viewOf("cache"),
  viewOf("cache-0", { metadata: of("statefulset/cache") }),
  viewOf("db-0", { metadata: of("statefulset/db") }),
  viewOf("web-0", { metadata: of("deployment/web"), status: { phase: "Pending" } }),
  viewOf("web-1", { metadata: of("deployment/web") }),
  viewOf("dns", { metadata: { namespace: "infra" } }),
);

test.each([
  ["cache", "cache"],
  ["po/cache", "cache"],
  ["sts/cache", "cache-0"],
  ["db", "db-0"],
  ["StatefulSets.apps/db", "db-0"],
  ["pod/web-0", "web-0"],
])("%s is the pod %s", (typed, name) => {
  const told: string[] = [];
  expect(findPod(snapshot, "default", typed, (text) => told.push(text)).pod.metadata.name).toBe(name);
  expect(told).toEqual([]);
});

test("a workload with several pods gives its healthiest, and says so", () => {
  const told: string[] = [];
  expect(findPod(snapshot, "default", "deploy/web", (text) => told.push(text)).pod.metadata.name).toBe("web-1");
  expect(told).toEqual(["Found 2 pods, using pod/web-1"]);
});

test.each([
  ["web", "usage", "could be web-0, web-1. Name one, or say deployment/web"],
  ["infra/dns", "usage", "a namespace goes after -n"],
  ["cahce", "not-found", "Did you mean cache?"],
  ["pod/db", "not-found", "Did you mean db-0?"],
  ["job/web", "not-found", "Did you mean deployment/web"],
  ["dns", "not-found", 'It is in "infra": add -n infra.'],
  ["something", "not-found", "Its pods: cache, cache-0, db-0, web-0, web-1."],
])("%s is refused", (typed, kind, words) => {
  expect(() => findPod(snapshot, "default", typed)).toThrow(
    expect.objectContaining({ kind, message: expect.stringContaining(words) }),
  );
});

test("the default container is the annotated one, else the first, and is announced only when there is a choice", () => {
  const spec = { initContainers: [{ name: "setup" }], containers: [{ name: "app" }, { name: "proxy" }] };
  const annotations = { "kubectl.kubernetes.io/default-container": "proxy" };
  const told: string[] = [];
  const tell = (text: string) => told.push(text);
  expect(findContainer(viewOf("a").pod, undefined, tell).name).toBe("main");
  expect(findContainer(viewOf("a", { spec }).pod, "setup", tell).name).toBe("setup");
  expect(told).toEqual([]);
  expect(findContainer(viewOf("a", { spec }).pod, undefined, tell).name).toBe("app");
  expect(told).toEqual(['Defaulted container "app" out of: app, proxy, setup (init)']);
  expect(findContainer(viewOf("a", { spec, metadata: { annotations } }).pod, undefined, tell).name).toBe("proxy");
  expect(() => findContainer(viewOf("a", { spec }).pod, "prxy")).toThrow("Did you mean proxy?");
});

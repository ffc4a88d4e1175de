import { expect, test } from "bun:test";
import { locationsOf } from "../../../cli/status/app-view";
import { chooseTopic } from "../../../cli/status/topics";

test.each([
  [[], ["web", "deployment/web", "svc/web"], "pods", ["web", "deployment/web", "svc/web"]],
  [[], ["secret/a", "Secrets/b"], "secrets", ["a", "b"]],
  [[], ["cm/a", "configmap/b"], "configmaps", ["a", "b"]],
  [[], ["pvc/data"], "claims", ["data"]],
  [[], ["app/shop"], "apps", ["shop"]],
  [["apps"], ["shop", "app/blog"], "apps", ["shop", "blog"]],
  [["workloads"], ["job/a"], "workloads", ["job/a"]],
])("status %j %j shows %s", (flags, words, topic, names) => {
  expect(chooseTopic(flags, words)).toEqual({ topic, names });
});

test.each([
  [["apps", "secrets"], [], "--apps and --secrets"],
  [["secrets"], ["cm/a"], '--secrets and "cm/a"'],
  [[], ["web", "secret/a"], '"secret/a" and "web"'],
  [[], ["cm/a", "secret/a"], '"cm/a" and "secret/a"'],
])("status %j %j is refused", (flags, words, subject) => {
  expect(() => chooseTopic(flags, words)).toThrow(`${subject} show different things`);
});

test.each([
  ["/a/x.yaml /a/x.yaml", "/a/x.yaml"],
  ["/a/b/z.yaml /a/x.yaml", "/a"],
  ["stdin /a/x.yaml /a/y.yaml /ab/z.yaml", "/a /ab/z.yaml stdin"],
  ["http://host/a.yaml http://host/b.yaml", "http://host/a.yaml http://host/b.yaml"],
])("objects from %s have the source %s", (origins, locations) => {
  expect(locationsOf(origins.split(" ")).join(" ")).toBe(locations);
});

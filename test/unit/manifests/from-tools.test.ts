import { describe, expect, test } from "bun:test";
import { formatDiagnostic } from "../../../core/model/manifest";
import { errorsOf, notesOf, object, objectsOf, read } from "./support";

describe("an export", () => {
  const spec = { containers: [{ name: "main", image: "web:1" }] };
  const labels = { app: "web", "pod-template-hash": "5d9c7" };
  const replicas = { selector: { matchLabels: { app: "web" } }, template: { metadata: { labels }, spec } };
  const job = { template: { spec: { ...spec, restartPolicy: "Never" } } };
  const item = (apiVersion, kind, name, spec, owner = undefined, namespace = "default") => {
    const ownerReferences = owner && [{ ...owner, name: owner.metadata.name, controller: true }];
    return { apiVersion, kind, metadata: { name, namespace, labels, ownerReferences }, spec };
  };
  const deployment = item("apps/v1", "Deployment", "web", replicas);
  const set = item("apps/v1", "ReplicaSet", "web-5d9c7", replicas, deployment);
  const pod = item("v1", "Pod", "web-5d9c7-x2k4q", spec, set);
  const cron = item("batch/v1", "CronJob", "backup", { schedule: "@daily", jobTemplate: { spec: job } });
  const run = item("batch/v1", "Job", "backup-29", job, cron);
  const db = item("apps/v1", "StatefulSet", "db", replicas);
  const operator = item("example.com/v1", "StatefulSet", "db", {});
  const node = item("v1", "Node", "edge", {});

  test.each([
    ["a Deployment", [pod, deployment, set], ["web"]],
    ["a Deployment, with no ReplicaSet", [pod, deployment], ["web"]],
    ["a CronJob", [item("v1", "Pod", "backup-29-a", spec, run), run, cron], ["backup"]],
    [
      "a StatefulSet",
      [item("v1", "Pod", "db-0", spec, db), item("v1", "PersistentVolumeClaim", "data", {}, db), db],
      ["data", "db"],
    ],
    ["a pod alone", [pod], ["web-5d9c7-x2k4q"]],
    ["a Job that was made by hand from a CronJob", [run], ["backup-29"]],
    ["a namesake in another namespace", [item("v1", "Pod", "db-0", spec, db, "other"), db], ["db-0", "db"]],
    ["an operator's pod", [item("v1", "Pod", "made", spec, operator), db], ["made", "db"]],
    ["a mirror pod", [item("v1", "Pod", "static", spec, node)], ["static"]],
  ])("of %s runs each thing once", (_, items, names) => {
    const { declarations, errors, skipped = [] } = read(JSON.stringify({ apiVersion: "v1", kind: "List", items }));
    expect(errors).toEqual([]);
    expect(declarations.map(({ name }) => name)).toEqual(names);
    expect(skipped).toHaveLength(items.length - names.length);
  });

  test("of a Secret loses the annotations that hold a copy of it", () => {
    const annotations = { "kapp.k14s.io/original": '{"stringData":{"a":"SEKRET"}}', "example.com/owner": "shop" };
    const [secret] = objectsOf(
      JSON.stringify({ apiVersion: "v1", kind: "Secret", metadata: { name: "a", annotations } }),
    );
    expect(secret?.metadata.annotations).toEqual({ "example.com/owner": "shop" });
  });

  test("says who made an object", () => {
    const notes = (...items) => notesOf(items.map((one) => JSON.stringify(one)).join("\n"));
    expect(notes(cron, run)).toEqual([
      'm.yaml:2: Job "backup-29" is skipped: it is left to the CronJob "backup", which made it',
    ]);
    expect(notes(run)).toEqual([expect.stringContaining("runs on its own")]);
  });
});

test("a Secret's field that a template left empty is named", () => {
  expect(errorsOf("apiVersion: v1\nkind: Secret\nmetadata:\n  name:\n")).toEqual([
    expect.stringContaining("metadata.name: is required"),
  ]);
});

describe("a chart's output", () => {
  const repeating = object("ConfigMap", "data:\n  a: first\n  a: last");
  const labelled =
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: b, labels: {app.kubernetes.io/managed-by: Helm}}}";

  test.each([`---\n# Source: shop/templates/map.yaml\n${repeating}`, `${repeating}---\n${labelled}`])(
    "may repeat a key, and the last counts",
    (text) => {
      expect(objectsOf(text)[0]).toMatchObject({ data: { a: "last" } });
      expect(notesOf(text)).toEqual([expect.stringContaining("the last one counts")]);
    },
  );

  test("may not have an unknown key, and no other file may repeat one", () => {
    expect(errorsOf(`${object("ConfigMap", "dta: {}")}---\n${labelled}`)).toEqual([expect.stringContaining("dta")]);
    expect(errorsOf(repeating)).toEqual([expect.stringContaining("is repeated")]);
  });
});

describe("what sops has encrypted", () => {
  const value = "ENC[AES256_GCM,data:Zm9v,iv:YQ==,tag:Yg==,type:str]";
  const sops = `sops:\n  mac: ${value}\n  version: 3.9.0`;

  test.each([
    ["stringData", object("Secret", `stringData:\n  password: ${value}\n${sops}`)],
    ["data", object("Secret", `data:\n  password: ${value}\n${sops}`)],
    ["a value, with the sops key dropped", object("Secret", `stringData:\n  password: ${value}`)],
    ["a ConfigMap", object("ConfigMap", `data:\n  a: ${value}\n${sops}`)],
    ["a List", `apiVersion: v1\nkind: List\nitems: []\n${sops}`],
    ["the whole file", `apiVersion: ${value}\nkind: ${value}\n${sops}`],
  ])("is refused: %s", (_, text) => {
    for (const validate of ["strict", "warn"] as const)
      expect(read(text, { validate }).errors.map(formatDiagnostic)).toEqual([
        "m.yaml:1: is encrypted with sops. Name its file in a sync, or decrypt it on the way in: sops --decrypt FILE | podwright sync -",
      ]);
  });

  test("may be a file in a Secret, or an operator's object", () => {
    expect(errorsOf(object("Secret", `stringData:\n  a.yaml: |\n    key: ${value}`))).toEqual([]);
    expect(errorsOf(object("SopsSecret", sops, "isindir.github.com/v1alpha3"))).toEqual([]);
  });
});

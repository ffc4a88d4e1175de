import { expect, test } from "bun:test";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { SECOND } from "../../core/lib/clock";
import { configMap, idle, pod } from "../support/pods";
import { endpointSlice, service } from "../support/services";
import { replicated } from "../support/workloads";
import { startWorld } from "../support/world";
import { apiPod, joinedWorld } from "./joined-world";

const http = { ports: [{ name: "http", containerPort: 8080 }] };
const web = (container = http, spec = {}, kind = "Deployment") =>
  replicated(kind, "web", spec, { containers: [idle("main", container)] });
const to = (targetPort, more = {}) => service("web", { ports: [{ port: 80, targetPort }], ...more });
const replica = (name) => to("http", { selector: { "statefulset.kubernetes.io/pod-name": name } });
const stateful = web(http, { replicas: 2 }, "StatefulSet");

test.each([
  ["a wrong selector", [to("http", { selector: { app: "wbe" } }), web()], /selector app=wbe matches no pod/],
  ["a wrong name of a port", [to("htpp"), web()], /has a TCP port named "htpp", the targetPort of 80/],
  ["a wrong number", [to(8008), web()], /declare 8080, so it works only if the program listens on 8008/],
  ["a name with no port declared", [to("http"), web({})], /named "http"/],
  ["no selector and no endpoints", [to(80, { selector: undefined })], /no selector, and no EndpointSlice/],
  [
    "endpoints whose port has another name",
    [to(80, { selector: undefined }), endpointSlice("web", ["192.0.2.9"], { ports: [{ name: "http", port: 80 }] })],
    /have no TCP port with no name, to match port 80/,
  ],
  ["another StatefulSet's pod", [replica("db-0"), stateful], /matches no pod/],
])("sync and its dry run warn of %s", async (_case, objects, warning) => {
  await using world = await startWorld();
  for (const dryRun of [true, false, false])
    expect((await world.sync(objects, { dryRun })).warnings).toEqual([expect.stringMatching(warning)]);
});

test.each([
  ["a workload with no replicas", [to("http"), web(http, { replicas: 0 })]],
  ["pods that declare no port", [to(8008), web({})]],
  ["a port that a probe reaches", [to(9090), web({ ...http, readinessProbe: { tcpSocket: { port: 9090 } } })]],
  ["a Service with an EndpointSlice", [to(80, { selector: undefined }), endpointSlice("web", ["192.0.2.9"])]],
  ["an ExternalName", [service("web", { type: "ExternalName", externalName: "example.test" })]],
  ["a headless Service's port", [to(55555, { clusterIP: "None" }), web()]],
  ["a StatefulSet's pod", [replica("web-1"), stateful]],
  ["a StatefulSet's pod that is scaled away", [replica("web-5"), stateful]],
])("sync does not warn of %s", async (_case, objects) => {
  await using world = await startWorld();
  expect((await world.sync(objects)).warnings).toEqual([]);
});

test("sync does not warn of a Service that selects a cluster's pod", async () => {
  await using world = await joinedWorld([apiPod("web", {}, { labels: { app: "web" } })]);
  expect((await world.sync(service("web"))).warnings).toEqual([]);
});

test("a Service that the sync does not name counts only if its pods change", async () => {
  await using world = await startWorld();
  await world.sync([to("http"), web(), service("lost")]);
  expect((await world.sync([web(), pod("other")])).warnings).toEqual([]);
  expect((await world.sync(web({}))).warnings).toEqual([expect.stringContaining('named "http"')]);
  expect((await world.delete(web())).warnings).toEqual([expect.stringContaining("app=web matches no pod")]);
  expect((await world.delete(to("http"))).warnings).toEqual([]);
});

test.each([
  ["examples", /^(web|app-with-database)\.yaml$/],
  ["test/fixtures/guide/k8s", /./],
  ["test/fixtures/guide/k8s", /^(db|shop-env)-/],
])("the Services of %s %p lead to their pods", async (folder, names) => {
  await using world = await startWorld();
  const path = join(import.meta.dir, "../..", folder);
  const texts = readdirSync(path).flatMap((name) => (names.test(name) ? readFileSync(join(path, name), "utf8") : []));
  for (const text of folder === "examples" ? texts : [texts.join("\n---\n")]) {
    const { changes, warnings } = await world.sync(text, { dryRun: true });
    expect(changes.map(({ kind }) => kind)).toContain("Service");
    expect(warnings).toEqual([]);
  }
});

test("sync says that a Certificate makes no Secret for a pod", async () => {
  await using world = await startWorld();
  const spec = { secretName: "mail-tls", issuerRef: { name: "letsencrypt" } };
  const certificate = { apiVersion: "cert-manager.io/v1", kind: "Certificate", metadata: { name: "mail" }, spec };
  const mail = web({ envFrom: [{ secretRef: { name: "mail-tls" } }] });
  const { notes } = await world.sync([certificate, mail], { dryRun: true });
  expect(notes).toEqual([expect.stringContaining("Certificate default/mail makes no Secret here")]);
});

test("sync warns once of a pod that another node runs on this engine", async () => {
  await using server = await startWorld();
  await using laptop = await startWorld();
  Object.assign(server.runtime, { owner: "server.0123abcd" });
  laptop.runtime.neighbours.push(server.runtime);
  await server.sync([pod("mailer"), pod("shop")]);
  const twin = expect.stringMatching(/"server", already runs default\/mailer on .*--state-dir.*sudo.*DOCKER_HOST/);
  expect((await laptop.sync(pod("blog"))).warnings).toEqual([]);
  expect((await laptop.sync(pod("mailer"), { dryRun: true })).warnings).toEqual([twin]);
  expect((await laptop.sync(pod("mailer"))).warnings).toEqual([twin]);
  expect((await laptop.sync(pod("mailer"))).warnings).toEqual([]);
});

test("an engine that does not list other nodes' pods holds up no sync for long", async () => {
  await using world = await startWorld();
  world.runtime.foreignPods = () => new Promise(() => {});
  const syncing = world.sync(pod("mailer"));
  await world.advance(2 * SECOND);
  expect((await syncing).warnings).toEqual([]);
  expect(world.running()).toEqual(["main"]);
});

test("a sync with no -n warns if its objects are only in one other namespace", async () => {
  await using world = await startWorld();
  const settings = (namespace) => [{ ...configMap("settings", {}), metadata: { name: "settings", namespace } }];
  const warnings = async (options = {}) => {
    const request = { app: "shop", impliedNamespace: "default", dryRun: true, ...options };
    return (await world.sync(settings(undefined), request)).warnings;
  };
  const asked = [expect.stringContaining("Did you mean -n prod?")];
  await world.sync(settings("prod"), { app: "shop" });
  expect(await warnings()).toEqual(asked);
  expect(await warnings({ mode: "delete" })).toEqual(asked);
  expect(await warnings({ impliedNamespace: undefined })).toEqual([]);
  expect(await warnings({ app: "blog", origin: "/blog.yaml" })).toEqual([]);

  await world.sync(settings("staging"), { app: "shop" });
  expect(await warnings()).toEqual([]);
  await world.sync(settings("staging"), { app: "shop", mode: "delete" });
  expect(await warnings({ dryRun: false })).toEqual(asked);
  expect(await warnings()).toEqual([]);
});

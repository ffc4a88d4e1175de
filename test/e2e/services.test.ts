import { afterAll, beforeAll, expect, setDefaultTimeout, test } from "bun:test";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { PodSpec } from "../../core/model/pod";
import { BUSYBOX } from "../support/engine";
import { eventuallyPasses } from "../support/eventually";
import { inside, readyPod } from "../support/inside";
import { type ShownPod, testNode } from "../support/node";
import { IDLE, pod, shell } from "../support/pods";

setDefaultTimeout(60_000);

const node = testNode();

const service = (name: string, spec: object = {}) => ({
  apiVersion: "v1",
  kind: "Service",
  metadata: { name },
  spec: { selector: { app: "store" }, ports: [{ port: 8080 }], ...spec },
});

/** Answers with its name, and is ready while /tmp/down does not exist. */
function server(name: string, spec: Partial<PodSpec> = {}) {
  const readinessProbe = {
    exec: { command: ["test", "!", "-e", "/tmp/down"] },
    initialDelaySeconds: 0,
    periodSeconds: 1,
    failureThreshold: 1,
  };
  const main = shell("main", `echo ${name} >/www/index.html; httpd -p 8080 -h /www; ${IDLE}`, { readinessProbe });
  return pod(name, { containers: [main], ...spec }, { labels: { app: "store" } });
}

/** The example, with busybox playing both ends of Redis. */
function example() {
  const text = readFileSync(join(import.meta.dir, "../../examples/app-with-database.yaml"), "utf8");
  const database = `echo 1 >/data/$PASSWORD && httpd -p 6379 -h /data; ${IDLE}`;
  return text
    .replaceAll("redis:7-alpine", BUSYBOX)
    .replace(/\[redis-server.*/, () => JSON.stringify(["sh", "-c", database]))
    .replace(
      /redis-cli -h (\S+) incr visits/,
      (_, host) => `grep -qw ${host} /etc/hosts && wget -qO- http://${host}:6379/$REDISCLI_AUTH`,
    );
}

async function namesIn(client: ShownPod) {
  return (await inside(client, "cat /etc/hosts")).split(/\s+/);
}

async function expectAnswer(client: ShownPod, host: string, answer: string) {
  // A name that is not in the file yet would be asked of the machine's DNS server.
  await eventuallyPasses(async () => expect(await namesIn(client)).toContain(host));
  await eventuallyPasses(async () => expect(await inside(client, `wget -qO- http://${host}:8080/`)).toBe(answer));
}

beforeAll(async () => {
  node.write("clients.yaml", [pod("client"), pod("far", {}, { namespace: "other" })]);
  node.write("services.yaml", [
    service("store"),
    service("peers", { clusterIP: "None", publishNotReadyAddresses: true }),
  ]);
  node.write("server.yaml", server("first", { hostname: "first", subdomain: "peers" }));
  node.write("example.yaml", example());
  // As a node without root has them.
  await node.startAgent(["--proxy-mode", "none"]);
});

afterAll(() => node.dispose());

test("a Service's names reach its pod, and the short one only from its own namespace", async () => {
  const [client, far] = [await readyPod(node, "client"), await readyPod(node, "far", "other")];
  for (const host of [
    "store",
    "store.default",
    "store.default.svc",
    "store.default.svc.cluster.local",
    "first.peers",
  ]) {
    await expectAnswer(client, host, "first");
  }
  await expectAnswer(far, "store.default", "first");
  expect(await namesIn(far)).not.toContain("store");
});

test("a pod that is not ready leaves its Service, unless that publishes it", async () => {
  const [client, first] = [await readyPod(node, "client"), await readyPod(node, "first")];
  await inside(first, "touch /tmp/down");
  await eventuallyPasses(async () => expect(await namesIn(client)).not.toContain("store"));
  await expectAnswer(client, "peers", "first");
  expect((await node.cli(["status", "--services"])).stdout).toMatch(
    new RegExp(`store .*<none> +${first.status.podIP}`),
  );
});

test("a client follows a Service to another pod without a restart", async () => {
  const client = await readyPod(node, "client");
  node.write("server.yaml", server("second"));
  await expectAnswer(client, "store", "second");
  node.remove("services.yaml");
  await eventuallyPasses(async () =>
    expect((await namesIn(client)).filter((name) => /store|peers/.test(name))).toEqual([]),
  );
});

test("the example's app finds its database", async () => {
  await eventuallyPasses(async () => expect((await node.cli(["logs", "app"])).stdout).toContain("Visits so far: 1"));
});

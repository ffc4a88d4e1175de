import { afterEach, describe, expect, test } from "bun:test";
import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseInvocation } from "../../../cli/args/command";
import { servingFlags, servingOptions } from "../../../cli/flags/serving";
import { MINUTE, SECOND } from "../../../core/lib/clock";
import { Failure } from "../../../core/lib/errors";
import { Loops } from "../../../core/lib/loops";
import { type ApiCall, MIRROR_ANNOTATION } from "../../../core/model/cluster";
import type { NodeView } from "../../../core/model/view";
import { servingCertificate } from "../../../core/server/tls/certificate";
import { type PortOptions, serveOnPort } from "../../../core/server/tls/listener";
import { clusterReviews } from "../../../core/server/tls/reviews";
import { Metrics } from "../../../core/stats/metrics";
import { freePort } from "../../../scripts/lab/control-plane";
import { TestAuthority } from "../../../scripts/lab/test-authority";
import { eventually } from "../../support/eventually";
import { FakeClock } from "../../support/fake-clock";
import { snapshotOf, viewOf } from "../../support/pod-views";
import { closed } from "../../support/sockets";
import { type Caller, callTls, dialTls, UPGRADE_HEADERS } from "../../support/tls-call";

const DAY = 24 * 60 * MINUTE;
const EXEC = "/exec/default/web/main?command=id&output=1";
const authority = new TestAuthority();
const admin = authority.issue("admin", ["ops", "a,b+c"]);
const cleanUps: (() => unknown)[] = [];

afterEach(async () => {
  for (const cleanUp of cleanUps.splice(0).reverse()) await cleanUp();
});

function folder() {
  const path = mkdtempSync(join(tmpdir(), "pw-"));
  cleanUps.push(() => rmSync(path, { recursive: true }));
  return path;
}

function file(content: string, path = join(folder(), "file")) {
  writeFileSync(path, content);
  return path;
}

interface Spec {
  token?: string;
  user?: string;
  resourceAttributes?: { verb: string; subresource: string };
}

/** Knows the token "good", and grants what is in `grants` as "user verb subresource". */
function fakeCluster(...grants: string[]) {
  const cluster = {
    grants,
    asked: [] as Spec[],
    away: false,
    async request<T>({ method, body }: ApiCall) {
      if (cluster.away) throw new Failure("failed", "cannot reach the API server at https://inner");
      if (method === "GET")
        return { metadata: { uid: "mirror", annotations: { [MIRROR_ANNOTATION]: "uid-web" } } } as T;
      const { spec } = body as { spec: Spec };
      cluster.asked.push(spec);
      if (spec.token) return { status: { authenticated: spec.token === "good", user: { username: "robot" } } } as T;
      const { verb, subresource } = spec.resourceAttributes ?? {};
      return { status: { allowed: cluster.grants.includes(`${spec.user} ${verb} ${subresource}`) } } as T;
    },
  };
  return cluster;
}

async function serve(more: Partial<PortOptions>, view: Partial<NodeView> = {}) {
  const clock = new FakeClock(Date.now());
  const warnings: string[] = [];
  const node = { stateDir: folder(), nodeName: "edge", nodeIP: "10.0.0.7" };
  const options = { address: "127.0.0.1", port: freePort(), clusterCA: authority.cert, ...node, ...more };
  const server = await serveOnPort(
    options,
    {
      view: {
        snapshot: async () => snapshotOf(viewOf("web")),
        pod: async ({ name }) => (name === "web" ? viewOf("web") : undefined),
        ...view,
      } as NodeView,
      health: () => undefined,
      runtime: { list: async () => [], usage: async () => undefined },
      metrics: new Metrics(),
      stateFacts: () => ({ node: { node: { name: "edge" } }, joined: true, gauges: {}, workloads: [], claims: [] }),
      disks: { read: async () => new Map() },
      kubeletConfig: { maxPods: 110 },
      clock,
      logger: { debug() {}, info() {}, warn: (message) => warnings.push(message) },
    },
    new Loops(clock, console),
  );
  cleanUps.push(server.close);
  const call = (caller: Caller, line = "GET /pods") => callTls(options.port, caller, line);
  const status = async (caller: Caller, line?: string) => (await call(caller, line)).status;
  const upgrade = async (caller: Caller, line = `POST ${EXEC}`) =>
    (await callTls(options.port, caller, line, UPGRADE_HEADERS)).status;
  return { ...options, server, clock, warnings, call, status, upgrade };
}

const strangers: [string, Caller][] = [
  ["no credential", {}],
  ["an unknown token", { token: "bad" }],
  ["a certificate of another authority with the same name", new TestAuthority().issue("admin")],
  ["a self-signed certificate", authority.issue("admin", [], { issuer: undefined })],
  ["an expired certificate", authority.issue("admin", [], { notAfter: Date.now() - SECOND })],
  ["a certificate that is not valid yet", authority.issue("admin", [], { notBefore: Date.now() + 10 * MINUTE })],
  ["a certificate for servers only", authority.issue("admin", [], { usages: ["server"] })],
  ["a certificate with no name", authority.issue("", ["ops"])],
];

describe("who gets in", () => {
  test.each(strangers)("not %s", async (_, caller) => {
    for (const client of [fakeCluster("admin get pods", "admin create proxy"), undefined]) {
      const { call, upgrade } = await serve({ client });
      for (const line of ["GET /pods", "GET /healthz", "GET /nowhere", `POST ${EXEC}`]) {
        expect(await call(caller, line)).toMatchObject({ status: 401, body: expect.stringContaining("Unauthorized") });
      }
      expect(await upgrade(caller)).toBe(401);
    }
  });

  test.each(["TLSv1.2", "TLSv1.3"] as const)("resuming a %s session verifies nobody", async (maxVersion) => {
    const { port, status } = await serve({});
    for (const caller of [{}, new TestAuthority().issue("admin")]) {
      const socket = await dialTls(port, { ...caller, maxVersion });
      let session = socket.getSession();
      socket.on("session", (ticket) => (session = ticket));
      socket.resume().write("GET /pods HTTP/1.1\r\nHost: node\r\n\r\n");
      await closed(socket);
      expect(await status({ ...caller, maxVersion, session })).toBe(401);
    }
  });

  test("with no cluster, exactly the authority's certificates, until they expire", async () => {
    const { status, upgrade, clock } = await serve({ clusterCA: undefined, clientCAFile: file(authority.cert) });
    expect([await status(admin), await upgrade(admin), await status({ token: "good" })]).toEqual([200, 101, 401]);
    const brief = authority.issue("admin", [], { notAfter: Date.now() + MINUTE });
    expect(await status(brief)).toBe(200);
    await clock.advance(2 * MINUTE);
    expect(await status(brief)).toBe(401);
    await expect(serve({ clusterCA: undefined })).rejects.toThrow("--client-ca-file");
  });

  test("--client-ca-file replaces the cluster's authority, and with neither only tokens count", async () => {
    const client = fakeCluster("admin get pods", "robot get pods");
    const other = new TestAuthority("other");
    const own = await serve({ client, clientCAFile: file(other.cert) });
    expect([await own.status(admin), await own.status(other.issue("admin"))]).toEqual([401, 200]);
    const none = await serve({ client, clusterCA: undefined });
    expect([await none.status(admin), await none.status({ token: "good" })]).toEqual([401, 200]);
    expect(none.warnings).toEqual([expect.stringContaining("--client-ca-file")]);
  });

  test("nobody while the API server is away, and the caller is not told where that is", async () => {
    const client = fakeCluster("admin get pods", "admin create proxy");
    const { call, status, upgrade, warnings } = await serve({ client });
    client.away = true;
    expect(await call({ token: "good" })).toMatchObject({ status: 500, body: expect.not.stringContaining("inner") });
    expect([await status(admin), await upgrade(admin)]).toEqual([500, 500]);
    expect(warnings).toHaveLength(1);
    client.away = false;
    expect(await status(admin)).toBe(200);
  });
});

describe("what a caller may do", () => {
  test("send a URL as long as a large exec command makes it", async () => {
    const { call } = await serve({ clusterCA: undefined, clientCAFile: file(authority.cert) });
    expect((await call(admin, `GET /pods?command=${"x".repeat(900_000)}`)).status).toBe(200);
  });

  test.each([
    ["GET /pods", "get", "pods proxy"],
    ["GET /runningpods/", "get", "pods proxy"],
    ["GET /healthz", "get", "healthz proxy"],
    ["GET /metrics/resource", "get", "metrics"],
    ["POST /stats/summary?only_cpu_and_memory=true", "create", "stats"],
    ["GET /logs/syslog", "get", "log"],
    ["GET /containerLogs/default/web/main", "get", "proxy"],
    ["GET /metricsx", "get", "proxy"],
    [`GET ${EXEC}`, "create", "proxy"],
    ["GET /portForward/default/web", "create", "proxy"],
  ])("%s needs %s on %s", async (line, verb, subresources) => {
    const { call } = await serve({ client: fakeCluster() });
    const message = `Forbidden (user=admin, verb=${verb}, resource=nodes, subresource(s)=[${subresources}])`;
    expect(await call(admin, line)).toMatchObject({ status: 403, body: expect.stringContaining(message) });
  });

  test("the review names the user, its groups and this node", async () => {
    const client = fakeCluster("admin get metrics");
    expect(await (await serve({ client })).status(admin, "GET /metrics")).toBe(200);
    expect(client.asked).toMatchObject([
      {
        user: "admin",
        groups: ["ops", "a,b+c", "system:authenticated"],
        resourceAttributes: { verb: "get", resource: "nodes", subresource: "metrics", name: "edge" },
      },
    ]);
  });

  test("a reader opens no stream, however the path is spelled", async () => {
    const { status, upgrade } = await serve({ client: fakeCluster("admin get proxy", "admin get stats") });
    expect(await status(admin)).toBe(200);
    for (const path of [EXEC, EXEC.replace("e", "%65"), `/stats/..${EXEC}`, "/portForward/default/web"]) {
      expect(await upgrade(admin, `GET ${path}`)).toBe(403);
    }
    const metricsOnly = await serve({ client: fakeCluster("admin get metrics") });
    expect(await metricsOnly.status(admin, "GET /metrics/../pods")).toBe(404);
  });

  test("podwright's own routes are not there for anyone", async () => {
    const { status } = await serve({});
    for (const line of ["GET /podwright/v1/snapshot", "POST /podwright/v1/sync"])
      expect(await status(admin, line)).toBe(404);
  });

  test("a streaming path takes the pod's UID or its mirror's", async () => {
    const { upgrade } = await serve({ client: fakeCluster("admin create proxy") });
    for (const [uid, expected] of Object.entries({ "uid-web": 101, mirror: 101, other: 404 })) {
      expect(await upgrade(admin, `POST /exec/default/web/${uid}/main?command=id&output=1`)).toBe(expected);
      expect(await upgrade(admin, `POST /portForward/default/web/${uid}`)).toBe(expected);
    }
  });

  test("a yes is remembered for a minute and a no for ten seconds", async () => {
    const client = fakeCluster();
    const { status, clock } = await serve({ client });
    const ask = () => status({ token: "good" }, "GET /metrics");
    expect(await ask()).toBe(403);
    client.grants = ["robot get metrics"];
    expect(await ask()).toBe(403);
    await clock.advance(10 * SECOND);
    expect(await ask()).toBe(200);
    client.grants = [];
    expect(await ask()).toBe(200);
    expect(client.asked).toHaveLength(3);
    await clock.advance(MINUTE);
    expect(await ask()).toBe(403);
  });

  test("reviews are shared, and bounded both under way and in memory", async () => {
    const client = fakeCluster();
    const reviews = clusterReviews(client, "edge", new FakeClock());
    const burst = await Promise.allSettled(Array.from({ length: 80 }, (_, n) => reviews.userOf(`t${n >> 1}`)));
    expect(burst.filter(({ status }) => status === "rejected")).toHaveLength(16);
    expect(client.asked).toHaveLength(32);
    for (let n = 0; n < 1024; n++) await reviews.userOf(`more${n}`);
    await reviews.userOf("t0");
    expect(client.asked.at(-1)).toEqual({ token: "t0" });
  });
});

describe("the listener", () => {
  test("keeps its self-signed certificate until that is old, damaged or for another address", async () => {
    const { stateDir, status } = await serve({});
    const ca = readFileSync(join(stateDir, "tls/serving.crt"), "utf8");
    expect(await status({ ...admin, ca, servername: "edge" })).toBe(200);
    expect(statSync(join(stateDir, "tls/serving.key")).mode & 0o777).toBe(0o600);
    const at = (days: number, nodeIP = "10.0.0.7") =>
      servingCertificate({ stateDir, nodeName: "edge", nodeIP }, new FakeClock(Date.now() + days * DAY))().cert;
    expect(at(300)).toBe(ca);
    const renewed = at(340);
    expect(renewed).not.toBe(ca);
    file("damaged", join(stateDir, "tls/serving.key"));
    expect(at(340)).not.toBe(renewed);
    expect(new X509Certificate(at(340, "fd00::a:7")).checkIP("fd00::a:7")).toBeDefined();
    expect(new X509Certificate(at(40 * 365)).validToDate.getTime()).toBeGreaterThan(Date.now() + 40 * 365 * DAY);
  });

  test("keeps its self-signed certificate when the node's name is an address", () => {
    const options = { stateDir: folder(), nodeName: "10.0.0.8", nodeIP: "10.0.0.7" };
    const current = servingCertificate(options, new FakeClock(Date.now()));
    expect(current().cert).toBe(current().cert);
  });

  test("picks up renewed files, but not half of a pair", async () => {
    const next = new TestAuthority("next");
    const serving = (by: TestAuthority) => by.issue("edge", [], { usages: ["server"], hosts: ["127.0.0.1"] });
    const [before, after] = [serving(authority), serving(next)];
    const files = { certFile: file(before.cert), keyFile: file(before.key), clientCAFile: file(authority.cert) };
    const { status, clock } = await serve(files);
    file(after.cert, files.certFile);
    await clock.advance(MINUTE);
    expect(await status({ ...admin, ca: authority.cert })).toBe(200);
    file(after.key, files.keyFile);
    file(next.cert, files.clientCAFile);
    await clock.advance(MINUTE);
    expect(await status({ ...next.issue("admin"), ca: next.cert })).toBe(200);
    expect([await status(admin), await status({})]).toEqual([401, 401]);
  });

  test("names a port in use and a bad file", async () => {
    const { port } = await serve({});
    await expect(serve({ port })).rejects.toThrow(`port ${port}: it is in use`);
    await expect(serve({ clientCAFile: file("text") })).rejects.toThrow("--client-ca-file holds no PEM certificate");
    await expect(serve({ certFile: file(admin.cert), keyFile: file(authority.key) })).rejects.toThrow("is not the key");
  });

  test("stops following a log when the caller leaves, and closing ends every connection", async () => {
    let following: AbortSignal | undefined;
    const logs: NodeView["logs"] = async (_target, _options, signal) => {
      following = signal;
      return (async function* () {
        yield Buffer.from("line\n");
        await once(signal, "abort");
      })();
    };
    const { port, server, clock } = await serve({}, { logs });
    const [reader, stream, silent] = [await dialTls(port, admin), await dialTls(port, admin), await dialTls(port)];
    reader.write("GET /containerLogs/default/web/main?follow=true HTTP/1.1\r\nHost: node\r\n\r\n");
    stream.write(["POST /portForward/default/web HTTP/1.1", "Host: node", ...UPGRADE_HEADERS, "", ""].join("\r\n"));
    await Promise.all([once(reader, "data"), once(stream, "data")]);
    reader.destroy();
    await eventually(() => following?.aborted);
    await server.close();
    await Promise.all([closed(stream.resume()), closed(silent.resume())]);
    await eventually(() => clock.pendingTimers === 0);
  });
});

describe("the flags", () => {
  const options = (line: string, kubeconfig?: string) =>
    servingOptions({ ...parseInvocation(servingFlags, line.split(" ").filter(Boolean)).flags, kubeconfig });

  test("open a port only when joined or asked to", () => {
    expect(options("")).toBeUndefined();
    expect(options("", "config")).toEqual({ address: "0.0.0.0", port: 10250 });
    expect(options("--port 8443 --address ::1 --client-ca-file /ca")).toEqual({
      address: "::1",
      port: 8443,
      clientCAFile: "/ca",
    });
  });

  test.each([
    ["--port 8443", "needs --client-ca-file"],
    ["--address 127.0.0.1", "--address needs --port or --kubeconfig"],
    ["--port 0", "from 1 to 65535"],
    ["--port 65536", "from 1 to 65535"],
    ["--port 1 --address localhost", "takes an IP address"],
    ["--port 1 --tls-cert-file a", "go together"],
    ["--port 1 --client-ca-file=", "is empty"],
  ])("%s is refused", (line, message) => expect(() => options(line)).toThrow(message));
});

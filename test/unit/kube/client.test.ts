import { afterEach, beforeEach, describe, expect, test } from "bun:test";
import { once } from "node:events";
import { existsSync, readFileSync, rmSync } from "node:fs";
import type { RequestListener } from "node:http";
import { createServer } from "node:https";
import type { AddressInfo, Socket } from "node:net";
import { join } from "node:path";
import type { TLSSocket } from "node:tls";
import { openCluster } from "../../../core/kube/connect";
import { MINUTE, SECOND, timestamp } from "../../../core/lib/clock";
import type { KubeClient } from "../../../core/model/cluster";
import { TestAuthority } from "../../../scripts/lab/test-authority";
import { eventually } from "../../support/eventually";
import { FakeClock } from "../../support/fake-clock";
import { base64, EXEC_V1, kubeconfigFolder } from "../../support/kubeconfig";

const SECRET = "s3cr3t";
const authority = new TestAuthority();
const [alice, bob] = [authority.issue("alice"), authority.issue("bob")];
let cleanUp: DisposableStack;
let folder: ReturnType<typeof kubeconfigFolder>;
let clock: FakeClock;

beforeEach(() => {
  cleanUp = new DisposableStack();
  folder = cleanUp.use(kubeconfigFolder());
  clock = new FakeClock();
});
afterEach(() => cleanUp.dispose());

const echo: RequestListener = (request, response) => {
  const { url, headers, socket } = request;
  const user = (socket as TLSSocket).getPeerCertificate()?.subject?.CN;
  response.statusCode = headers.authorization === "Bearer revoked" ? 401 : 200;
  response.end(JSON.stringify({ url, user, token: headers.authorization?.slice(7), type: headers["content-type"] }));
};

async function apiServer(listener = echo, hosts = ["127.0.0.1"]) {
  const serving = authority.issue("api", [], { usages: ["server"], hosts });
  const server = createServer(
    { ...serving, ca: authority.cert, requestCert: true, rejectUnauthorized: false },
    listener,
  );
  const sockets: Socket[] = [];
  server.on("secureConnection", (socket) => sockets.push(socket));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const stop = () => void server.close().closeAllConnections();
  cleanUp.defer(stop);
  const url = `https://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const connect = async (user: object = { token: SECRET }, cluster: object = {}) => {
    const trusting = { server: url, "certificate-authority-data": base64(authority.cert), ...cluster };
    return (await openCluster(folder.config(trusting, user), clock)).client;
  };
  return { url, sockets, stop, connect };
}

const get = (client: KubeClient) => client.request<Record<string, string>>({ method: "GET", path: "/api" });
const failureOf = (work: Promise<unknown>) =>
  work.then(
    () => expect.unreachable(),
    (error) => error,
  );

describe("a kubeconfig", () => {
  const server = "https://127.0.0.1:1";
  const token = { token: SECRET };
  const pair = { "client-certificate-data": base64(alice.cert), "client-key-data": base64(alice.key) };
  const exec = { apiVersion: EXEC_V1, command: "sh" };

  test.each<[string, object, object, object?]>([
    ["current-context is missing", { server }, token, { "current-context": "" }],
    ['current-context is "y"', { server }, token, { "current-context": "y" }],
    ["users must be a list", { server }, token, { users: SECRET }],
    ["clusters[0].cluster.server is missing", {}, token],
    ["cluster.server must look like", { server: "http://127.0.0.1" }, token],
    ["cluster.server must look like", { server: `https://me:${SECRET}@127.0.0.1` }, token],
    ["proxy-url is not supported", { server, "proxy-url": `http://me:${SECRET}@127.0.0.1` }, token],
    ["certificate-authority: cannot read", { server, "certificate-authority": "absent" }, token],
    ["it is not a file", { server, "certificate-authority": "/dev/zero" }, token],
    ["certificate-authority-data holds no PEM", { server, "certificate-authority-data": base64(SECRET) }, token],
    [
      "insecure-skip-tls-verify cannot",
      { server, "insecure-skip-tls-verify": true, "certificate-authority": "a" },
      token,
    ],
    ["insecure-skip-tls-verify must be true or false", { server, "insecure-skip-tls-verify": "no" }, token],
    ["user.client-certificate is missing", { server }, {}],
    ["user.client-key is missing", { server }, { ...pair, "client-key-data": "" }],
    ["client-key-data is not base64", { server }, { ...pair, "client-key-data": alice.key }],
    ["client-key-data is not the key", { server }, { ...pair, "client-key-data": base64(bob.key) }],
    ["are both set", { server }, { ...pair, "client-key": "a" }],
    [
      "client-key takes a file's path",
      { server },
      { ...pair, "client-key-data": "", "client-key": `-----\n${SECRET}` },
    ],
    ["user.token must hold one token", { server }, { token: `${SECRET}\r\nHost: x` }],
    ["user.token must be text", { server }, { token: [SECRET] }],
    ["user.password is not supported", { server }, { password: SECRET }],
    ["user.auth-provider is not supported", { server }, { "auth-provider": { name: "oidc" } }],
    ["user.as is not supported", { server }, { ...token, as: "admin" }],
    ["exec.apiVersion must be", { server }, { exec: { ...exec, apiVersion: "v1alpha1" } }],
    ["exec.interactiveMode must be", { server }, { exec: { ...exec, interactiveMode: "Always" } }],
    ["that can be run. Get it", { server }, { exec: { ...exec, command: "./absent", installHint: "Get it" } }],
    ["exec.args[0] must be text", { server }, { exec: { ...exec, args: [1] } }],
  ])("is refused with: %s", async (complaint, cluster, user, more = {}) => {
    const { kind, message } = await failureOf(openCluster(folder.config(cluster, user, more), clock));
    expect({ kind, message }).toEqual({ kind: "usage", message: expect.stringContaining(complaint) });
    expect(message).not.toContain(SECRET);
  });

  test("that is not YAML is not quoted", async () => {
    const path = folder.write("config", `users:\n  token: ${SECRET}: x`);
    expect((await failureOf(openCluster(path, clock))).message).toBe(`kubeconfig ${path} is not valid YAML at line 2`);
  });

  test("gives its authority, with no server to be reached", async () => {
    folder.write("ca", authority.cert + authority.key);
    const opened = await openCluster(folder.config({ server, "certificate-authority": "ca" }, pair), clock);
    expect(opened.certificateAuthority).toBe(authority.cert);
  });
});

describe("a request", () => {
  test("goes below the server's path, on one kept connection", async () => {
    const { url, connect, sockets } = await apiServer();
    const client = await connect(undefined, { server: `${url}/k8s/one/` });
    const patch = { method: "PATCH", path: "/api", query: { a: "b=c d" }, body: { é: 1 } } as const;
    expect(await client.request<object>(patch)).toEqual({
      url: "/k8s/one/api?a=b%3Dc+d",
      token: SECRET,
      type: "application/strategic-merge-patch+json",
    });
    expect(await client.request({ ...patch, patchType: "json" })).toMatchObject({
      type: "application/json-patch+json",
    });
    expect(sockets).toHaveLength(1);
  });

  test("checks the server's name and authority before sending anything, unless told not to", async () => {
    let requests = 0;
    const { connect } = await apiServer((...call) => ++requests && echo(...call), ["api.test", "10.0.0.9"]);
    const via = async (cluster: object) => get(await connect(undefined, cluster));
    await expect(via({})).rejects.toThrow("tls-server-name");
    await expect(via({ "tls-server-name": "other.test" })).rejects.toThrow("tls-server-name");
    for (const data of [base64(new TestAuthority("other").cert), ""]) {
      const refused = via({ "tls-server-name": "api.test", "certificate-authority-data": data });
      await expect(refused).rejects.toThrow("certificate-authority");
    }
    expect(requests).toBe(0);
    await via({ "tls-server-name": "api.test" });
    await via({ "tls-server-name": "10.0.0.9" });
    await via({ "certificate-authority-data": "", "insecure-skip-tls-verify": true });
    expect(requests).toBe(3);
  });

  test("uses renewed files, and the old ones while the new are incomplete", async () => {
    folder.write("crt", alice.cert);
    folder.write("key", alice.key);
    const tokenFile = folder.write("token", "one\n");
    const client = await (await apiServer()).connect({
      "client-certificate": "crt",
      "client-key": "key",
      tokenFile: "token",
    });
    expect(await get(client)).toMatchObject({ user: "alice", token: "one" });
    folder.write("crt", bob.cert);
    rmSync(tokenFile);
    expect(await get(client)).toMatchObject({ user: "alice", token: "one" });
    folder.write("key", bob.key);
    folder.write("token", "two");
    expect(await get(client)).toMatchObject({ user: "bob", token: "two" });
  });

  test("that is refused has the server's status and message, and never the token", async () => {
    const bodies = [JSON.stringify({ kind: "Status", message: `no\x1b ${SECRET}` }), `<html>Bearer ${SECRET}`];
    const client = await (await apiServer((_, response) => response.writeHead(404).end(bodies.shift()))).connect();
    expect(await failureOf(get(client))).toMatchObject({ status: 404, kind: "not-found", message: "no\\x1b ***" });
    expect((await failureOf(get(client))).message).toBe("the API server answered with status 404");
  });

  test("fails on a stalled answer, a cut one, an abort and a closed port", async () => {
    let requests = 0;
    const { connect, sockets, stop } = await apiServer((_, response) => {
      response.writeHead(200, { "content-length": 9 }).write("{", () => requests++);
    });
    const client = await connect();
    const stalled = failureOf(get(client));
    await eventually(() => requests === 1);
    await clock.advance(15 * SECOND);
    expect((await stalled).message).toContain("took longer than 15s");
    await eventually(() => sockets[0]?.destroyed);

    const cut = failureOf(get(client));
    await eventually(() => requests === 2);
    sockets[1]?.destroy();
    expect((await cut).message).toContain("cannot reach");

    const leaving = new AbortController();
    const aborted = failureOf(client.request({ method: "GET", path: "/api", signal: leaving.signal }));
    await eventually(() => requests === 3);
    leaving.abort();
    expect((await aborted).kind).toBe("failed");
    await eventually(() => sockets[2]?.destroyed);

    stop();
    await expect(get(client)).rejects.toThrow("connection refused");
    expect(clock.pendingTimers).toBe(0);
  });

  test("on a kept connection that has died is sent again only if it reads", async () => {
    const served = new WeakSet<Socket>();
    const { connect } = await apiServer((request, response) => {
      if (served.has(request.socket)) return void request.socket.destroy();
      served.add(request.socket);
      echo(request, response);
    });
    const client = await connect();
    for (let n = 0; n < 2; n++) expect(await get(client)).toMatchObject({ url: "/api" });
    await expect(client.request({ method: "POST", path: "/api", body: {} })).rejects.toThrow("cannot reach");
  });
});

describe("an exec plugin", () => {
  const read = (name: string) => readFileSync(join(folder.path, name), "utf8");

  test.each([
    ["fails", "exit 1"],
    ["is refused", "cat answer"],
  ])("that %s runs again after a second, though the clock is set back", async (_, script) => {
    const client = await (await apiServer()).connect(folder.plugin(`[ -e fixed ] && cat answer && exit; ${script}`));
    folder.answer({ token: "revoked" });
    await failureOf(get(client));
    folder.write("fixed", "");
    folder.answer({ token: "good" });
    clock.step(-60 * MINUTE);
    await clock.advance(SECOND);
    expect(await get(client)).toMatchObject({ token: "good" });
  });

  test("runs once for many requests, and again on expiry or a 401", async () => {
    const script = 'echo "$1 $WHO" >>runs; echo "$KUBERNETES_EXEC_INFO" >info; cat answer';
    const more = { args: ["$(a b)"], env: [{ name: "WHO", value: "me" }], provideClusterInfo: true };
    const { url, connect } = await apiServer();
    const client = await connect(folder.plugin(script, more));
    folder.answer({ token: "first", expirationTimestamp: timestamp(clock.now() + MINUTE) });
    await Promise.all([get(client), get(client)]);
    folder.answer({ token: "revoked" });
    await clock.advance(MINUTE - SECOND);
    expect(await get(client)).toMatchObject({ token: "first" });
    expect(read("runs")).toBe("$(a b) me\n");
    expect(JSON.parse(read("info")).spec).toMatchObject({ interactive: false, cluster: { server: url } });

    await clock.advance(SECOND);
    expect((await failureOf(get(client))).status).toBe(401);
    folder.answer({ clientCertificateData: bob.cert, clientKeyData: bob.key });
    await clock.advance(SECOND);
    expect(await get(client)).toEqual({ url: "/api", user: "bob" });
  });

  test.each([
    [`echo ${SECRET} >&2; exit 3`, "ended with exit code 3"],
    [`echo ${SECRET}`, "did not print JSON"],
    [`echo '{"token":"${SECRET}"}'`, "did not print an ExecCredential"],
    ["cat answer", "must give status.token"],
    ["head -c 2000000 /dev/zero", "printed more than 1 MiB"],
  ])("that runs `%s` fails, and is tried again later", async (script, complaint) => {
    folder.answer({ clientKeyData: SECRET });
    const client = await (await apiServer()).connect(folder.plugin(script));
    const { kind, message } = await failureOf(get(client));
    expect({ kind, message }).toEqual({ kind: "usage", message: expect.stringContaining(`exec.command ${complaint}`) });
    expect(message).not.toContain(SECRET);
    folder.plugin("cat answer");
    folder.answer({ token: "fixed" });
    await clock.advance(SECOND);
    expect(await get(client)).toMatchObject({ token: "fixed" });
  });

  test("that hangs is named, and ended with its children", async () => {
    const client = await (await apiServer()).connect(folder.plugin("sleep 100 & echo $! >pid; wait"));
    const failure = failureOf(get(client));
    const pid = await eventually(() => read("pid").trim() || undefined);
    await clock.advance(MINUTE);
    expect((await failure).message).toContain("exec.command took over");
    await eventually(() => !existsSync(`/proc/${pid}`) || / Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8")));
  });
});

describe("Retry-After", () => {
  async function busyServer(statusCode: number, retryAfter: string, refusals: number) {
    const asked: number[] = [];
    const server = await apiServer((request, response) => {
      if (asked.push(clock.now()) > refusals) return echo(request, response);
      response.writeHead(statusCode, { "retry-after": retryAfter }).end();
    });
    // Every wait but a deadline passes by itself.
    const sleeps: number[] = [];
    const after = clock.after.bind(clock);
    clock.after = (delayMs, callback) => {
      if (delayMs !== 15 * SECOND && Number.isFinite(delayMs)) {
        sleeps.push(delayMs);
        void setImmediate(() => clock.advance(delayMs));
      }
      return after(delayMs, callback);
    };
    return { client: await server.connect(), asked, sleeps };
  }

  test.each([429, 503])("with %d is waited out, and the request is made again", async (statusCode) => {
    const { client, asked } = await busyServer(statusCode, "7", 2);
    expect(await client.request({ method: "POST", path: "/api", body: {} })).toMatchObject({ url: "/api" });
    expect(asked.map((at) => at - (asked[0] ?? 0))).toEqual([0, 7 * SECOND, 14 * SECOND]);
  });

  test("is waited out after the last try too, and for 5 minutes at most", async () => {
    const { client, asked, sleeps } = await busyServer(429, "99999999", 100);
    expect(await failureOf(get(client))).toMatchObject({ status: 429 });
    expect([asked.length, sleeps]).toEqual([11, Array(11).fill(5 * MINUTE)]);
  });

  test.each([
    [429, "soon"],
    [504, "1"],
  ])("with %d and %p leaves the retry to the caller", async (status, retryAfter) => {
    const { client, asked } = await busyServer(status, retryAfter, 1);
    expect([await failureOf(get(client)), asked.length]).toMatchObject([{ status }, 1]);
  });
});

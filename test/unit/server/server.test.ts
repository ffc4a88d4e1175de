import { afterEach, describe, expect, spyOn, test } from "bun:test";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { ServerResponse } from "node:http";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { EngineError } from "../../../core/docker/api/errors";
import { sleep, systemClock } from "../../../core/lib/clock";
import { engineTimeout, Failure, type FailureKind } from "../../../core/lib/errors";
import { Notifier } from "../../../core/lib/notifier";
import { VERSION } from "../../../core/lib/version";
import type { SyncRequest } from "../../../core/model/sync";
import type { NodeView } from "../../../core/model/view";
import { ANSWER_TIMEOUT_MS, connectAgent } from "../../../core/server/client/client";
import { type ServerDeps, serveOnSocket } from "../../../core/server/socket-server";
import { MAX_BODY_BYTES } from "../../../core/server/wire";
import { Metrics } from "../../../core/stats/metrics";
import { eventually } from "../../support/eventually";
import { FakeClock } from "../../support/fake-clock";
import { snapshotOf, viewOf } from "../../support/pod-views";

const target = { namespace: "default", name: "web", container: "main" };
const snapshot = snapshotOf(viewOf("web"));
const never = new AbortController().signal;
const cleanUps: (() => unknown)[] = [];

afterEach(async () => {
  for (const cleanUp of cleanUps.splice(0).reverse()) await cleanUp();
});

function folder() {
  const path = mkdtempSync(join(tmpdir(), "pw-"));
  cleanUps.push(() => rmSync(path, { recursive: true }));
  return path;
}

async function serve(
  view: Partial<NodeView> = {},
  more: Partial<ServerDeps> = {},
  path = join(folder(), "agent.sock"),
) {
  const warnings: string[] = [];
  const server = await serveOnSocket(path, {
    view: {
      snapshot: async () => snapshot,
      pod: async ({ name }) => snapshot.pods.find(({ pod }) => pod.metadata.name === name),
      ...view,
    } as NodeView,
    control: { sync: async () => ({ changes: [], notes: [] }) },
    health: () => undefined,
    runtime: { list: async () => [], usage: async () => undefined },
    metrics: new Metrics(),
    disks: { read: async () => new Map() },
    kubeletConfig: { maxPods: 110 },
    clock: systemClock,
    logger: { debug() {}, info() {}, warn: (message) => warnings.push(message) },
    ...more,
  });
  cleanUps.push(server.close);
  const agent = await connectAgent(path);
  if (!agent) throw new Error("no agent");
  const request = (route: string, init?: RequestInit) => fetch(`http://localhost${route}`, { ...init, unix: path });
  return { path, server, agent, request, warnings };
}

async function* chunks(...parts: (string | Uint8Array | Error)[]) {
  for (const part of parts) {
    if (part instanceof Error) throw part;
    yield Buffer.from(part);
  }
}

async function* quietAfter<T>(first: T, signal: AbortSignal) {
  yield first;
  await sleep(systemClock, 60_000, signal);
}

async function rawReply(path: string, text: string) {
  const socket = connect(path);
  socket.write(text);
  const [data] = await once(socket, "data");
  socket.destroy();
  return String(data);
}

describe("the socket", () => {
  test("is for its owner only, replaces a stale one, and is gone after closing", async () => {
    const dir = folder();
    writeFileSync(join(dir, "agent.sock"), "");
    const { path, server } = await serve({}, {}, join(dir, "agent.sock"));
    expect(statSync(path).mode & 0o777).toBe(0o600);
    expect(readdirSync(dir)).toEqual(["agent.sock"]);
    await server.close();
    expect(existsSync(path)).toBe(false);
    expect(await connectAgent(path)).toBeUndefined();
  });

  test("works in a folder whose path is too long for a socket's address", async () => {
    const dir = join(folder(), "é".repeat(100), "x".repeat(200));
    expect(await connectAgent(join(dir, "agent.sock"))).toBeUndefined();
    mkdirSync(dir, { recursive: true });
    const { agent } = await serve({}, {}, join(dir, "agent.sock"));
    expect(await agent.snapshot()).toEqual(snapshot);
    expect(await agent.pod(target)).toEqual(snapshot.pods[0]);
    expect(await agent.pod({ ...target, name: "a&b" })).toBeUndefined();
  });

  test("says why it cannot listen", async () => {
    await expect(serve({}, {}, join(folder(), "missing", "agent.sock"))).rejects.toThrow(/cannot listen on .*ENOENT/);
  });

  test("closing ends a watch and a followed log with a Failure", async () => {
    const signals: AbortSignal[] = [];
    const { agent, server } = await serve({
      watch: (signal) => quietAfter(snapshot, signal),
      async logs(_target, _options, signal) {
        signals.push(signal);
        return quietAfter(Buffer.from("a"), signal);
      },
    });
    const streams = [agent.watch(never), await agent.logs(target, { follow: true }, never)].map((stream) =>
      stream[Symbol.asyncIterator](),
    );
    for (const stream of streams) await stream.next();
    await server.close();
    for (const stream of streams) {
      const error = await stream.next().catch((error) => error);
      expect(error).toBeInstanceOf(Failure);
      expect(error.message).toContain("lost the connection to the agent");
    }
    await eventually(() => signals[0]?.aborted);
  });
});

describe("the kubelet's routes", () => {
  test("/healthz says what is wrong", async () => {
    let problem: string | undefined;
    const { request } = await serve({}, { health: () => problem });
    expect(await (await request("/healthz")).text()).toBe("ok");
    problem = "the engine is away";
    const response = await request("/healthz");
    expect([response.status, await response.text()]).toEqual([500, "the engine is away\n"]);
  });

  test("/pods is a PodList", async () => {
    const { request } = await serve();
    const items = [snapshot.pods[0]?.pod];
    expect(await (await request("/pods")).json()).toEqual({ kind: "PodList", apiVersion: "v1", metadata: {}, items });
  });

  test.each([
    ["GET", "/", 404, "no such route"],
    ["GET", "/pods/web", 404, "no such route"],
    ["GET", "/containerLogs/default/web", 404, "no such route"],
    ["DELETE", "/pods", 405, "GET is allowed"],
    ["GET", "/podwright/v1/sync", 405, "POST is allowed"],
    ["GET", "/containerLogs/default/%zz/main", 400, "escape"],
    ["GET", "/containerLogs/default/web/main?tailLines=many", 400, "tailLines"],
    ["GET", "/containerLogs/default/web/main?limitBytes=", 400, "limitBytes"],
    ["GET", "/containerLogs/default/web/main?sinceSeconds=1.5", 400, "sinceSeconds"],
    ["GET", "/containerLogs/default/web/main?sinceTime=2030-02-30T00:00:00Z", 400, "sinceTime"],
    ["GET", "/containerLogs/default/web/main?sinceTime=2030-01-01", 400, "sinceTime"],
    ["GET", "/containerLogs/default/web/main?tailLines=-1", 422, "tailLines"],
    ["GET", "/containerLogs/default/web/main?limitBytes=0", 422, "limitBytes"],
    ["GET", "/containerLogs/default/web/main?sinceSeconds=0", 422, "sinceSeconds"],
    ["GET", "/containerLogs/default/web/main?sinceSeconds=1&sinceTime=2030-01-01T00:00:00Z", 422, "not both"],
    ["POST", "/exec/default/web/main?command=ls", 400, "Upgrade"],
    ["GET", "/attach/default/web/uid-web/main", 400, "Upgrade"],
    ["POST", "/portForward/default/web", 400, "Upgrade"],
    ["POST", "/portForward/default/other", 404, "other"],
  ])("%s %s is %d", async (method, route, status, words) => {
    const { request } = await serve();
    const response = await request(route, { method });
    expect(response.status).toBe(status);
    expect(await response.text()).toContain(words);
  });

  test.each([
    ["follow=1&previous=false&timestamps&tailLines=0", { follow: true, timestamps: true, tailLines: 0 }],
    ["tail=all&limitBytes=5&sinceSeconds=7", { limitBytes: 5, sinceSeconds: 7 }],
    ["tail=3&sinceTime=2030-01-01T02:00:00%2B02:00", { tailLines: 3, sinceTime: "2030-01-01T02:00:00+02:00" }],
  ])("decodes %s", async (query, options) => {
    const { request } = await serve({ logs: async (...args) => chunks(JSON.stringify(args.slice(0, 2))) });
    expect(await (await request(`/containerLogs/default/web/main?${query}`)).json()).toEqual([target, options]);
  });

  test.each([
    ["fails", 500, new EngineError(500, "why")],
    ["times out", 500, engineTimeout("why")],
    ["has a log driver that cannot be read", 400, new EngineError(501, "why")],
    ["is removing the container", 400, new EngineError(409, "why")],
  ])("a log from an engine that %s is %d", async (_, status, error) => {
    const { request } = await serve({ logs: () => Promise.reject(error) });
    expect((await request("/containerLogs/default/web/main")).status).toBe(status);
  });

  test.each([
    ["not-found", 404],
    ["failed", 400],
    ["no-engine", 503],
  ] as const)("a log that is %s is %d", async (kind, status) => {
    const { request } = await serve({ logs: () => Promise.reject(new Failure(kind, "why")) });
    expect((await request("/containerLogs/default/web/main")).status).toBe(status);
  });

  test("a log that fails midway does not look complete", async () => {
    const { request } = await serve({ logs: async () => chunks("a", new Failure("no-engine", "gone")) });
    await expect(request("/containerLogs/default/web/main").then((response) => response.text())).rejects.toThrow();
  });

  test("an unexpected error is a 500 and a line in the agent's log", async () => {
    const { request, warnings } = await serve({ snapshot: () => Promise.reject(new TypeError("oops")) });
    expect((await request("/pods")).status).toBe(500);
    expect(warnings).toHaveLength(1);
  });

  test("what is not HTTP ends only its own connection", async () => {
    const { path, request } = await serve();
    expect(await rawReply(path, "nonsense\r\n\r\n")).toStartWith("HTTP/1.1 400");
    expect((await request("/healthz")).status).toBe(200);
  });
});

describe("the client", () => {
  test("carries each call and its answer", async () => {
    const echo = async (...args: unknown[]) => args as never;
    const { agent } = await serve({ events: echo, report: echo, probe: echo }, { control: { sync: echo } });
    const sync: SyncRequest = { files: [{ origin: "é.yaml", declarations: [] }], mode: "prune", dryRun: true };
    const probe = { exec: { command: ["true"] } };
    expect<unknown>(await agent.events("a&b")).toEqual(["a&b"]);
    expect<unknown>(await agent.events()).toEqual([null]);
    expect<unknown>(await agent.report()).toEqual([]);
    expect<unknown>(await agent.probe(target, probe)).toEqual([target, probe]);
    expect<unknown>(await agent.sync(sync)).toEqual([sync]);
  });

  test.each<FailureKind>(["failed", "not-found", "usage", "no-engine"])(
    "keeps a %s Failure, early or late",
    async (kind) => {
      const failure = new Failure(kind, "naïve\nsecond line");
      const { agent } = await serve({ report: () => Promise.reject(failure), logs: async () => chunks("a", failure) });
      const expected = { kind, message: failure.message };
      await expect(agent.report()).rejects.toMatchObject(expected);
      await expect(Array.fromAsync(await agent.logs(target, {}, never))).rejects.toMatchObject(expected);
    },
  );

  test("passes every byte of a log", async () => {
    const bytes = Uint8Array.from({ length: 300_000 }, (_, index) => index % 256);
    const { agent } = await serve({ logs: async () => chunks(bytes, "", bytes) });
    expect(Buffer.concat(await Array.fromAsync(await agent.logs(target, {}, never)))).toEqual(
      Buffer.concat([bytes, bytes]),
    );
  });

  test("a reader that stops holds the source back, and lets go of it when it aborts", async () => {
    let [produced, released] = [0, false];
    async function* endless() {
      try {
        for (; ; produced += 65_536) yield new Uint8Array(65_536);
      } finally {
        released = true;
      }
    }
    const { agent } = await serve({ logs: async () => endless() });
    const stop = new AbortController();
    await agent.logs(target, {}, stop.signal);
    for (let turn = 0; turn < 50; turn++) await agent.snapshot();
    expect(produced).toBeLessThan(8_000_000);
    stop.abort();
    await eventually(() => released);
  });

  test("a log goes on when its response never says that it has drained", async () => {
    const emit = ServerResponse.prototype.emit;
    const deaf = spyOn(ServerResponse.prototype, "emit").mockImplementation(function (
      this: ServerResponse,
      event: string,
      ...args: unknown[]
    ) {
      return event !== "drain" && emit.call(this, event, ...args);
    });
    cleanUps.push(() => deaf.mockRestore());
    const large = new Uint8Array(1_000_000);
    const { agent } = await serve({ logs: async () => chunks(large, large) });
    expect(Buffer.concat(await Array.fromAsync(await agent.logs(target, {}, never))).length).toBe(2_000_000);
  });

  test("a watch yields each change, and ends quietly on both sides when aborted", async () => {
    const changed = new Notifier();
    let [name, watching] = ["é".repeat(200_000), true];
    const { agent } = await serve({
      async *watch(signal) {
        try {
          for await (const _ of changed.ticks(signal)) yield snapshotOf(viewOf(name));
        } finally {
          watching = false;
        }
      },
    });
    const stop = new AbortController();
    const seen: (string | undefined)[] = [];
    for await (const { pods } of agent.watch(stop.signal)) {
      if (seen.push(pods[0]?.pod.metadata.name) === 2) stop.abort();
      name = "next";
      changed.notify();
    }
    expect(seen).toEqual(["é".repeat(200_000), "next"]);
    await eventually(() => !watching);
  });

  test("an agent that hangs up while it stops counts as none", async () => {
    const path = join(folder(), "agent.sock");
    const leaving = createServer((socket) => socket.destroy()).listen(path);
    cleanUps.push(() => leaving.close());
    expect(await connectAgent(path)).toBeUndefined();
  });

  test.each([
    ["0.1.0 or 0.2.0, which name no version", () => Response.json({})],
    ["a later version", () => Response.json({ version: "99.0.0" })],
    [
      "a version with other routes",
      () => new Response("no", { status: 404, headers: { "podwright-failure": "not-found" } }),
    ],
  ])("refuses an agent of %s", async (_, fetch) => {
    const path = join(folder(), "agent.sock");
    const other = Bun.serve({ unix: path, fetch });
    cleanUps.push(() => other.stop(true));
    await expect(connectAgent(path)).rejects.toThrow(/is another version of podwright.*Restart the agent/);
  });

  test("says so when the agent does not answer", async () => {
    const path = join(folder(), "agent.sock");
    const deaf = createServer((socket) => socket.resume()).listen(path);
    cleanUps.push(() => deaf.close());
    const clock = new FakeClock();
    const outcome = connectAgent(path, clock).catch((error) => error);
    await once(deaf, "connection");
    await clock.advance(ANSWER_TIMEOUT_MS);
    expect(await outcome).toMatchObject({
      kind: "failed",
      message: expect.stringContaining("did not answer within 10s"),
    });
  });

  test.each([
    ["sync", '{"mode":"apply","dryRun":false,"files":[]}'],
    ["sync?version=0.2.0", '{"mode":"apply","dryRun":false,"files":[]}'],
    [`sync?version=${VERSION}`, "{"],
    [`sync?version=${VERSION}`, "null"],
    [`sync?version=${VERSION}`, '{"mode":"wipe","dryRun":false,"files":[]}'],
    [`sync?version=${VERSION}`, '{"mode":"apply","dryRun":false,"files":[{"origin":"a","declarations":[{}]}]}'],
    ["probe", '{"target":{}}'],
    ["logs", "[]"],
  ])("%s refuses the body %s", async (route, body) => {
    const { request } = await serve();
    expect((await request(`/podwright/v1/${route}`, { method: "POST", body })).status).toBe(400);
  });

  test("a body past the limit is refused, declared or not", async () => {
    const { path } = await serve();
    const head = (route: string) => `POST /podwright/v1/${route} HTTP/1.1\r\nHost: a\r\n`;
    expect(await rawReply(path, `${head("sync")}Content-Length: ${MAX_BODY_BYTES + 1}\r\n\r\n`)).toStartWith(
      "HTTP/1.1 413",
    );
    const size = 1024 * 1024 + 1;
    const chunked = `${head("probe")}Transfer-Encoding: chunked\r\n\r\n${size.toString(16)}\r\n${" ".repeat(size)}\r\n`;
    expect(await rawReply(path, chunked)).toStartWith("HTTP/1.1 413");
  });
});

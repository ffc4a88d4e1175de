import { afterEach, describe, expect, spyOn, test } from "bun:test";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import util from "node:util";
import { EngineClient } from "../../../core/docker/api/client";
import { findEndpoint, unreachable } from "../../../core/docker/api/endpoint";
import { MOST_FETCHES, openTransport } from "../../../core/docker/api/transport";
import { containerName, labelsOf } from "../../../core/docker/containers/labels";
import { createDockerRuntime } from "../../../core/docker/runtime";
import { CONCURRENT_CHANGES } from "../../../core/engine/change-slots";
import { MINUTE, SECOND } from "../../../core/lib/clock";
import { SANDBOX_NAME } from "../../../core/model/container-config";
import { writeContext } from "../../support/docker-context";
import { eventually } from "../../support/eventually";
import { FakeClock } from "../../support/fake-clock";
import { containerConfig, identityOf, sandboxConfig } from "../../support/runtime-configs";

const cleanUps: (() => void)[] = [];
afterEach(() => {
  for (const cleanUp of cleanUps.splice(0).reverse()) cleanUp();
});

function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), "engine-"));
  cleanUps.push(() => rmSync(folder, { recursive: true }));
  return folder;
}

/** An engine that knows its version and leaves the rest to `handle`. */
async function mockEngine(handle: (request: IncomingMessage, response: ServerResponse) => unknown) {
  const path = join(scratchFolder(), "docker.sock");
  const clock = new FakeClock();
  const runtime = createDockerRuntime({ host: `unix://${path}`, owner: "me", clock });
  const version: Record<string, string> = { Version: "20.10.0", ApiVersion: "1.41" };
  const engine = { host: `unix://${path}`, runtime, clock, version, frozen: false, greetings: 0, urls: [] as string[] };
  const server = createServer((request, response) => {
    const url = request.url ?? "";
    if (url.startsWith("/version"))
      return ++engine.greetings && !engine.frozen && response.end(JSON.stringify(version));
    if (url.startsWith("/_ping")) return !engine.frozen && response.end("OK");
    if (url.includes("/info")) return response.end(JSON.stringify({ Architecture: "x86_64" }));
    engine.urls.push(url);
    return handle(request, response);
  });
  await new Promise<void>((resolve) => server.listen(path, resolve));
  cleanUps.push(() => server.close().closeAllConnections());
  return engine;
}

const failureOf = (promise: Promise<unknown>) => promise.catch(({ kind, message }) => `${kind}: ${message}`);
const app = (container: string, env: [string, string][] = []) =>
  containerConfig(identityOf({ podName: "web", container }), { runtime: "docker", id: "s" }, { image: "app", env });

test("images are listed again if one is removed during the listing", async () => {
  const replies = [
    [404, { message: "content digest sha256:44: not found" }],
    [200, [{ Id: "sha256:1", Size: 1 }]],
  ];
  const { runtime } = await mockEngine((_request, response) => {
    const [status, body] = replies.shift();
    response.writeHead(status).end(JSON.stringify(body));
  });
  expect(await runtime.listImages()).toEqual([{ id: "sha256:1", names: [], sizeBytes: 1 }]);
});

describe("finding the engine", () => {
  test.each([
    ["unix:///a b/docker.sock", "unix:///a b/docker.sock"],
    ["tcp://127.0.0.1", "tcp://127.0.0.1:2375"],
    ["localhost:80", "tcp://localhost:80"],
    ["tcp://[::1]:99/", "tcp://[::1]:99"],
  ])("%s", (host, url) => expect(findEndpoint(host, {}).url).toBe(url));

  test.each(["/var/run/docker.sock", "tcp://", "tcp://a:b", "npipe:////./pipe/x"])("refuses %s", (host) => {
    expect(() => findEndpoint(host, {})).toThrow("set --docker-host or DOCKER_HOST to unix://");
  });

  test("says what to do instead of ssh, and about a denied socket", () => {
    expect(() => findEndpoint("ssh://me@localhost", {})).toThrow(/podwright --host ssh:.*\n.*--node-name/);
    expect(unreachable(findEndpoint("unix:///x", {}), { code: "EACCES" }).message).toContain("usermod -aG docker");
    expect(unreachable(findEndpoint("unix:///x", {}), { code: "EACCES" }).code).toBe("engine-denied");
  });

  test("reads the TLS files, or says where they belong", () => {
    const env = { DOCKER_TLS_VERIFY: "1", DOCKER_CERT_PATH: join(scratchFolder(), "certs") };
    expect(() => findEndpoint("tcp://localhost", env)).toThrow("set DOCKER_CERT_PATH");
    mkdirSync(env.DOCKER_CERT_PATH);
    for (const name of ["ca", "cert", "key"]) writeFileSync(join(env.DOCKER_CERT_PATH, `${name}.pem`), name);
    expect(findEndpoint("tcp://localhost", env)).toMatchObject({ port: 2376, tls: { key: Buffer.from("key") } });
  });

  test("DOCKER_TLS alone encrypts, and needs no files", () => {
    const env = { DOCKER_TLS: "1", DOCKER_CONFIG: scratchFolder() };
    expect(findEndpoint("tcp://localhost", env)).toMatchObject({ port: 2376, tls: { verify: false } });
  });

  test("a context gives the address and the TLS files, and a host beats it", () => {
    const env = { DOCKER_CONFIG: scratchFolder(), DOCKER_TLS: "1" };
    writeContext(env.DOCKER_CONFIG, "plain", "tcp://localhost");
    writeContext(env.DOCKER_CONFIG, "secure", "tcp://localhost", { ca: "ca", cert: "cert", key: "key" });
    expect(findEndpoint(undefined, env, "plain")).toMatchObject({ port: 2375, tls: undefined });
    expect(findEndpoint(undefined, env, "secure")).toMatchObject({ tls: { verify: true, key: Buffer.from("key") } });
    expect(findEndpoint("unix:///x", env, "secure").url).toBe("unix:///x");
    expect(() => findEndpoint(undefined, env, "absent")).toThrow(/"absent" is not in .*docker context ls/);
  });

  test("a socket that is not there is no engine", async () => {
    const runtime = createDockerRuntime({ host: `unix://${scratchFolder()}/x`, owner: "me", clock: new FakeClock() });
    expect(await failureOf(runtime.list())).toMatch(/^no-engine: .*nothing listens there/);
  });
});

describe("the API version", () => {
  test.each([
    ["1.41", "1.12", "1.41"],
    ["1.52", "1.44", "1.52"],
    ["1.100", "1.44", "1.53"],
    ["1.100", "1.60", "1.60"],
  ])("an engine of %s down to %s is spoken to in %s", async (ApiVersion, MinAPIVersion, spoken) => {
    const engine = await mockEngine((_, response) => response.end("[]"));
    Object.assign(engine.version, { ApiVersion, MinAPIVersion });
    await Promise.all([engine.runtime.list(), engine.runtime.list()]);
    expect(engine.urls[0]).toStartWith(`/v${spoken}/containers/json?`);
    expect(engine.greetings).toBe(1);
  });

  test("1.9 is too old, until the engine is upgraded", async () => {
    const engine = await mockEngine((_, response) => response.end("[]"));
    engine.version.ApiVersion = "1.9";
    expect(await failureOf(engine.runtime.version())).toMatch(/^no-engine: .*API version 1\.9.*needs 1\.41/);
    await expect(engine.runtime.version()).rejects.toMatchObject({ code: "engine-too-old" });
    engine.version.ApiVersion = "1.44";
    expect(await engine.runtime.list()).toEqual([]);
  });
});

describe("a failing engine", () => {
  test("a reply that is cut off is an error, never an empty list", async () => {
    const { runtime } = await mockEngine((_, response) => response.write("[", () => response.destroy()));
    expect(await failureOf(runtime.list())).toStartWith("no-engine: ");
  });

  test("one stuck call has failed, but an engine that answers nothing is away", async () => {
    const engine = await mockEngine((_, response) => response.write("["));
    const stuck = failureOf(engine.runtime.list());
    await eventually(() => engine.urls.length === 1);
    await engine.clock.advance(30 * SECOND);
    expect(await stuck).toBe("failed: listing containers took longer than 30s");

    engine.frozen = true;
    const frozen = failureOf(engine.runtime.list());
    await eventually(() => engine.urls.length === 2);
    await engine.clock.advance(MINUTE);
    expect(await frozen).toStartWith("no-engine: ");
  });

  test("creations take turns", async () => {
    const held: ServerResponse[] = [];
    const { runtime, clock } = await mockEngine((_, response) => held.push(response));
    const all = Promise.all(Array.from({ length: 40 }, (_, index) => runtime.createContainer(app(`c${index}`))));
    for (let answered = 0; answered < 40; ) {
      await eventually(() => held.length >= Math.min(8, 40 - answered));
      expect(held.length).toBeLessThanOrEqual(16);
      await clock.advance(9 * SECOND);
      for (const response of held.splice(0)) response.end(JSON.stringify({ Id: String(answered++) }));
    }
    expect(await all).toHaveLength(40);
  });

  test("a crowd of new pods holds up no restart", async () => {
    const held: ServerResponse[] = [];
    const { runtime, urls } = await mockEngine(({ url = "" }, response) =>
      url.includes("/create") ? held.push(response) : response.end("{}"),
    );
    const creations = () => urls.filter((url) => url.includes("/create"));
    const crowd = Array.from({ length: 40 }, (_, index) =>
      identityOf({ podName: `new${index}`, container: SANDBOX_NAME }),
    );
    for (const identity of crowd) runtime.createSandbox(sandboxConfig(identity)).catch(() => {});
    await eventually(() => held.length === CONCURRENT_CHANGES);
    runtime.createContainer(app("restarted")).catch(() => {});
    held[0]?.end('{"Id":"first"}');
    await eventually(() => held.length > CONCURRENT_CHANGES);
    expect(creations().at(-1)).toContain("restarted");
  });

  test("calls that hang give up their turns, and still count when they end", async () => {
    const held: ServerResponse[] = [];
    const { runtime, clock } = await mockEngine(({ url }, response) =>
      url?.includes("wedged") ? held.push(response) : response.end('{"Id":"fine"}'),
    );
    const wedged = Promise.all(
      Array.from({ length: 16 }, (_, index) => runtime.createContainer(app(`wedged${index}`))),
    );
    const fine = runtime.createContainer(app("fine"));
    for (const atLeast of [8, 16]) {
      await eventually(() => held.length >= atLeast);
      await clock.advance(10 * SECOND);
    }
    expect((await fine).id).toBe("fine");
    for (const response of held) response.end('{"Id":"late"}');
    expect(await wedged).toHaveLength(16);
  });

  test("a ping fails on a frozen engine, and not while it answers anything else", async () => {
    const engine = await mockEngine((_, response) => response.end("[]"));
    await engine.runtime.list();
    engine.frozen = true;
    const ping = failureOf(engine.runtime.ping());
    for (let seconds = 0; seconds < 10; seconds += 2) {
      await engine.clock.advance(2 * SECOND);
      await engine.runtime.list();
    }
    expect(Bun.peek.status(ping)).toBe("pending");
    await engine.clock.advance(3.5 * SECOND);
    expect(await ping).toMatch(/^no-engine: .*has stopped answering/);
  });

  test("a pull reports while it unpacks, with no fall in its bytes", async () => {
    const lines = [
      { id: "a", status: "Downloading", progressDetail: { current: 4, total: 10 } },
      { id: "a", status: "Download complete" },
      { id: "a", status: "Extracting", progressDetail: { current: 1, total: 10 } },
      { id: "a", status: "Extracting", progressDetail: { current: 2, units: "s" } },
    ];
    const { runtime } = await mockEngine((_, response) =>
      response.end(lines.map((line) => `${JSON.stringify(line)}\n`).join("")),
    );
    const done: number[] = [];
    await runtime.pull("app", {
      signal: new AbortController().signal,
      onProgress: ({ doneBytes }) => done.push(doneBytes),
    });
    expect(done).toEqual([4, 10, 10, 10]);
  });
});

test("a sandbox that podman keeps for its dead containers is stopped, and unlisted until they have gone", async () => {
  const [sandbox, tenant] = [SANDBOX_NAME, "app"].map((container, index) => {
    const identity = identityOf({ podName: "web", container });
    const Name = `/${containerName("me", identity)}`;
    return { Id: String(index).repeat(64), Name, Names: [Name], Labels: labelsOf("me", identity), State: "exited" };
  });
  const present = [sandbox, tenant];
  const { runtime, urls } = await mockEngine(({ method, url }, response) => {
    if (method === "DELETE") return response.writeHead(500).end('{"message":"container 0 has dependent containers"}');
    const inspection = { ...sandbox, Config: sandbox, State: { Status: "running" } };
    response.end(JSON.stringify(url?.includes("/containers/json") ? present : inspection));
  });
  const listed = async () => (await runtime.list()).map(({ identity }) => identity.container);
  await runtime.remove({ runtime: "docker", id: sandbox.Id });
  expect(urls.at(-1)).toEndWith("/kill?signal=SIGKILL");
  expect(await listed()).toEqual(["app"]);
  present.pop();
  expect(await listed()).toEqual([SANDBOX_NAME]);
});

describe("what is sent", () => {
  test("environment values go in the body alone, and into no error", async () => {
    let body = "";
    const { runtime, urls } = await mockEngine(async (request, response) => {
      body = await text(request);
      response.end('{"Id":"1"}');
    });
    await runtime.createContainer(app("app", [["TOKEN", "hunter2"]]));
    expect(JSON.parse(body).Env).toEqual(["TOKEN=hunter2"]);
    expect(urls.join()).toMatch(/^\/v1.41\/containers\/create\?name=podwright_default_web_app_0_[0-9a-f]{12}$/);
    expect(await failureOf(runtime.createContainer(app("app", [["TOKEN", "hunter2\0"]])))).toBe(
      "failed: the environment variable TOKEN holds a NUL byte: mount it as a file",
    );
  });

  test("no reference or ID changes the route", async () => {
    const { runtime, urls } = await mockEngine((_, response) => response.end("{}"));
    for (const odd of ["../containers/x", "a/../../info", "a?b", "a#b", "a%2f..", "a//b", "", "A", "a b", "a\n"]) {
      expect(await runtime.image(odd)).toBeUndefined();
      expect(await runtime.inspect({ runtime: "docker", id: odd })).toBeUndefined();
      const pull = runtime.pull(odd, { signal: new AbortController().signal, onProgress() {} });
      expect(await failureOf(pull)).toContain("invalid reference format");
    }
    expect(urls).toEqual([]);
  });
});

test("the debug log has each call with its time, and nothing that was sent or answered", async () => {
  const engine = await mockEngine(async ({ url }, response) => {
    if (url.includes("/containers/create")) return engine.clock.advance(250).then(() => response.end(`{"Id":"${id}"}`));
    response.writeHead(500).end('{"message":"cannot take hunter2"}');
  });
  const id = "a".repeat(64);
  const lines = [];
  const logger = { debug: (message, fields) => lines.push({ message, ...fields }) };
  const runtime = createDockerRuntime({ host: engine.host, owner: "me", clock: engine.clock, logger });
  const { signal } = new AbortController();
  const container = await runtime.createContainer(app("app", [["TOKEN", "hunter2"]]));
  await failureOf(runtime.runCommand(container, ["login", "hunter2"], signal));
  await failureOf(runtime.pull("app", { credentials: { server: "r", password: "hunter2" }, signal, onProgress() {} }));
  expect(lines).toMatchObject([
    { message: "Engine call: asking for its version", result: "ok", ms: 0 },
    { message: "Engine call: asking about the engine", path: "/info", result: "ok" },
    { message: expect.stringContaining("creating the container podwright_default_web_app_0"), result: "ok", ms: 250 },
    { message: "Engine call: starting a command", path: `/containers/${id}/exec`, result: "failed" },
    { message: expect.stringMatching(/pull .*app/), result: "failed" },
  ]);
  expect(JSON.stringify(lines)).not.toContain("hunter2");
});

describe("a call through dockerode", () => {
  const update = ({ host, clock }: Awaited<ReturnType<typeof mockEngine>>) =>
    new EngineClient({ host }, clock).withDockerode({ what: "updating" }, (docker, abortSignal) =>
      docker.getContainer("c").update({ Memory: 1, abortSignal }),
    );

  test("speaks the agreed version", async () => {
    const engine = await mockEngine((_, response) => response.end("{}"));
    expect(await update(engine)).toEqual({});
    expect(engine.urls).toEqual(["/v1.41/containers/c/update"]);
  });

  test.each([
    [404, '{"message":"No such container: c"}', "not-found: No such container: c"],
    [502, "Bad Gateway", "failed: HTTP 502: Bad Gateway"],
  ])("a %d fails as any other call does", async (status, body, failure) => {
    const engine = await mockEngine((_, response) => response.writeHead(status).end(body));
    expect(await failureOf(update(engine))).toBe(failure);
  });

  test("a method that streams fails in the engine's words too", async () => {
    const { host, clock } = await mockEngine((_, response) => response.writeHead(409).end('{"message":"a - b"}'));
    const start = new EngineClient({ host }, clock).withDockerode({ what: "starting" }, (docker, abortSignal) =>
      docker.getExec("e").start({ hijack: true, abortSignal }),
    );
    expect(await failureOf(start)).toBe("failed: a - b");
  });

  test("a closed connection is no engine, and so is a reply that is cut off", async () => {
    const closing = await mockEngine((_, response) => response.destroy());
    expect(await failureOf(update(closing))).toStartWith("no-engine: ");

    const cutting = await mockEngine((_, response) => response.write("{", () => response.destroy()));
    expect(await failureOf(update(cutting))).toMatch(/^no-engine: .*its reply was cut off/);
  });

  test("a reply that stalls ends at the deadline", async () => {
    const engine = await mockEngine((_, response) => response.write("{"));
    const failure = failureOf(update(engine));
    await eventually(() => engine.urls.length === 1);
    await engine.clock.advance(2 * MINUTE);
    expect(await failure).toBe("failed: updating took longer than 120s");
  });

  test("a pull that is cut off has not succeeded, and a long refusal stays whole so that a login in it is masked", async () => {
    const request = { signal: new AbortController().signal, onProgress() {} };
    const cutting = await mockEngine((_, response) => response.write("{}\n", () => response.destroy()));
    expect(await failureOf(cutting.runtime.pull("app", request))).toStartWith("no-engine: ");
    const message = "x".repeat(3000);
    const refusing = await mockEngine((_, response) => response.writeHead(500).end(JSON.stringify({ message })));
    await expect(refusing.runtime.pull("app", request)).rejects.toMatchObject({ message, code: "engine-fault" });
  });

  test("an attach sends no body, and fails if its upgrade is not passed", async () => {
    let headers = {};
    const { host, clock } = await mockEngine((request, response) => {
      headers = request.headers;
      response.end();
    });
    const attach = new EngineClient({ host }, clock).withDockerode({ what: "attaching" }, (docker) =>
      docker.getContainer("c").attach({ stream: true, stdin: true, hijack: true }),
    );
    expect(await failureOf(attach)).toEndWith("does not pass upgrades");
    expect(headers).toMatchObject({ "content-length": "0", upgrade: "tcp" });
  });
});

test("over TCP, a query stays out of the body and a body out of the URL", async () => {
  const seen: string[] = [];
  using server = Bun.serve({
    hostname: "127.0.0.1",
    port: 0,
    async fetch(request) {
      seen.push(`${new URL(request.url).search} ${request.headers.get("content-type")} ${await request.text()}`);
      return new Response("{}");
    },
  });
  const transport = openTransport(findEndpoint(`tcp://127.0.0.1:${server.port}`, {}));
  for (const body of [undefined, { Env: ["A=b"] }, Buffer.from("archive")]) {
    const request = { method: "POST", path: "/x", query: { name: "n" }, body } as const;
    await (await transport(request, new AbortController().signal)).text();
  }
  expect(seen).toEqual([
    "?name=n application/json ",
    '?name=n application/json {"Env":["A=b"]}',
    "?name=n application/tar archive",
  ]);
});

test("hundreds of open streams hold up no call, and make none dearer", async () => {
  const { host } = await mockEngine((_, response) => response.flushHeaders());
  const transport = openTransport(findEndpoint(host, {}));
  const open = async (path: string) => {
    const reply = await transport({ method: "GET", path }, new AbortController().signal);
    cleanUps.push(reply.close);
    return reply;
  };
  using inspect = spyOn(util, "inspect");
  for (let count = 0; count < 300; count++) await open("/log");
  expect(await (await open("/_ping")).text()).toBe("OK");
  // dockerode formats each request that it gets, for a debug log.
  const lengths = inspect.mock.results.map(({ value }) => String(value).length);
  expect(lengths.length).toBeGreaterThan(300 - MOST_FETCHES);
  expect(Math.max(...lengths) - Math.min(...lengths)).toBeLessThan(10);
});

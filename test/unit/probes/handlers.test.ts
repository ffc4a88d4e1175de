import { describe, expect, test } from "bun:test";
import { createServer, type IncomingMessage, type RequestListener } from "node:http";
import { createServer as createHttp2Server, createSecureServer } from "node:http2";
import { createServer as createHttpsServer } from "node:https";
import { connect, createServer as createTcpServer, type Socket } from "node:net";
import { Duplex } from "node:stream";
import { formatContainerID } from "../../../core/model/container-id";
import type { Container, LifecycleHandler, Probe } from "../../../core/model/pod";
import type { PodView } from "../../../core/model/view";
import { runHook } from "../../../core/probes/hooks";
import { runProbe } from "../../../core/probes/run-probe";
import { probeOnce } from "../../../core/view/probe";
import { eventually } from "../../support/eventually";
import { FakeClock, settle } from "../../support/fake-clock";
import { FakeRuntime } from "../../support/fake-runtime";
import { healthServer, listen, untrustedCertificate } from "../../support/probe-servers";

const POD_IP = "127.0.0.1";
const certificate = untrustedCertificate();

function openSocket(host: string, port: number) {
  return new Promise<Socket>((resolve, reject) => {
    const socket = connect({ host, port, allowHalfOpen: true }, () => resolve(socket)).on("error", reject);
  });
}

/** What a relay gives: a stream with none of a socket's methods. */
async function openStream(host: string, port: number) {
  const socket = await openSocket(host, port);
  const stream = new Duplex({
    read: () => void socket.resume(),
    write: (chunk, _encoding, done) => void socket.write(chunk, done),
    final: (done) => void socket.end(done),
    destroy(error, done) {
      socket.destroy();
      done(error);
    },
  });
  socket.on("data", (chunk) => stream.push(chunk) || socket.pause());
  socket.on("end", () => stream.push(null)).on("error", (error) => stream.destroy(error));
  return stream;
}

function bench(open: (host: string, port: number) => Promise<Duplex> = openSocket, more: Partial<Container> = {}) {
  const clock = new FakeClock();
  const runtime = new FakeRuntime(clock);
  const { sandbox, containers } = runtime.seedPod({ podName: "web" });
  const [id] = containers;
  if (!id) throw new Error("no container");
  const dialled: Duplex[] = [];
  runtime.onDial(async ({ host, port }) => {
    const connection = await open(host, port);
    dialled.push(connection);
    return connection;
  });
  const target = { container: { name: "app", ...more }, id, sandbox, podIP: POD_IP };
  const tools = { runtime, clock, mask: (text) => text };
  return {
    ...tools,
    target,
    dialled,
    probe: (probe: Probe) => runProbe(tools, probe, target),
    hook: (handler: LifecycleHandler, signal = new AbortController().signal) => runHook(tools, handler, target, signal),
  };
}

async function web(respond: RequestListener = (_request, response) => response.end("ok")) {
  const requests: IncomingMessage[] = [];
  return { ...(await listen(createServer(respond).on("request", (request) => requests.push(request)))), requests };
}

/** Answers any request with these bytes. */
function canned(reply: string) {
  return listen(createTcpServer((socket) => socket.once("data", () => socket.end(reply))));
}

async function closedPort() {
  using server = await listen(createTcpServer());
  return server.port;
}

describe.each([
  ["a socket", openSocket],
  ["a plain stream", openStream],
])("over %s", (_name, open) => {
  test("httpGet sends what the kubelet sends, and closes", async () => {
    using server = await web();
    const { probe, dialled } = bench(open, { ports: [{ name: "http", containerPort: server.port }] });
    expect(await probe({ httpGet: { port: "http" } })).toMatchObject({ result: "success", output: "ok" });
    expect({ ...server.requests[0]?.headers }).toEqual({
      host: `${POD_IP}:${server.port}`,
      "user-agent": "kube-probe/1.34",
      accept: "*/*",
      connection: "close",
    });
    expect(dialled.map(({ destroyed }) => destroyed)).toEqual([true]);
  });

  test("HTTPS takes any certificate, by HTTP/1.1 or HTTP/2", async () => {
    using one = await listen(createHttpsServer(certificate, (request, response) => response.end(request.httpVersion)));
    using two = await listen(
      createSecureServer(certificate, ({ httpVersion, authority }, response) =>
        response.end(`${httpVersion} ${authority}`),
      ),
    );
    const { probe } = bench(open);
    const get = (port: number) =>
      probe({ httpGet: { scheme: "HTTPS", port, httpHeaders: [{ name: "Host", value: "a.test" }] } });
    expect(await get(one.port)).toMatchObject({ result: "success", output: "1.1" });
    expect(await get(two.port)).toMatchObject({ result: "success", output: "2.0 a.test" });
    await eventually(() => one.open() + two.open() === 0);
  });

  test("the wrong protocol is a failure", async () => {
    using plain = await canned("HTTP/1.1 400 Bad Request\r\n\r\n");
    using other = await canned("-ERR unknown command\r\n");
    using mute = await canned("");
    const { probe } = bench(open);
    const cases: [Probe, string][] = [
      [{ httpGet: { scheme: "HTTPS", port: plain.port } }, "server gave HTTP response to HTTPS client"],
      [{ httpGet: { scheme: "HTTPS", port: mute.port } }, "https://"],
      [{ httpGet: { port: other.port } }, "malformed HTTP response"],
      [{ httpGet: { port: mute.port } }, "EOF"],
      [{ grpc: { port: plain.port } }, "health rpc probe failed"],
      [{ grpc: { port: mute.port } }, "health rpc probe failed"],
    ];
    for (const [each, said] of cases) {
      expect(await probe(each)).toMatchObject({ result: "failure", output: expect.stringContaining(said) });
    }
  });

  test("an endless body is cut at 10 KiB", async () => {
    using server = await web((_request, response) => response.write("x".repeat(100_000)));
    const { result, output } = await bench(open).probe({ httpGet: { port: server.port } });
    expect([result, output.length]).toEqual(["success", 10 * 1024]);
    await eventually(() => server.open() === 0);
  });

  test("grpc asks about the service", async () => {
    const long = "s".repeat(300);
    using server = await listen(healthServer({ "": 1, db: 2, vague: 0, old: "unimplemented", [long]: 1 }));
    const { probe } = bench(open);
    const ask = async (service?: string) => {
      const { result, output } = await probe({ grpc: { port: server.port, service } });
      return `${result}: ${output}`;
    };
    expect(await ask()).toBe("success: service healthy");
    expect(await ask(long)).toBe("success: service healthy");
    expect(await ask("db")).toBe('failure: service unhealthy (responded with "NOT_SERVING")');
    expect(await ask("vague")).toBe('failure: service unhealthy (responded with "UNKNOWN")');
    expect(await ask("old")).toStartWith("failure: error: this server does not implement the grpc health protocol");
    expect(await ask("other")).toEndWith("rpc error: code = NotFound desc = unknown service");
    await eventually(() => server.open() === 0);
  });

  test("a timeout is a failure and leaves no connection", async () => {
    let heard = 0;
    using silent = await listen(createTcpServer((socket) => socket.once("data", () => heard++).resume()));
    using stalled = await web((_request, response) => response.write("half", () => heard++));
    const { probe, clock, dialled } = bench(open);
    const { port } = silent;
    const runs = [
      probe({ httpGet: { port } }),
      probe({ httpGet: { port, scheme: "HTTPS" } }),
      probe({ grpc: { port } }),
      probe({ httpGet: { port: stalled.port } }),
    ];
    await eventually(() => heard === runs.length);
    await clock.advance(1000);
    for (const run of runs)
      expect(await run).toMatchObject({ result: "failure", output: expect.stringContaining("1s") });
    expect(dialled.every(({ destroyed }) => destroyed)).toBe(true);
    await eventually(() => silent.open() + stalled.open() === 0);
    expect(clock.pendingTimers).toBe(0);
  });

  test("tcpSocket connects and hangs up", async () => {
    using server = await listen(createTcpServer((socket) => socket.resume()));
    expect(await bench(open).probe({ tcpSocket: { port: server.port } })).toMatchObject({ result: "success" });
    await eventually(() => server.open() === 0);
  });
});

describe("httpGet", () => {
  test("200 to 399 pass", async () => {
    using server = await web(({ url = "" }, response) => response.writeHead(Number(url.slice(1))).end("why"));
    const { probe } = bench();
    const get = (status: number) => probe({ httpGet: { port: server.port, path: `/${status}` } });
    for (const status of [200, 204, 304, 399]) expect((await get(status)).result).toBe("success");
    for (const status of [400, 404, 503]) {
      expect(await get(status)).toMatchObject({
        result: "failure",
        output: `HTTP probe failed with statuscode: ${status}`,
      });
    }
  });

  test("headers replace, repeat and remove", async () => {
    using server = await web();
    const pairs = [
      ["host", "shop.test"],
      ["Accept", ""],
      ["user-agent", "me"],
      ["X-A", "1"],
      ["x-a", "2"],
      ["X-B", "日本"],
    ];
    const httpHeaders = pairs.map(([name = "", value = ""]) => ({ name, value }));
    await bench().probe({ httpGet: { port: server.port, httpHeaders } });
    expect({ ...server.requests[0]?.headers }).toEqual({
      host: "shop.test",
      connection: "close",
      "user-agent": "me",
      "x-a": "1, 2",
      "x-b": Buffer.from("日本").toString("latin1"),
    });
  });

  test("a line break in a header is an error that does not quote it", async () => {
    using server = await web();
    const httpHeaders = [{ name: "Authorization", value: "hunter2\r\nX-Other: 1" }];
    const { result, output } = await bench().probe({ httpGet: { port: server.port, httpHeaders } });
    expect([result, output.includes("hunter2"), server.requests.length]).toEqual(["error", false, 0]);
  });

  test.each([
    ["healthz", "/healthz"],
    ["/a?b=c%20d&e=/f#g", "/a?b=c%20d&e=/f"],
    ["?full", "/?full"],
    ["/a/../b c/é\r\n", "/a/../b%20c/%C3%A9%0D%0A"],
    ["http://elsewhere.invalid/x", "/x"],
  ])("the path %j is sent as %s", async (path, sent) => {
    using server = await web();
    await bench().probe({ httpGet: { port: server.port, path } });
    expect(server.requests.map(({ url }) => url)).toEqual([sent]);
  });

  test("a redirect is followed within the host, to any port", async () => {
    using last = await web((_request, response) => response.writeHead(503).end());
    using first = await web(({ url }, response) =>
      response.writeHead(302, { location: url === "/" ? "next" : `http://${POD_IP}:${last.port}/end` }).end(),
    );
    const run = await bench().probe({
      httpGet: { port: first.port, httpHeaders: [{ name: "Host", value: "a.test" }] },
    });
    expect(run.output).toBe("HTTP probe failed with statuscode: 503");
    expect([...first.requests, ...last.requests].map(({ headers, url }) => `${headers.host}${url}`)).toEqual([
      "a.test/",
      "a.test/next",
      `${POD_IP}:${last.port}/end`,
    ]);
  });

  test("a redirect to another host passes with a warning, and a loop fails", async () => {
    using server = await web(({ url }, response) =>
      response.writeHead(301, { location: url === "/away" ? "http://elsewhere.invalid/" : "/" }).end("moved"),
    );
    const { probe, dialled } = bench();
    expect(await probe({ httpGet: { port: server.port, path: "/away" } })).toMatchObject({
      result: "success",
      suspect: true,
    });
    expect(dialled).toHaveLength(1);
    expect((await probe({ httpGet: { port: server.port } })).output).toEndWith("stopped after 10 redirects");
    expect(dialled).toHaveLength(11);
  });

  test.each([
    ["HTTP/1.0 200 OK\n\nfrom a script\n", "success"],
    ["HTTP/1.1 200\r\n\r\n", "success"],
    ["HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n", "success"],
    ["HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok and more\n", "success"],
    ["HTTP/1.1 302 Found\r\n\r\n", "success"],
    ["HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n", "failure"],
    ["HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\nshort", "error"],
  ])("the reply %j is a %s", async (reply, result) => {
    using server = await canned(reply);
    expect(await bench().probe({ httpGet: { port: server.port } })).toMatchObject({ result });
  });

  test("host takes the place of the pod's address", async () => {
    using server = await web();
    const { probe, target } = bench();
    target.podIP = "127.0.0.2";
    expect((await probe({ httpGet: { port: server.port } })).result).toBe("failure");
    expect((await probe({ httpGet: { port: server.port, host: "localhost" } })).result).toBe("success");
    expect((await probe({ tcpSocket: { port: server.port, host: "127.0.0.1" } })).result).toBe("success");
  });
});

test("a refusal is a failure, and what keeps us from asking is an error", async () => {
  const port = await closedPort();
  const { probe, runtime } = bench();
  const refused = `dial tcp ${POD_IP}:${port}: connect: connection refused`;
  expect(await probe({ tcpSocket: { port } })).toMatchObject({ result: "failure", output: refused });
  expect(await probe({ grpc: { port } })).toMatchObject({ result: "failure", output: refused });
  expect((await probe({ httpGet: { port } })).output).toBe(`Get "http://${POD_IP}:${port}/": ${refused}`);
  expect((await probe({ tcpSocket: { port: "http" } })).result).toBe("error");
  runtime.failNext("dial", Object.assign(new Error("too many open files"), { code: "EMFILE" }));
  expect((await probe({ tcpSocket: { port } })).result).toBe("error");
});

test("an HTTP/2 server that is not gRPC fails", async () => {
  using server = await listen(createHttp2Server((_request, response) => response.writeHead(404).end("no")));
  expect((await bench().probe({ grpc: { port: server.port } })).output).toEndWith("not gRPC (HTTP status 404)");
});

test("exec expands literal variables, and tells a failed command from one that did not start", async () => {
  const env = [
    { name: "PORT", value: "80" },
    { name: "KEY", valueFrom: { secretKeyRef: { name: "s", key: "k" } } },
  ];
  const { probe, runtime } = bench(openSocket, { env });
  runtime.onCommand((command) => ({ exitCode: 126, output: command.join("|") }));
  expect(await probe({ exec: { command: ["$(PORT)", "$$(PORT)", "$(KEY)", "$(date)"] } })).toMatchObject({
    result: "failure",
    output: "80|$(PORT)||$(date)",
  });
  runtime.onCommand(() => ({ exitCode: 126, output: "any words", notStarted: "no-such-command" }));
  expect(await probe({ exec: { command: ["missing"] } })).toMatchObject({ result: "error", code: "no-such-command" });
});

describe("hooks", () => {
  test("exec reports the exit code and output", async () => {
    const { hook, runtime } = bench();
    expect(await hook({ exec: { command: ["true"] } })).toBeUndefined();
    runtime.onCommand(() => ({ exitCode: 3, output: "no disk\n" }));
    expect(await hook({ exec: { command: ["save", "all"] } })).toBe("command 'save all' exited with 3: no disk");
  });

  test("httpGet takes any status, and falls back to plain HTTP without credentials", async () => {
    using server = await web((_request, response) => response.writeHead(500).end());
    const { hook } = bench();
    const httpHeaders = [{ name: "Authorization", value: "Bearer x" }];
    expect(await hook({ httpGet: { port: server.port, scheme: "HTTPS", httpHeaders } })).toBeUndefined();
    expect(server.requests.map(({ headers }) => [headers["user-agent"], headers.authorization])).toEqual([
      ["kube-lifecycle/1.34", undefined],
    ]);
    expect(await hook({ httpGet: { port: await closedPort() } })).toEndWith("connection refused");
  });

  test("sleep waits on the clock", async () => {
    const { hook, clock } = bench();
    const start = clock.now();
    const ended = hook({ sleep: { seconds: 5 } }).then((trouble) => trouble ?? clock.now() - start);
    await clock.advance(9000);
    expect(await ended).toBe(5000);
  });

  test("an abort ends each kind at once", async () => {
    using server = await web(() => {});
    const { hook, runtime, clock } = bench();
    runtime.hang("runCommand");
    const abort = new AbortController();
    const handlers = [{ sleep: { seconds: 60 } }, { exec: { command: ["x"] } }, { httpGet: { port: server.port } }];
    const hooks = Promise.all(handlers.map((handler) => hook(handler, abort.signal)));
    await eventually(() => server.requests.length === 1);
    abort.abort();
    expect(await hooks).toEqual(handlers.map(() => "the hook was stopped before it finished"));
    await settle();
    expect(clock.pendingTimers).toBe(0);
    await eventually(() => server.open() === 0);
  });

  test("an absent engine is not the hook's failure", async () => {
    const { hook, runtime } = bench();
    runtime.setAway(true);
    await expect(hook({ exec: { command: ["x"] } })).rejects.toMatchObject({ kind: "no-engine" });
    await expect(hook({ httpGet: { port: 80 } })).rejects.toMatchObject({ kind: "no-engine" });
  });
});

describe("a trial", () => {
  function trialOn(podIP: string, running = true) {
    const { runtime, clock, target } = bench();
    const status = { name: "app", containerID: formatContainerID(target.id), state: running ? { running: {} } : {} };
    const pod = {
      metadata: { name: "web" },
      spec: { containers: [target.container] },
      status: { podIP, containerStatuses: [status] },
    };
    const trial = probeOnce({
      runtime,
      clock,
      maskSecrets: (_pod, text) => text,
      locate: async () => ({ pod, sandbox: target.sandbox }) as PodView,
    });
    return (probe: Probe, container = "app") => trial({ namespace: "default", name: "web", container }, probe);
  }

  test("tells a server on loopback from no server", async () => {
    using server = await web();
    const trial = trialOn("127.0.0.2");
    expect((await trial({ httpGet: { port: server.port } })).hint).toContain("listens only on 127.0.0.1");
    expect((await trial({ tcpSocket: { port: await closedPort() } })).hint).toStartWith("Nothing in the pod listens");
  });

  test("shows the body of a failed reply", async () => {
    using server = await web((_request, response) => response.writeHead(503).end("cache is cold"));
    const { outcome, hint } = await trialOn(POD_IP)({ httpGet: { port: server.port } });
    expect([outcome.output, hint]).toEqual(["HTTP probe failed with statuscode: 503\ncache is cold", undefined]);
  });

  test("needs a running container", async () => {
    const probe = { exec: { command: ["true"] } };
    await expect(trialOn(POD_IP, false)(probe)).rejects.toThrow("container app is not running");
    await expect(trialOn(POD_IP)(probe, "ap")).rejects.toMatchObject({ kind: "not-found" });
  });
});

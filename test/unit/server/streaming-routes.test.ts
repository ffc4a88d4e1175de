import { afterEach, describe, expect, test } from "bun:test";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { type Duplex, PassThrough } from "node:stream";
import { finished } from "node:stream/promises";
import { Failure } from "../../../core/lib/errors";
import { fullName } from "../../../core/model/pod";
import type { ProcessSession, StreamRequest, TerminalSize } from "../../../core/model/runtime";
import type { ContainerRef } from "../../../core/model/view";
import { streamingClient } from "../../../core/server/client/streaming";
import { MAX_UNPAIRED_STREAMS } from "../../../core/server/streaming/pairing";
import { CONNECT_TIMEOUT_MS } from "../../../core/server/streaming/port-forward";
import { STREAM_CREATION_TIMEOUT_MS } from "../../../core/server/streaming/protocol";
import { handleUpgrade, type StreamingDependencies } from "../../../core/server/streaming/routes";
import { IDLE_TIMEOUT_MS, STALL_TIMEOUT_MS, TICK_MS } from "../../../core/spdy/limits";
import { channelClient } from "../../support/channel-client";
import { eventually } from "../../support/eventually";
import { FakeClock } from "../../support/fake-clock";
import { pod } from "../../support/pods";
import { closed, dial, exchange, listen, readAll } from "../../support/sockets";
import { spdyClient } from "../../support/spdy-client";

const WEB = { namespace: "default", name: "web" };
const MAIN = { ...WEB, container: "main" };
const V4 = "v4.channel.k8s.io";
const NEVER = new AbortController().signal;
const PLAIN = { command: ["true"], stdin: false, tty: false };

let cleanup = new DisposableStack();
afterEach(() => {
  cleanup.dispose();
  cleanup = new DisposableStack();
});

function fakeProcess(target: ContainerRef, request: StreamRequest) {
  const exit = Promise.withResolvers<number>();
  const process = {
    target,
    request,
    stdin: new PassThrough(),
    stdout: new PassThrough(),
    stderr: new PassThrough(),
    sizes: [] as TerminalSize[],
    closed: false,
    exitCode: exit.promise,
    resize: (size: TerminalSize) => void process.sizes.push(size),
    close() {
      process.closed = true;
      exit.reject(new Error("closed"));
    },
    async exit(code: number, output: string | Buffer = "", errors = "") {
      await Promise.all([finished(process.stdout.end(output)), finished(process.stderr.end(errors))]);
      exit.resolve(code);
    },
  };
  return process satisfies ProcessSession;
}

/** The routes on a real socket, over a pod whose ports are this machine's. */
async function setUp(overrides: Partial<StreamingDependencies["view"]> = {}) {
  const clock = new FakeClock();
  const warnings: string[] = [];
  const processes: ReturnType<typeof fakeProcess>[] = [];
  const start = async (target: ContainerRef, request: StreamRequest) => {
    processes.push(fakeProcess(target, request));
    return processes.at(-1) as ProcessSession;
  };
  const metadata = { ...WEB, uid: "uid-1" };
  const view: StreamingDependencies["view"] = {
    pod: async (name) => (fullName(name) === fullName(WEB) ? { pod: { ...pod("web"), metadata } } : undefined),
    exec: start,
    attach: start,
    connect: (_pod, port) => dial(port),
    ...overrides,
  };
  const logger = {
    debug() {},
    info() {},
    warn: (_message: string, fields?: object) => warnings.push(JSON.stringify(fields)),
  };
  const sockets = new Set<Duplex>();
  const server = createServer().on("upgrade", (request, socket, head) => {
    sockets.add(socket.on("close", () => sockets.delete(socket)));
    handleUpgrade(request, socket, head, { view, clock, logger });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  cleanup.defer(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  const open = () => dial((server.address() as AddressInfo).port);
  const raw = async (path: string, protocol: string) =>
    cleanup.use(await spdyClient(await open(), path, protocol, new FakeClock()));
  return {
    clock,
    warnings,
    processes,
    metadata,
    sockets,
    open,
    raw,
    webSocket: async (path: string, ...protocols: string[]) =>
      cleanup.use(await channelClient(`ws://127.0.0.1:${(server.address() as AddressInfo).port}${path}`, protocols)),
    client: streamingClient(open, new FakeClock()),
    forwarder: (path = "/portForward/default/web") => raw(path, "portforward.k8s.io"),
    started: () => eventually(() => processes[0]),
    allClosed: () => eventually(() => sockets.size === 0 && clock.pendingTimers === 0),
  };
}

const echoServer = async () => cleanup.use(await listen((socket) => socket.pipe(socket)));

describe("the upgrade", () => {
  const EXEC = "/exec/default/web/main?output=1&command=ls";

  test.each([
    [`POST ${EXEC}`, `v5.channel.k8s.io, ${V4}, channel.k8s.io`, "101", `X-Stream-Protocol-Version: ${V4}\r`],
    ["GET /exec/default/web/uid-1/main?output=1&command=ls", "channel.k8s.io", "101", "Version: channel.k8s.io"],
    ["POST /attach/default/web/uid-1/main?input=1", V4, "101", "Upgrade: SPDY/3.1"],
    ["POST /portForward/default/web/uid-1", "portforward.k8s.io", "101", "Connection: Upgrade"],
    [`POST ${EXEC}`, "", "400", "X-Stream-Protocol-Version is required"],
    [`POST ${EXEC}`, "v9.channel.k8s.io", "403", `X-Accepted-Stream-Protocol-Versions: ${V4}`],
    [`PUT ${EXEC}`, V4, "405", "Allow: GET, POST"],
    ["POST /exec/default/web/main?command=ls", V4, "400", "at least 1 of stdin, stdout, stderr"],
    ["POST /exec/default/web/main?command=ls&error=1&tty=1", V4, "400", "at least 1 of"],
    ["POST /exec/default/web/main?output=1", V4, "400", "specify a command"],
    ["POST /exec/default/%ff/main", V4, "400", "percent-encoded"],
    ["POST /attach/default/web/nope?output=1", V4, "404", "It has: main"],
    ["POST /attach/other/web/main?output=1", V4, "404", "pod other/web does not exist"],
    ["POST /portForward/default/web/uid-2", "portforward.k8s.io", "404", "with UID uid-2 does not exist"],
    ["POST /exec/default/web", V4, "404", "no such streaming route"],
  ])("%s offering '%s' is %s", async (line, protocols, status, detail) => {
    const socket = await (await setUp()).open();
    const offer = protocols && `X-Stream-Protocol-Version: ${protocols}\r\n`;
    socket.write(`${line} HTTP/1.1\r\nHost: node\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n${offer}\r\n`);
    const response = String(await once(socket, "data"));
    socket.destroy();
    expect(response).toStartWith(`HTTP/1.1 ${status} `);
    expect(response).toContain(detail);
  });

  test("a refusal reaches the client as a failure of its kind", async () => {
    const { client, allClosed } = await setUp();
    const error = await client.connect({ ...WEB, name: "a/b" }, 80, NEVER).catch((reason) => reason);
    expect(error).toMatchObject({ kind: "not-found", message: "pod default/a/b does not exist" });
    await allClosed();
  });
});

describe("commands", () => {
  test("carry their words, input, both outputs and the exit code", async () => {
    const { client, started, allClosed } = await setUp();
    const request = { command: ["sh", "", "a b&c=d+%?\n", "é"], stdin: true, tty: false };
    const session = await client.exec(MAIN, request);
    const process = await started();
    expect(process).toMatchObject({ target: MAIN, request });
    const input = randomBytes(3_000_000);
    session.stdin?.end(input);
    process.exit(42, await readAll(process.stdin), "oh dear");
    const [output, errors] = await Promise.all([readAll(session.stdout), readAll(session.stderr)]);
    expect([output.equals(input), String(errors), await session.exitCode]).toEqual([true, "oh dear", 42]);
    await allClosed();
  });

  test("end although their input was never read", async () => {
    const { client, started, allClosed } = await setUp();
    const session = await client.exec(MAIN, { ...PLAIN, stdin: true });
    session.stdin?.write(Buffer.alloc(30_000_000));
    const process = await started();
    await eventually(() => process.stdin.writableNeedDrain);
    process.exit(0, "done");
    session.stderr.resume();
    expect([String(await readAll(session.stdout)), await session.exitCode]).toEqual(["done", 0]);
    await allClosed();
  });

  test("that cannot start are rejected with the reason", async () => {
    const { client, allClosed } = await setUp({ exec: () => Promise.reject(new Failure("no-engine", "no engine")) });
    expect(await client.exec(MAIN, PLAIN).catch((error) => error)).toMatchObject({
      kind: "no-engine",
      message: "no engine",
    });
    await allClosed();
  });

  test("are let go when the client leaves", async () => {
    const { client, started, allClosed } = await setUp();
    (await client.attach(MAIN, { stdin: true, tty: false })).close();
    const process = await started();
    await allClosed();
    expect(process.closed).toBe(true);
  });

  test("have no exit code when the agent goes away", async () => {
    const { client, sockets } = await setUp();
    const session = await client.exec(MAIN, PLAIN);
    for (const socket of sockets) socket.destroy();
    expect(await session.exitCode.catch((error) => error.message)).toContain("lost the connection to the agent");
  });

  test("follow the terminal's size, however its messages are cut", async () => {
    const { raw, started } = await setUp();
    const { open } = await raw("/exec/default/web/main?output=1&error=1&tty=1&command=sh", V4);
    const [, , resize] = [open("error"), open("stdout"), open("resize")];
    const { sizes } = await started();
    resize.write('{"Width":80,"Height":24}\n{"Wid');
    await eventually(() => sizes.length === 1);
    resize.write('th":100,"Height":50}\n');
    await eventually(() => sizes.length === 2);
    resize.write('{"Width":-1,"Height":"tall"}');
    await closed(resize);
    expect(sizes).toEqual([
      { columns: 80, rows: 24 },
      { columns: 100, rows: 50 },
    ]);
  });

  test.each([
    ["exec", V4, 0, '{"metadata":{},"status":"Success"}'],
    ["exec", V4, 3, expect.stringContaining('"details":{"causes":[{"reason":"ExitCode","message":"3"}]}')],
    ["exec", "v3.channel.k8s.io", 0, ""],
    ["exec", "v2.channel.k8s.io", 3, "command terminated with non-zero exit code 3"],
    ["attach", V4, 3, '{"metadata":{},"status":"Success"}'],
  ])("%s over %s reports exit code %d", async (route, protocol, code, expected) => {
    const { raw, started } = await setUp();
    const { open } = await raw(`/${route}/default/web/main?output=1&command=sh`, protocol);
    const [stdout, error] = [open("stdout").end(), open("error").end()];
    (await started()).exit(code, "out", "not asked for ".repeat(50_000));
    expect([String(await readAll(stdout)), String(await readAll(error))]).toEqual(["out", expected]);
  });

  test("do not run for a client that fails to open its streams, nor reach the log", async () => {
    const { raw, clock, processes, warnings, allClosed } = await setUp();
    const { open } = await raw("/exec/default/web/main?output=1&command=hunter2", V4);
    await open("error").reply;
    await Promise.all([closed(open("error")), closed(open("stdin"))]);
    await clock.advance(STREAM_CREATION_TIMEOUT_MS);
    await allClosed();
    expect(processes).toEqual([]);
    expect(warnings.join()).toContain("did not open its stdout streams within 30s");
    expect(warnings.join()).not.toContain("hunter2");
  });
});

describe("port forwarding", () => {
  test("gives concurrent connections their own bytes, after their half-close", async () => {
    const [{ client, allClosed }, echo] = await Promise.all([setUp(), echoServer()]);
    const requests = Array.from({ length: 50 }, () => randomBytes(100_000));
    const replies = requests.map(async (request) => exchange(await client.connect(WEB, echo.port, NEVER), request));
    expect(await Promise.all(replies)).toEqual(requests.map((request) => request.toString("latin1")));
    await allClosed();
    await eventually(() => echo.sockets.size === 0);
  });

  test("keeps sending after the pod's half-close", async () => {
    const received = Promise.withResolvers<Buffer>();
    using server = await listen((socket) => received.resolve(readAll(socket.end("go ahead"))));
    const { client, allClosed } = await setUp();
    const connection = await client.connect(WEB, server.port, NEVER);
    expect(String(await readAll(connection))).toBe("go ahead");
    connection.end(Buffer.alloc(20_000_000));
    expect((await received.promise).length).toBe(20_000_000);
    await allClosed();
  });

  test("says why a connection could not be made", async () => {
    const { client, allClosed } = await setUp({ connect: () => Promise.reject(new Failure("failed", "refused")) });
    expect(await client.connect(WEB, 80, NEVER).catch((error) => error.message)).toBe("refused");
    await allClosed();
  });

  test("gives up on a connection that is not made in time, and closes it if it comes late", async () => {
    const late = Promise.withResolvers<Duplex>();
    const { forwarder, clock } = await setUp({ connect: () => late.promise });
    const { open } = await forwarder();
    const error = open("error", { port: 80 });
    open("data", { port: 80 });
    await open("error", { port: 80 }).reply;
    await clock.advance(CONNECT_TIMEOUT_MS);
    expect(String(await readAll(error))).toBe("connecting to port 80 took longer than 25s");
    const connection = new PassThrough();
    late.resolve(connection);
    await closed(connection);
  });

  test.each(["requestID", "connectionID"])("pairs interleaved streams by %s", async (header) => {
    const { forwarder } = await setUp({ connect: (_pod, port) => Promise.reject(new Error(`port ${port}`)) });
    const { open } = await forwarder();
    const stream = (type: string, id: number) => open(type, { port: id, [header]: id });
    const [one, two] = [stream("error", 1), stream("error", 2)];
    for (const id of [3, 2, 1]) stream("data", id);
    const errors = await Promise.all([one, two, stream("error", 3)].map(readAll));
    expect(errors.map(String)).toEqual(["port 1", "port 2", "port 3"]);
  });

  test("pairs streams without an ID by their numbers", async () => {
    const [{ forwarder }, { port }] = await Promise.all([setUp(), echoServer()]);
    const { open } = await forwarder();
    const replies = ["one", "two"].map(async (word) => {
      const error = open("error", { port }).end();
      return [await exchange(open("data", { port }), word), String(await readAll(error))];
    });
    expect(await Promise.all(replies)).toEqual([
      ["one", ""],
      ["two", ""],
    ]);
  });

  test("keeps the error stream empty when either side breaks a connection", async () => {
    using server = await listen((socket) => socket.once("data", () => socket.resetAndDestroy()));
    const { open } = await (await setUp()).forwarder();
    for (const side of ["pod", "client"]) {
      const [error, data] = [open("error", { port: server.port }).end(), open("data", { port: server.port })];
      await data.reply;
      if (side === "pod") data.write("boom");
      else data.destroy();
      await closed(data);
      expect(String(await readAll(error))).toBe("");
      await eventually(() => server.sockets.size === 0);
    }
  });

  test("refuses streams that cannot be paired, and drops those that never are", async () => {
    const { forwarder, clock } = await setUp();
    const { open, session } = await forwarder();
    const lonely = Array.from({ length: MAX_UNPAIRED_STREAMS - 1 }, (_, id) =>
      open("error", { port: 1, requestID: id }),
    );
    const refused = [
      ...[0, 65536, "http", ""].map((port) => open("data", { port })),
      open("stdin", { port: 1 }),
      open("error", { port: 1, requestID: 0 }),
    ];
    lonely.push(open("data", { port: 1, requestID: "last" }));
    refused.push(open("error", { port: 1, requestID: "one too many" }));
    await Promise.all(refused.map(closed));
    expect(lonely.filter(({ destroyed }) => destroyed)).toEqual([]);
    await clock.advance(STREAM_CREATION_TIMEOUT_MS);
    await Promise.all(lonely.map(closed));
    expect(session.ended.aborted).toBe(false);
  });

  test("resets a stalled connection that holds up another on its socket", async () => {
    const deaf = new PassThrough({ highWaterMark: 1 });
    deaf._write = () => {};
    const echo = await echoServer();
    const { forwarder, clock } = await setUp({ connect: async (_pod, port) => (port === 1 ? deaf : dial(port)) });
    const { open } = await forwarder();
    const connect = (port: number) => open("error", { port }) && open("data", { port });
    const [stalled, other] = [connect(1), connect(echo.port)];
    await Promise.all([stalled.reply, other.reply]);
    stalled.write(Buffer.alloc(30_000_000));
    await eventually(() => deaf.writableLength > 0);
    const reply = exchange(other, "still here");
    await eventually(() => clock.advance(STALL_TIMEOUT_MS + TICK_MS).then(() => deaf.destroyed));
    expect(await reply).toBe("still here");
  });

  test("notices a client that left while its connection was stalled", async () => {
    const deaf = new PassThrough({ highWaterMark: 1 });
    deaf._write = () => {};
    const { open, clock } = await setUp({ connect: async () => deaf });
    const socket = await open();
    const connection = await streamingClient(async () => socket, new FakeClock()).connect(WEB, 1, NEVER);
    connection.write(Buffer.alloc(30_000_000));
    await eventually(() => deaf.writableLength > 0);
    await clock.advance(10 * STALL_TIMEOUT_MS);
    expect(deaf.destroyed).toBe(false);
    socket.destroy();
    await eventually(() => clock.advance(TICK_MS).then(() => deaf.destroyed));
  });

  test("with a UID does not reach the pod's successor", async () => {
    const [{ forwarder, metadata }, { port }] = await Promise.all([setUp(), echoServer()]);
    const { open } = await forwarder("/portForward/default/web/uid-1");
    metadata.uid = "uid-2";
    const error = open("error", { port });
    open("data", { port });
    expect(String(await readAll(error))).toContain("uid-1 does not exist");
  });

  test("a malformed frame closes its own socket only", async () => {
    const [{ forwarder, client, warnings }, { port }] = await Promise.all([setUp(), echoServer()]);
    const bystander = await client.connect(WEB, port, NEVER);
    const { socket } = await forwarder();
    socket.write(Buffer.alloc(8, 0xff));
    await closed(socket);
    expect(warnings.join()).toContain("SPDY version");
    expect(await exchange(bystander, "fine")).toBe("fine");
  });
});

describe("over WebSocket", () => {
  const EXEC = "/exec/default/web/main?command=cat&input=1&output=1&error=1";
  const FORWARD = "/portForward/default/web";
  const prefix = (port: number) => String.fromCharCode(port & 0xff, port >> 8);

  test.each([
    [["v5.channel.k8s.io", V4], V4, '"reason":"NonZeroExitCode"'],
    [["v4.base64.channel.k8s.io"], "v4.base64.channel.k8s.io", '"reason":"NonZeroExitCode"'],
    [["channel.k8s.io"], "channel.k8s.io", /^command terminated with non-zero exit code 7$/],
    [["base64.channel.k8s.io"], "base64.channel.k8s.io", /^command terminated/],
    [[], "", /^command terminated/],
  ])("exec with %j carries input, both outputs and the outcome", async (offered, chosen, outcome) => {
    const { webSocket, started, allClosed } = await setUp();
    const client = await webSocket(EXEC, ...offered);
    for (const stray of [1, 3, 4, 9]) client.send(stray, "dropped");
    client.socket.send("");
    client.send(0, Buffer.of(0, 0xff));
    const process = await started();
    expect((await once(process.stdin, "data"))[0]).toEqual(Buffer.of(0, 0xff));
    await process.exit(7, Buffer.of(0xfe, 0), "err");
    expect([await client.closed, client.socket.protocol, client.messages[0]?.length]).toEqual([1000, chosen, 1]);
    expect([client.text(1), client.text(2)]).toEqual(["\xfe\0", "err"]);
    expect(client.text(3)).toMatch(outcome);
    await allClosed();
  });

  test.each([
    [EXEC, "Sec-WebSocket-Protocol: v5.channel.k8s.io", "403"],
    [EXEC, "Sec-WebSocket-Key: short", "400"],
    [`${FORWARD}?port=80`, "Sec-WebSocket-Protocol: channel.k8s.io", "403"],
    ...["", "port=", "port=0", "port=80,65536", `port=${Array(41).fill(80)}`].map((query) => [
      `${FORWARD}?${query}`,
      "Accept: */*",
      "400",
    ]),
  ])("%s with %s gets %s", async (path, header, status) => {
    const { open, processes, allClosed } = await setUp();
    const key = header.includes("-Key") ? [] : [`Sec-WebSocket-Key: ${randomBytes(16).toString("base64")}`];
    const lines = ["Host: node", "Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Version: 13", ...key];
    const socket = await open();
    socket.write([`GET ${path} HTTP/1.1`, ...lines, header, "", ""].join("\r\n"));
    expect(`${await readAll(socket)}`).toStartWith(`HTTP/1.1 ${status} `);
    expect(processes).toEqual([]);
    await allClosed();
  });

  test("attach resizes, and lets go of the process when the client leaves", async () => {
    const { webSocket, started, allClosed } = await setUp();
    const client = await webSocket("/attach/default/web/main?output=1&tty=1", "channel.k8s.io");
    client.send(4, '{"Width":101,"Height":33}');
    const process = await started();
    expect(await eventually(() => process.sizes[0])).toEqual({ columns: 101, rows: 33 });
    client.socket.terminate();
    await eventually(() => process.closed);
    await allClosed();
  });

  test("a process that cannot start is reported, and a silent socket is closed in the end", async () => {
    const { webSocket, clock } = await setUp({ exec: () => Promise.reject(new Failure("failed", "not running")) });
    const [failed, silent] = [await webSocket(EXEC, V4), await webSocket("/attach/default/web/main?output=1", V4)];
    await failed.closed;
    expect(JSON.parse(failed.text(3))).toMatchObject({ status: "Failure", message: "not running" });
    await clock.advance(IDLE_TIMEOUT_MS);
    expect(await silent.closed).toBe(1006);
  });

  test("a message of over 32 MiB closes the socket", async () => {
    const { webSocket, started } = await setUp();
    const client = await webSocket(EXEC, V4);
    const process = await started();
    client.send(0, Buffer.alloc(32 * 2 ** 20));
    await eventually(() => process.closed);
    expect(process.stdin.readableLength).toBe(0);
  });

  test("each side is held up by the other, and loses nothing", async () => {
    const { webSocket, started } = await setUp();
    const client = await webSocket(EXEC, V4);
    const process = await started();
    const [chunk, count] = [randomBytes(1 << 16), 1024];
    client.socket.pause();
    for (let index = 0; index < count; index++) {
      client.send(0, chunk);
      process.stdout.write(chunk);
    }
    let before: number[] = [];
    const waiting = await eventually(() => {
      const now = [client.socket.bufferedAmount, process.stdout.writableLength];
      const settled = Bun.deepEquals(now, before) && now;
      before = now;
      return settled;
    });
    for (const bytes of waiting) expect(bytes).toBeGreaterThan((count * chunk.length) / 2);

    client.socket.resume();
    let received = 0;
    process.stdin.on("data", ({ length }) => (received += length));
    await eventually(() => received === count * chunk.length);
    await process.exit(0);
    await client.closed;
    expect(client.bytes(1).equals(Buffer.concat(Array(count).fill(chunk)))).toBe(true);
  });

  test("a client that leaves behind unread input is noticed", async () => {
    const { webSocket, started, clock } = await setUp();
    const client = await webSocket(EXEC, V4);
    const process = await started();
    for (let index = 0; index < 256; index++) client.send(0, Buffer.alloc(1 << 16));
    await eventually(() => process.stdin.writableNeedDrain);
    client.socket.terminate();
    await eventually(() => clock.advance(TICK_MS).then(() => process.closed));
  });

  test.each([V4, "v4.base64.channel.k8s.io"])("port-forward with %s serves each port by itself", async (protocol) => {
    const { webSocket, allClosed } = await setUp();
    const server = cleanup.use(await listen((socket) => socket.once("data", (data) => socket.end(`got ${data}`))));
    const client = await webSocket(`${FORWARD}?port=1,${server.port}`, protocol);
    await eventually(() => client.text(1).includes("error forwarding port 1: "));
    client.send(0, "for nobody");
    client.send(2, "ping");
    expect(await client.closed).toBe(1000);
    const [refused, served] = [prefix(1), prefix(server.port)];
    expect([0, 2, 3].map(client.text)).toEqual([refused, `${served}got ping`, served]);
    await allClosed();
  });

  test("a forwarded connection ends with its client", async () => {
    const [{ webSocket }, server] = [await setUp(), await echoServer()];
    const client = await webSocket(`${FORWARD}?port=${server.port}`, V4);
    await eventually(() => server.sockets.size === 1);
    client.socket.close();
    await eventually(() => server.sockets.size === 0);
  });
});

import { afterAll, beforeAll, describe, expect, setDefaultTimeout, test } from "bun:test";
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { connect } from "node:net";
import { Readable } from "node:stream";
import { digest } from "../../core/lib/digest";
import { eventually, eventuallyPasses } from "../support/eventually";
import { type TestNode, testNode } from "../support/node";
import { IDLE, pod, shell } from "../support/pods";
import type { TestProcess } from "../support/process";
import { closed, dial, exchange, listen, readAll } from "../support/sockets";
import { spdyClient } from "../support/spdy-client";

setDefaultTimeout(60_000);

const MEGABYTE = 1_000_000;
const SERVERS = {
  echo: [7001, "cat"],
  checksum: [7002, "sha256sum"],
  deaf: [7003, "sleep 5"],
  endless: [7004, "cat /dev/zero"],
  // Closing with input unread makes the kernel send a reset.
  rude: [7005, "dd bs=1 count=1 of=/dev/null"],
} as const;
const PORTS = { loopback: 7006, closed: 7007 };
type Service = keyof typeof SERVERS | keyof typeof PORTS;

function serversPod() {
  const script = [
    ...Object.values(SERVERS).map(([port, program]) => `nc -ll -p ${port} -e ${program} &`),
    `httpd -p 127.0.0.1:${PORTS.loopback} -h /www;`,
    IDLE,
  ].join(" ");
  const numbers = { ...PORTS, ...Object.fromEntries(Object.entries(SERVERS).map(([name, [port]]) => [name, port])) };
  const ports = Object.entries(numbers).map(([name, containerPort]) => ({ name, containerPort }));
  return pod("servers", { containers: [shell("main", script, { ports })] });
}

/** Forwards free local ports, and gives a way to dial each. */
async function forward<Name extends string>(node: TestNode, podName: string, remotes: Name[]) {
  const process = node.spawn(["port-forward", podName, ...remotes.map((remote) => `:${remote}`)]);
  await process.waitFor(/Forwarding from/);
  const ports = [...process.stdout().matchAll(/^Forwarding from 127\.0\.0\.1:(\d+) -> \d+$/gm)].map(([, port]) => port);
  expect(ports).toHaveLength(remotes.length);
  return { process, open: (remote: Name) => dial(Number(ports[remotes.indexOf(remote)])) };
}

const running = (node: TestNode, name: string) => node.waitForPod(name, ({ status }) => status.phase === "Running");
const descriptors = ({ pid }: TestProcess) => readdirSync(`/proc/${pid}/fd`).length;
const memory = ({ pid }: TestProcess) =>
  1024 * Number(/RssAnon:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]);

describe.each(["without an agent", "through an agent"])("port-forward %s", (mode) => {
  let node: TestNode;
  let forwarder: Awaited<ReturnType<typeof forward<Service>>>;
  let levels: { process: TestProcess; descriptors: number; memory: number }[];
  const echoes = async (text: string) => exchange(await forwarder.open("echo"), text);

  beforeAll(async () => {
    node = testNode();
    node.write("servers.yaml", serversPod());
    const agents = mode === "through an agent" ? [await node.startAgent()] : [];
    if (agents.length === 0) expect(await node.cli(["sync", node.manifestsDir])).toMatchObject({ code: 0 });
    await running(node, "servers");
    forwarder = await forward(node, "servers", Object.keys({ ...SERVERS, ...PORTS }) as Service[]);
    await eventually(async () => (await echoes("up")) === "up");
    levels = [forwarder.process, ...agents].map((process) => ({
      process,
      descriptors: descriptors(process),
      memory: memory(process),
    }));
  });
  afterAll(() => node.dispose());

  test("reaches a server that is bound to the pod's loopback", async () => {
    expect(await exchange(await forwarder.open("loopback"), "GET / HTTP/1.0\r\n\r\n")).toEndWith("hello\n");
  });

  test("a client that closes its write side still gets the reply", async () => {
    expect(await exchange(await forwarder.open("checksum"), "abc")).toStartWith(digest("abc"));
  });

  test("100 concurrent connections each get their own bytes back", async () => {
    const sockets = [];
    // Opened in turn, as busybox's server has a backlog of two.
    while (sockets.length < 100) {
      const socket = await forwarder.open("echo");
      socket.write(".");
      await once(socket, "data");
      sockets.push(socket);
    }
    const results = sockets.map(async (socket) => {
      const request = randomBytes(100_000);
      return (await readAll(socket.end(request))).equals(request);
    });
    expect(await Promise.all(results)).toEqual(sockets.map(() => true));
  });

  test("200 MB pass each way with the right checksum", async () => {
    const [sent, received] = [createHash("sha256"), createHash("sha256")];
    function* payload() {
      for (let count = 0; count < 200; count++) {
        const chunk = randomBytes(MEGABYTE);
        sent.update(chunk);
        yield chunk;
      }
    }
    const socket = await forwarder.open("echo");
    Readable.from(payload()).pipe(socket);
    for await (const chunk of socket) received.update(chunk);
    expect([socket.bytesRead, received.digest("hex")]).toEqual([200 * MEGABYTE, sent.digest("hex")]);
  });

  test("a refused, reset, aborted or stalled connection affects only itself", async () => {
    const bystander = await forwarder.open("echo");
    const [unheard, unread] = [await forwarder.open("deaf"), await forwarder.open("endless")];
    unheard.write(Buffer.alloc(100 * MEGABYTE));

    // The reset may even come before the connection is reported.
    await forwarder.open("closed").then(
      (socket) => closed(socket.resume()),
      () => {},
    );
    await forwarder.process.waitFor(/connection refused: nothing listens on port 7007 of pod servers/);
    const rude = await forwarder.open("rude");
    await closed(rude.resume().end("more than one byte"));
    const aborted = await forwarder.open("endless");
    await once(aborted, "data");
    aborted.resetAndDestroy();

    expect([await exchange(bystander, "old"), await echoes("new")]).toEqual(["old", "new"]);
    unheard.resetAndDestroy();
    unread.destroy();
  });

  if (mode === "through an agent") {
    test("the route pairs interleaved streams by ID, and works without one", async () => {
      using client = await spdyClient(connect(node.socket), "/portForward/default/servers", "portforward.k8s.io");
      const [echo, checksum] = [{ port: SERVERS.echo[0] }, { port: SERVERS.checksum[0] }];
      const refused = { port: PORTS.closed, requestID: 3 };
      const errors = [{ ...echo, requestID: 1 }, refused, { ...checksum, connectionID: 2 }].map((headers) =>
        readAll(client.open("error", headers).end()),
      );
      const replies = [{ ...checksum, connectionID: 2 }, { ...echo, requestID: 1 }, refused].map((headers) =>
        exchange(client.open("data", headers), "abc"),
      );
      expect(await Promise.all(replies)).toEqual([`${digest("abc")}  -\n`, "abc", ""]);
      expect((await Promise.all(errors)).map(String)).toEqual(["", expect.stringContaining("connection refused"), ""]);

      client.open("error", echo).end();
      expect(await exchange(client.open("data", echo), "no ID")).toBe("no ID");
    });
  }

  test("descriptors and memory return to their level", async () => {
    // Memory goes back only once the process has been idle for a while.
    await eventuallyPasses(
      () => {
        for (const level of levels) {
          expect(descriptors(level.process)).toBeLessThanOrEqual(level.descriptors + 2);
          expect(memory(level.process)).toBeLessThan(level.memory + 40 * MEGABYTE);
        }
      },
      { timeoutMs: 50_000 },
    );
  });

  test("a local port in use is a clear error", async () => {
    using taken = await listen(() => {});
    const { code, stdout, stderr } = await node.cli(["port-forward", "servers", ":echo", `${taken.port}:echo`]);
    expect([code, stdout]).toEqual([1, ""]);
    expect(stderr).toContain(`cannot listen on 127.0.0.1:${taken.port}: the port is already in use`);
  });

  test("Ctrl-C ends it cleanly, even with a connection open", async () => {
    const socket = await forwarder.open("endless");
    await once(socket, "data");
    expect((await forwarder.process.stop("SIGINT")).code).toBe(0);
    socket.destroy();
  });
});

test("port-forward outlasts a replaced pod and an agent that stops and starts", async () => {
  await using node = testNode();
  const deploy = (word: string, containerPort: number) => {
    const ports = [{ name: "talk", containerPort }];
    const container = shell("main", `nc -ll -p ${containerPort} -e echo ${word} & ${IDLE}`, { ports });
    node.write("talker.yaml", pod("talker", { containers: [container] }));
  };
  deploy("first", 7001);
  const agent = await node.startAgent();
  await running(node, "talker");
  const { open } = await forward(node, "talker", ["talk"]);
  const hear = async () => exchange(await open("talk"), "");
  await eventually(async () => (await hear()) === "first\n");

  deploy("second", 7002);
  await eventually(async () => (await hear()) === "second\n");
  await agent.stop();
  expect(await hear()).toBe("second\n");

  deploy("third", 7003);
  await node.startAgent();
  await eventually(async () => (await hear()) === "third\n");
});

import { afterAll, beforeAll, describe, expect, setDefaultTimeout, test } from "bun:test";
import { randomBytes } from "node:crypto";
import { readdirSync } from "node:fs";
import { Socket } from "node:net";
import { buffer } from "node:stream/consumers";
import { digest } from "../../core/lib/digest";
import type { ContainerID } from "../../core/model/container-id";
import { BUSYBOX, docker } from "../support/engine";
import { eventually } from "../support/eventually";
import { rootTest } from "../support/needs";
import { IDLE, never, newOwner, PATIENCE_MS, realRuntime, rejectionOf, removeAll, startPod, textOf } from "./bench";

setDefaultTimeout(PATIENCE_MS);

const [ECHO, COUNT, ENDLESS, WEB] = [7001, 7002, 7003, 7004];
const owner = newOwner();
const runtime = realRuntime(owner);
const relayed = realRuntime(owner, { asRoot: false });
let sandbox: ContainerID;
let server: ContainerID;

const sh = async (script: string) => (await runtime.runCommand(server, ["sh", "-c", script], never)).output;

beforeAll(async () => {
  const pod = await startPod(runtime, "dial");
  const serve = (port: number, command: string) => `nc -ll -p ${port} -e ${command} &`;
  const servers = [serve(ECHO, "cat"), serve(COUNT, "wc -c"), serve(ENDLESS, "yes")].join(" ");
  sandbox = pod.sandbox;
  server = await pod.start("servers", `${servers} httpd -p 127.0.0.1:${WEB} -h /www; ${IDLE}`);
  await eventually(async () => (await sh("netstat -ltn | grep -c :700")) === "4\n");
});
afterAll(() => removeAll(runtime));

describe.each([
  ["as this user", runtime],
  ["by the relay", relayed],
])("dialling %s", (_, dialler) => {
  const dial = (port: number, host = "127.0.0.1", signal = never) => dialler.dial({ sandbox, host, port, signal });

  test.concurrent("each connection gets its own bytes back", async () => {
    const echo = async (size: number) => {
      const [sent, connection] = [randomBytes(size), await dial(ECHO)];
      const chunks: Buffer[] = [];
      connection.end(sent);
      for await (const chunk of connection) chunks.push(chunk);
      expect(digest(Buffer.concat(chunks))).toBe(digest(sent));
    };
    await Promise.all([1, 65_536, 65_537, 8_000_000].map(echo));
  });

  test.concurrent("an exchange ends when the server does, when its reader has enough, or when it is given up", async () => {
    const exchange = (port: number, send: Buffer, receive: (chunk: Buffer) => boolean, signal = never) =>
      dialler.exchange({ sandbox, host: "127.0.0.1", port, signal }, { send, receive });
    let page = "";
    const keep = (chunk: Buffer) => {
      page += chunk;
      return false;
    };
    expect(await exchange(WEB, Buffer.from("GET / HTTP/1.0\r\n\r\n"), keep)).toEqual({});
    expect(page).toEndWith("hello\n");

    let left = 8_000_000;
    const count = (chunk: Buffer) => {
      left -= chunk.length;
      return left === 0;
    };
    expect([await exchange(ECHO, Buffer.alloc(left), count), left]).toEqual([{}, 0]);

    const controller = new AbortController();
    const giveUp = () => {
      controller.abort(new Error("given up"));
      return false;
    };
    expect((await rejectionOf(exchange(ECHO, Buffer.from("x"), giveUp, controller.signal))).message).toBe("given up");
    expect((await rejectionOf(exchange(9, Buffer.from("x"), keep))).code).toBe("ECONNREFUSED");
  });

  test.concurrent("a client that has closed its half still gets the reply", async () => {
    const connection = await dial(COUNT, (await runtime.inspect(sandbox))?.ip);
    connection.end("12345");
    expect(await textOf(connection)).toBe("5\n");
  });

  test.concurrent("the server's end arrives while the client's half is open", async () => {
    const connection = await dial(WEB);
    connection.write("GET / HTTP/1.0\r\n\r\n");
    expect((await buffer(connection.iterator({ destroyOnReturn: false }))).toString()).toEndWith("hello\n");
    expect(connection.writable).toBe(true);
    connection.destroy();
  });

  test.concurrent("a server on 127.0.0.1 refuses the pod's address", async () => {
    const ip = (await runtime.inspect(sandbox))?.ip;
    const error = await rejectionOf(dial(WEB, ip));
    expect(error).toMatchObject({ code: "ECONNREFUSED", message: `connect ECONNREFUSED ${ip}:${WEB}` });
  });

  test.concurrent("a dial that is given up rejects", async () => {
    expect((await rejectionOf(dial(ECHO, "127.0.0.1", AbortSignal.abort(new Error("late"))))).message).toBe("late");
  });

  test("a connection that is dropped unread leaves no process", async () => {
    const connection = await dial(ENDLESS);
    await eventually(() => connection.read(0) || connection.readableLength > 0);
    connection.destroy();
    await eventually(async () => (await docker.getContainer(sandbox.id).top()).Processes.length === 1);
    await eventually(async () => !(await sh("ps -o args")).includes("\nyes"));
  });
});

rootTest("root dials with a socket of its own, and leaks no descriptor", async () => {
  const descriptors = () => readdirSync("/proc/self/fd").length;
  const before = descriptors();
  for (let round = 0; round < 50; round++) {
    const connection = await runtime.dial({ sandbox, host: "127.0.0.1", port: WEB, signal: never });
    expect(connection).toBeInstanceOf(Socket);
    connection.write("GET / HTTP/1.0\r\n\r\n");
    expect(await textOf(connection)).toEndWith("hello\n");
    connection.destroy();
    await rejectionOf(runtime.dial({ sandbox, host: "127.0.0.1", port: 9, signal: never }));
  }
  await eventually(() => descriptors() <= before);
});

test("a sandbox made from another pause image still relays", async () => {
  const pauseImage = `localhost/${owner}:1`;
  const model = await docker.createContainer({ Image: BUSYBOX, Cmd: ["sleep", "600"] });
  await model.commit({ repo: pauseImage.replace(":1", ""), tag: "1" });
  await model.remove();
  const custom = await startPod(realRuntime(owner, { pauseImage }), "custom");
  try {
    expect((await runtime.inspect(custom.sandbox))?.imageID).toBe((await runtime.image(pauseImage))?.id);
    const dial = relayed.dial({ sandbox: custom.sandbox, host: "127.0.0.1", port: 9, signal: never });
    expect((await rejectionOf(dial)).code).toBe("ECONNREFUSED");
  } finally {
    await runtime.remove(custom.sandbox);
    await docker.getImage(pauseImage).remove();
  }
});

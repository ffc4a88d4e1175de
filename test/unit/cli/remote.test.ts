import { describe, expect, test } from "bun:test";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { PassThrough, Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { commandIndex } from "../../../cli/args/command-table";
import { parseAddress } from "../../../cli/remote/address";
import { encodeFrame, readFrames } from "../../../cli/remote/frames";
import { type Channel, Link, WINDOW_BYTES } from "../../../cli/remote/link";
import { forServer } from "../../../cli/sync/client-inputs";
import { Failure } from "../../../core/lib/errors";

describe("--host", () => {
  test.each([
    ["ssh://server", { host: "server" }],
    ["ssh://me@corp.example@server.example:2222/", { user: "me@corp.example", host: "server.example", port: "2222" }],
    ["ssh://root@[2001:db8::1]:22", { user: "root", host: "2001:db8::1", port: "22" }],
  ])("takes %s", (text, address) => expect(parseAddress(text)).toEqual(address));

  test.each([
    "",
    "server",
    "tcp://a",
    "ssh://-oX=y",
    "ssh://-l@a",
    "ssh://a;b",
    "ssh://a:0",
    "ssh://a:70000",
    "ssh://a/b",
  ])("refuses %j", (text) => expect(() => parseAddress(text)).toThrow("--host takes ssh://USER@SERVER"));

  test("does not repeat a password", () => {
    expect(() => parseAddress("ssh://me:hunter2@server")).toThrow(/^(?!.*hunter2)/);
  });

  test("may come before the command, as may --sudo", () => {
    expect(commandIndex(["--host", "ssh://a", "--sudo", "status", "web"])).toBe(3);
  });
});

test("a frame that is cut off at any byte is never delivered", async () => {
  const [first, second] = [encodeFrame(1, 1, Buffer.from("one")), encodeFrame(1, 2, Buffer.from("two"))];
  const bytes = Buffer.concat([first, second]);
  for (let length = 0; length <= bytes.length; length++) {
    const source = Readable.from([...bytes.subarray(0, length)].map((byte) => Buffer.of(byte)));
    const payloads = (await Array.fromAsync(readFrames(source))).map(({ payload }) => String(payload));
    expect(payloads).toEqual(length === bytes.length ? ["one", "two"] : length >= first.length ? ["one"] : []);
  }
});

describe("a link", () => {
  function linkTo(answer: (request: string, channel: Channel) => Promise<unknown>) {
    const [up, down] = [new PassThrough(), new PassThrough()];
    const client = new Link((bytes) => up.write(bytes));
    void client.read(down);
    void new Link((bytes) => down.write(bytes)).read(up, answer);
    return client;
  }

  test("holds back a channel that is not read, and lets the others pass", async () => {
    const data = randomBytes(3 * WINDOW_BYTES);
    const link = linkTo(async (request, channel) => (request === "big" ? void channel.end(data) : request));
    const big = link.open("big");
    await big.reply;
    expect(await link.open("small").reply).toBe("small");
    expect(big.readableLength).toBe(WINDOW_BYTES);
    expect((await buffer(big)).equals(data)).toBe(true);
  });

  test("delivers what a peer sent before it hung up", async () => {
    const closed = Promise.withResolvers();
    const link = linkTo(async (request, channel) => {
      if (request === "page") channel.end("whole", () => channel.destroy()).on("close", closed.resolve);
    });
    const page = link.open("page");
    await closed.promise;
    await link.open("later").reply;
    expect(String(await buffer(page))).toBe("whole");
  });

  test("carries a failure with its kind, and fails a stream that breaks off", async () => {
    const link = linkTo(async (request, channel) => {
      if (request === "refused") throw new Failure("no-engine", "no engine");
      channel.write("half", () => channel.destroy());
    });
    await expect(link.open("refused").reply).rejects.toMatchObject({ kind: "no-engine", message: "no engine" });
    await expect(buffer(link.open("broken"))).rejects.toThrow("closed the connection");
  });

  test("fails open and later calls when it is lost", async () => {
    const link = linkTo(() => new Promise(() => {}));
    const waiting = once(link.open("never"), "error");
    link.lose(new Error("gone"));
    expect(String(await waiting)).toContain("gone");
    await expect(link.open("late").reply).rejects.toThrow("gone");
  });
});

test("a client's paths are marked, and it answers only for clients' files", () => {
  const project = { name: "shop", folder: "/srv/shop" };
  const files = ["/srv/shop/web.yaml", "stdin"].map((origin) => ({ origin, declarations: [], project }));
  const folders = [{ path: "/srv/shop", recursive: false }];
  const inputs = { files, folders, skippedFiles: ["/srv/shop/a.json"], notes: [], passedOver: [], failures: [] };
  const [here, gone] = [`client:${import.meta.path}`, `client:${import.meta.path}.gone`];
  const { clientFiles, ...sent } = forServer(inputs, [here, gone, import.meta.path, "stdin"]);
  expect(sent).toMatchObject({
    files: [{ origin: "client:/srv/shop/web.yaml", project: { folder: "client:/srv/shop" } }, { origin: "stdin" }],
    folders: [{ path: "client:/srv/shop" }],
    skippedFiles: ["client:/srv/shop/a.json"],
  });
  expect(clientFiles).toEqual({ [here]: { exists: true }, [gone]: { exists: false } });
});

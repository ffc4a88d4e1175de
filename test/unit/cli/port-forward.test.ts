import { describe, expect, test } from "bun:test";
import type { Socket } from "node:net";
import { parseAddresses, parsePortPair, remotePortOf } from "../../../cli/port-forward/arguments";
import { SharedView } from "../../../cli/port-forward/shared-view";
import { splice } from "../../../core/lib/splice";
import type { Pod } from "../../../core/model/pod";
import { eventually } from "../../support/eventually";
import { idle, pod } from "../../support/pods";
import { closed, dial, exchange, listen, readAll } from "../../support/sockets";

describe("arguments", () => {
  test.each([
    ["80", undefined, 80],
    ["8080:80", 8080, 80],
    [":80", 0, 80],
    ["0:65535", 0, 65535],
    ["9000:web-2", 9000, "web-2"],
  ])("%s is a pair of ports", (text, local, remote) => {
    expect(parsePortPair(text)).toEqual({ local, remote });
  });

  test.each(["", ":", "80:", "0", "80:-1", "65536", "70000:80", "http:80", "1:2:3", "80/udp"])("%p is not", (text) => {
    expect(() => parsePortPair(text)).toThrow(`"${text}" is `);
  });

  test("a port's name must exist, and be of TCP", () => {
    const ports = [
      { name: "http", containerPort: 80 },
      { name: "dns", containerPort: 53, protocol: "UDP" },
    ];
    const web = pod("web", { containers: [idle("main", { ports })] }) as Pod;
    expect(remotePortOf(web, "http")).toBe(80);
    expect(() => remotePortOf(web, "dns")).toThrow("only TCP");
    expect(() => remotePortOf(web, "htp")).toThrow("It has: http, dns");
  });

  test("localhost may do without ::1, unless that is named too", () => {
    const loopback = (required: boolean) => [
      { host: "127.0.0.1", required: true },
      { host: "::1", required },
    ];
    expect(parseAddresses([])).toEqual(loopback(false));
    expect(parseAddresses(["127.0.0.1,::1", "localhost"])).toEqual(loopback(true));
    expect(() => parseAddresses(["my-host"])).toThrow('not "my-host"');
  });
});

describe("the shared view", () => {
  function numberedViews() {
    let opened = 0;
    return new SharedView(async () => ++opened);
  }

  test("is replaced once for all who fail on it, and then kept", async () => {
    const shared = numberedViews();
    const needsNewView = () =>
      shared.run(async (view) => (view === 1 ? Promise.reject(new Error("agent gone")) : view));
    expect(await Promise.all([needsNewView(), needsNewView()])).toEqual([2, 2]);
    expect(await needsNewView()).toBe(2);
  });

  test("gives up after the second try", async () => {
    await expect(numberedViews().run((view) => Promise.reject(new Error(`view ${view}`)))).rejects.toThrow("view 2");
  });
});

describe("splice", () => {
  async function through(onConnection: (socket: Socket) => void) {
    const stack = new DisposableStack();
    const server = stack.use(await listen(onConnection));
    const proxy = stack.use(await listen(async (socket) => splice(socket, await dial(server.port))));
    const client = await dial(proxy.port);
    const drained = () => eventually(() => proxy.sockets.size + server.sockets.size === 0);
    return { client, drained, [Symbol.dispose]: () => stack.dispose() };
  }

  test("passes a half-close on, and all of the reply back", async () => {
    using route = await through(async (socket) => socket.end(String(await readAll(socket)).repeat(5_000_000)));
    expect((await exchange(route.client, "ab")).length).toBe(10_000_000);
    await route.drained();
  });

  test("passes a reset on as a reset", async () => {
    using route = await through((socket) => socket.once("data", () => socket.resetAndDestroy()));
    route.client.resume().write("boom");
    await closed(route.client);
    expect(route.client.errored).toMatchObject({ code: "ECONNRESET" });
    await route.drained();
  });
});

import { expect, test } from "bun:test";
import { mkdtempSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { decode } from "dns-packet";
import { startNameServer } from "../../../core/dns/server/name-server";
import { framed, frameReader } from "../../../core/dns/server/wire";
import { ask, query, upstreamServer } from "../../support/dns";
import { eventually } from "../../support/eventually";

const [LOOPBACK, WEB] = ["127.0.0.1", "web.default.svc.cluster.local"];
const zoneText = (data, clients = [LOOPBACK]) =>
  JSON.stringify({ domain: "cluster.local", ranges: [], clients, records: [{ name: WEB, type: "A", data }] });

/** A port that is free for TCP may be taken for UDP, so each server may need another try. */
const onFreePort = (start) => eventually(() => start(20_000 + Math.floor(Math.random() * 10_000)));

async function serving() {
  const cleanUp = new DisposableStack();
  const folder = mkdtempSync(join(tmpdir(), "pw-zone-"));
  cleanUp.defer(() => rmSync(folder, { recursive: true }));
  const zonePath = join(folder, "zone.json");
  const write = (text) => {
    writeFileSync(join(folder, ".draft"), text);
    renameSync(join(folder, ".draft"), zonePath);
  };
  write(zoneText("10.96.0.7"));
  const upstream = cleanUp.use(await onFreePort((port) => upstreamServer(LOOPBACK, port, { "a.test": "192.0.2.9" })));
  const warnings: string[] = [];
  const port = await onFreePort(async (port) => {
    const listen = { hostname: LOOPBACK, port };
    const options = { zonePath, listen, upstream: { servers: [LOOPBACK], port: upstream.port }, ownSubnets: [] };
    cleanUp.defer(await startNameServer({ ...options, warn: (message) => warnings.push(message) }));
    return port;
  });
  const lookUp = async (name, transport = "udp") => {
    const { id, rcode, answers } = await ask(LOOPBACK, port, query(name), transport);
    expect(id).toBe(7);
    return answers[0]?.data ?? rcode;
  };
  return Object.assign(cleanUp, { port, write, upstream, warnings, lookUp });
}

test.each(["udp", "tcp"])("over %s it answers, forwards, and fails when its upstream is closed", async (transport) => {
  using server = await serving();
  expect(await server.lookUp(WEB, transport)).toBe("10.96.0.7");
  expect(await server.lookUp("a.test", transport)).toBe("192.0.2.9");
  expect(await server.lookUp("b.test", transport)).toBe("NXDOMAIN");
  expect(server.upstream.asked).toEqual(["a.test", "b.test"]);
  server.upstream[Symbol.dispose]();
  expect(await server.lookUp("a.test", transport)).toBe("SERVFAIL");
});

test("the next reply follows a new zone file, or else the last good one", async () => {
  using server = await serving();
  server.write(zoneText("10.96.0.8"));
  expect(await server.lookUp(WEB)).toBe("10.96.0.8");
  server.write("{");
  expect([await server.lookUp(WEB), await server.lookUp(WEB)]).toEqual(["10.96.0.8", "10.96.0.8"]);
  expect(server.warnings).toEqual([expect.stringContaining("The last good one is served")]);
  server.write(zoneText("10.96.0.8", []));
  await expect(server.lookUp(WEB, "tcp")).rejects.toThrow();
});

test("a TCP client may send several queries at once, and close its side", async () => {
  using server = await serving();
  const socket = connect(server.port, LOOPBACK);
  socket.end(Buffer.concat([WEB, "a.test", WEB].map((name) => framed(query(name)))));
  const replies = frameReader()(Buffer.concat(await Array.fromAsync(socket)));
  const addresses = replies.map((reply) => decode(reply).answers[0].data);
  expect(addresses.sort()).toEqual(["10.96.0.7", "10.96.0.7", "192.0.2.9"]);
});

test("a UDP client that has gone costs the next one nothing", async () => {
  using server = await serving();
  for (let round = 0; round < 50; round++) {
    const gone = await Bun.udpSocket({ connect: { hostname: LOOPBACK, port: server.port } });
    gone.send(query(WEB));
    gone.close();
    expect(await server.lookUp(WEB)).toBe("10.96.0.7");
  }
});

test("forwarded queries that share sockets get their own replies, and the sockets close afterwards", async () => {
  using server = await serving();
  // Other tests may run in this process, so only the sockets to this upstream are counted.
  const remote = `0100007F:${server.upstream.port.toString(16).toUpperCase().padStart(4, "0")}`;
  const sockets = () =>
    readFileSync("/proc/net/udp", "utf8")
      .split("\n")
      .filter((line) => line.trim().split(/\s+/)[2] === remote);
  const names = Array.from({ length: 20 }, (_, index) => (index % 2 ? "a.test" : "b.test"));
  for (let round = 0; round < 20; round++) {
    const found = await Promise.all(names.map((name) => server.lookUp(name)));
    expect(found).toEqual(names.map((name) => (name === "a.test" ? "192.0.2.9" : "NXDOMAIN")));
  }
  await eventually(() => sockets().length === 0);
});

test("a message may arrive byte by byte", () => {
  const read = frameReader();
  const messages = [query(WEB), query("a.test")];
  expect([...Buffer.concat(messages.map(framed))].flatMap((byte) => read(Buffer.from([byte])))).toEqual(messages);
});

import { expect, test } from "bun:test";
import { decode, encode } from "dns-packet";
import fc from "fast-check";
import { Authority } from "../../../core/dns/server/authority";
import { respond } from "../../../core/dns/server/responder";
import { query } from "../../support/dns";

const svc = (name) => `${name}.default.svc.cluster.local`;
const srv = (name, target) => ({ name, type: "SRV", data: { priority: 0, weight: 100, port: 80, target } });
const authority = new Authority(
  {
    domain: "cluster.local",
    ranges: ["10.96.0.0/20"],
    clients: ["192.0.2.1"],
    records: [
      { name: svc("web"), type: "A", data: "10.96.0.7" },
      { name: "7.0.96.10.in-addr.arpa", type: "PTR", data: svc("web") },
      srv(svc("_http._tcp.web"), svc("web")),
      { name: svc("inner"), type: "CNAME", data: svc("web") },
      { name: svc("outer"), type: "CNAME", data: "db.example.test" },
      { name: svc("dangling"), type: "CNAME", data: svc("gone") },
      { name: svc("loop"), type: "CNAME", data: svc("loop") },
      ...Array.from({ length: 100 }, (_, index) => ({ name: svc("many"), type: "A", data: `172.17.1.${index}` })),
    ],
  },
  ["172.17.0.2/16"],
);

const edns = (fields) => ({ additionals: [{ name: ".", type: "OPT", ...fields }] });
const found = (message) => {
  const { id, questions } = decode(message);
  return encode({ id, type: "response", questions, answers: [{ ...questions[0], data: "192.0.2.9" }] });
};

async function send(message, { address = "172.17.0.3", transport = "udp", upstream = found } = {}) {
  const forwarded = [];
  const forward = async (onward) => {
    forwarded.push(decode(onward).questions[0].name);
    return upstream(onward);
  };
  const bytes = await respond(message, { address, transport }, authority, forward);
  const reply = bytes && decode(bytes);
  return { ...reply, bytes, forwarded, data: reply?.answers.map(({ data }) => data.target ?? data) };
}

test.each([
  [svc("web"), "A", "NOERROR", ["10.96.0.7"]],
  ["WEB.Default.svc.CLUSTER.local", "A", "NOERROR", ["10.96.0.7"]],
  [svc("web"), "AAAA", "NOERROR", []],
  [svc("web"), "UNKNOWN_65", "NOERROR", []],
  [svc("_http._tcp.web"), "SRV", "NOERROR", [svc("web")]],
  [svc("_http._udp.web"), "SRV", "NXDOMAIN", []],
  [svc("gone"), "A", "NXDOMAIN", []],
  ["example.test.cluster.local", "A", "NXDOMAIN", []],
  ["default.svc.cluster.local", "A", "NOERROR", []],
  ["172-17-0-9.shop.pod.cluster.local", "A", "NOERROR", ["172.17.0.9"]],
  ["172-17-0-999.shop.pod.cluster.local", "A", "NXDOMAIN", []],
  ["7.0.96.10.in-addr.arpa", "PTR", "NOERROR", [svc("web")]],
  ["8.0.96.10.in-addr.arpa", "PTR", "NXDOMAIN", []],
  ["9.0.17.172.in-addr.arpa", "PTR", "NXDOMAIN", []],
  [svc("inner"), "A", "NOERROR", [svc("web"), "10.96.0.7"]],
  [svc("outer"), "CNAME", "NOERROR", ["db.example.test"]],
  [svc("dangling"), "A", "NXDOMAIN", [svc("gone")]],
  [svc("loop"), "A", "SERVFAIL", []],
  ["cluster.local", "AXFR", "REFUSED", []],
])("%s %s is answered here, with %s", async (name, type, rcode, data) => {
  const questions = [{ name, type }];
  expect(await send(query(name, type))).toMatchObject({ id: 7, rcode, data, questions, flag_ra: true, forwarded: [] });
});

test("a negative reply says how long it holds, and an SRV reply has its target's address", async () => {
  for (const message of [query(svc("gone")), query(svc("web"), "AAAA")])
    expect((await send(message)).authorities).toMatchObject([{ type: "SOA", data: { minimum: 5 } }]);
  const { additionals } = await send(query(svc("_http._tcp.web"), "SRV"));
  expect(additionals).toMatchObject([{ name: svc("web"), data: "10.96.0.7" }]);
});

test.each(["example.test", "notcluster.local", "1.2.0.192.in-addr.arpa"])("%s is forwarded", async (name) => {
  expect(await send(query(name))).toMatchObject({ data: ["192.0.2.9"], forwarded: [name] });
  expect(await send(query(name), { upstream: () => undefined })).toMatchObject({ id: 7, rcode: "SERVFAIL" });
});

test("an ExternalName is followed, and only the outside name is forwarded", async () => {
  expect(await send(query(svc("outer")))).toMatchObject({
    rcode: "NOERROR",
    data: ["db.example.test", "192.0.2.9"],
    forwarded: ["db.example.test"],
  });
  for (const upstream of [() => undefined, (message) => found(message).subarray(0, -2 - 4 - 2)])
    expect((await send(query(svc("outer")), { upstream })).rcode).toBe("SERVFAIL");
});

test.each([
  ["plain UDP", {}, "udp", 512, 29],
  ["EDNS", edns({ udpPayloadSize: 4096 }), "udp", 1232, 73],
  ["TCP", {}, "tcp", 65_535, 100],
])("a long reply over %s has as many addresses as fit", async (_case, more, transport, room, count) => {
  const { bytes, data, flag_tc, additionals } = await send(query(svc("many"), "A", more), { transport });
  expect(bytes.length).toBeLessThanOrEqual(room);
  expect([new Set(data).size, flag_tc, additionals.length]).toEqual([count, count < 100, more.additionals ? 1 : 0]);
});

test("replies begin at different addresses", async () => {
  const replies = await Promise.all(Array.from({ length: 20 }, () => send(query(svc("many")))));
  expect(new Set(replies.map(({ data }) => data[0])).size).toBeGreaterThan(1);
});

test("the node and pods get a reply, and another host gets none", async () => {
  expect((await send(query(svc("web")), { address: "192.0.2.1" })).data).toEqual(["10.96.0.7"]);
  for (const name of [svc("web"), "example.test"])
    expect(await send(query(name), { address: "192.0.2.2" })).toMatchObject({ bytes: undefined, forwarded: [] });
});

test("what is not a standard query gets an error, or nothing", async () => {
  const twice = { questions: ["example.test", svc("web")].map((name) => ({ name, type: "A" })) };
  expect(await send(query("", "A", twice))).toMatchObject({ rcode: "FORMERR", forwarded: [] });
  expect((await send(query(svc("web")).subarray(0, 20))).rcode).toBe("FORMERR");
  expect((await send(query(svc("web"), "A", { flags: 5 << 11 }))).rcode).toBe("NOTIMP");
  expect((await send(query(svc("web"), "A", edns({ ednsVersion: 1 })))).additionals[0].extendedRcode).toBe(1);
  expect((await send(found(query("example.test")))).bytes).toBeUndefined();
});

test("no damaged query throws", async () => {
  const whole = query(svc("_http._tcp.web"), "SRV", edns({}));
  const damage = fc.array(fc.tuple(fc.nat(whole.length - 1), fc.nat(255)), { maxLength: 4 });
  await fc.assert(
    fc.asyncProperty(damage, async (changes) => {
      const message = Buffer.from(whole);
      for (const [offset, byte] of changes) message[offset] = byte;
      const reply = await respond(message, { address: "172.17.0.3", transport: "udp" }, authority, async () => {});
      if (reply) expect(reply.readUInt16BE(0)).toBe(message.readUInt16BE(0));
    }),
    { seed: 1, numRuns: 3000 },
  );
});

test("a cluster's name with a search domain of the machine does not exist, and is not forwarded", async () => {
  expect(await send(query(`${svc("web")}.lan`))).toMatchObject({ rcode: "NXDOMAIN", forwarded: [] });
  expect(await send(query("cluster.local.example.test"))).toMatchObject({ forwarded: ["cluster.local.example.test"] });
});

import { expect, test } from "bun:test";
import { decode, encode } from "dns-packet";
import { Forwarder, MOST_OPEN } from "../../../core/dns/server/forwarder";
import { query } from "../../support/dns";
import { FakeClock } from "../../support/fake-clock";

const RCODES = { answers: 0, fails: 2, denies: 3, refuses: 5 };

/** A server's name says what it does, such as `answers`, `answers 1500` (after that many ms), `silent` or `closed`. */
function forwarding(servers: string[]) {
  const clock = new FakeClock();
  const asked: string[] = [];
  const open = new Set();
  const exchange = (message, server, _transport, done) => {
    const [does, delayMs = 1] = server.split(" ");
    const reply = does in RCODES ? encode({ ...decode(message), type: "response", flags: RCODES[does] }) : undefined;
    const cancel = clock.after(Number(delayMs), () => does === "silent" || done(reply));
    asked.push(server);
    open.add(cancel);
    return () => {
      open.delete(cancel);
      cancel();
    };
  };
  const forwarder = new Forwarder(servers, exchange, clock);
  const forward = (address = "172.17.0.3") => forwarder.forward(query("example.test"), { address, transport: "udp" });
  const outcome = async () => {
    const begun = clock.now();
    const ending = forward().then((reply) => [reply && decode(reply).rcode, clock.now() - begun]);
    await clock.advance(5000);
    return ending;
  };
  return { clock, asked, open, forward, outcome };
}

test.each([
  [[], undefined, 0],
  [["answers", "fails"], "NOERROR", 1],
  [["denies", "answers"], "NXDOMAIN", 1],
  [["closed", "answers"], "NOERROR", 2],
  [["refuses", "fails", "answers"], "NOERROR", 3],
  [["silent", "answers"], "NOERROR", 1001],
  [["answers 1500", "silent"], "NOERROR", 1500],
  [["refuses", "closed"], "REFUSED", 2],
  [["closed"], undefined, 1],
  [["silent", "silent 2"], undefined, 4500],
])("with the servers %j the result is %s after %d ms, and no socket stays open", async (servers, rcode, ms) => {
  const { outcome, open } = forwarding(servers);
  expect(await outcome()).toEqual([rcode, ms]);
  expect(open.size).toBe(0);
});

test("the server that answered is asked first from then on", async () => {
  const { outcome, asked } = forwarding(["silent", "answers"]);
  await outcome();
  expect(await outcome()).toEqual(["NOERROR", 1]);
  expect(asked).toEqual(["silent", "answers", "answers"]);
});

test("open queries are bounded, and one client cannot take them all", async () => {
  const { forward, open, clock } = forwarding(["silent"]);
  for (const [client, total] of [
    ["a", MOST_OPEN.ofOneClient],
    ["b", MOST_OPEN.all],
    ["c", MOST_OPEN.all],
  ]) {
    for (let count = 0; count < MOST_OPEN.all; count++) void forward(client);
    expect(open.size).toBe(total);
  }
  await clock.advance(5000);
  void forward("a");
  expect(open.size).toBe(1);
});

import { describe, expect, test } from "bun:test";
import { X509Certificate } from "node:crypto";
import { readdirSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { MINUTE, SECOND } from "../../../core/lib/clock";
import { authority, Bench, certManager, clusterIssuer, DAY, secret, site, tlsSecret } from "./certificates-bench";

const [SHOP, BLOG, ANY] = ["shop.example.com", "blog.example.com", "*.example.com"];
const LE = clusterIssuer("le");
const STAGING = clusterIssuer("staging", { server: "https://staging.example.net/directory" });
const DNS = clusterIssuer("dns", { solvers: [{ dns01: { rfc2136: { nameserver: "ns.example.net" } } }] });
const certificate = (name, dnsNames, issuer, metadata = {}) =>
  certManager(
    "Certificate",
    name,
    { secretName: name, dnsNames, issuerRef: { name: issuer, kind: "ClusterIssuer" } },
    metadata,
  );

function running(objects, ...sites) {
  const bench = new Bench();
  bench.declare(objects, ...sites);
  bench.startProxy("a1");
  return bench;
}

describe("Secrets", () => {
  test("a Secret's certificate is loaded, and so is the one that replaces it", async () => {
    using bench = new Bench();
    for (const pair of [bench.pair([SHOP]), bench.pair([ANY], 30)]) {
      bench.declare([tlsSecret("tls", pair)], site("shop", [SHOP], { secret: "tls" }));
      expect(bench.loaded).toEqual([pair.cert.trim()]);
      expect(bench.view(SHOP)).toEqual({
        source: "secret",
        expiresAt: Date.parse(new X509Certificate(pair.cert).validTo),
      });
    }
  });

  test.each([
    ["tls.crt holds no PEM certificate", (pair) => ({ ...pair, cert: "text" })],
    ["tls.key holds no unencrypted PEM private key", (pair) => ({ ...pair, key: "/etc/key" })],
    ["tls.key is not the key of the certificate", (pair) => ({ ...pair, key: authority.key })],
    [`is not for ${SHOP}`, () => authority.issue(BLOG)],
  ])("a Secret is not loaded, and nothing is ordered, if %s", (problem, damage) => {
    using bench = new Bench();
    bench.settings.acmeEmail = "me@example.com";
    bench.declare([tlsSecret("tls", damage(bench.pair([SHOP])))], site("shop", [SHOP], { secret: "tls" }));
    bench.startProxy("a1");
    expect([bench.loaded, bench.orders]).toEqual([[], []]);
    expect(bench.view(SHOP)).toEqual({ source: "none", problem: expect.stringContaining(problem) });
  });

  test("an expired certificate is served, with a problem", async () => {
    using bench = new Bench();
    bench.declare([tlsSecret("tls", bench.pair([SHOP], 1))], site("shop", [SHOP], { secret: "tls" }));
    bench.clock.step(2 * DAY);
    expect(bench.view(SHOP)).toMatchObject({ source: "secret", problem: "the certificate has expired" });
  });

  test("the next process has the same default certificate, and the store has no key in the clear", async () => {
    using bench = new Bench();
    const { stores } = bench.certificates.config().tls;
    await bench.nextProcess();
    expect(bench.certificates.config().tls.stores).toEqual(stores);
    expect(JSON.stringify(bench.store.setting("certificates"))).not.toContain("PRIVATE KEY");
  });
});

describe("two apps", () => {
  test("a Secret that also names another app's host is refused, whether or not that host has a certificate", async () => {
    using bench = new Bench();
    const [own, greedy] = [bench.pair([SHOP]), bench.pair([BLOG, SHOP])];
    const sites = [site("blog", [BLOG], { secret: "greedy" }), site("shop", [SHOP], { secret: "own" })];
    bench.declare([tlsSecret("greedy", greedy)], ...sites);
    expect(bench.loaded).toEqual([]);
    bench.declare([tlsSecret("greedy", greedy), tlsSecret("own", own)], ...sites);
    expect(bench.loaded).toEqual([own.cert.trim()]);
    expect(bench.view(BLOG).problem).toContain(`also for ${SHOP}, which app shop has`);
    expect(bench.view(SHOP).problem).toBeUndefined();
  });

  test("a common name counts, also behind a comma", async () => {
    using bench = new Bench();
    const sly = authority.issue(`x,${SHOP}.`, [], { hosts: [BLOG] });
    bench.declare([tlsSecret("sly", sly)], site("blog", [BLOG], { secret: "sly" }), site("shop", [SHOP]));
    expect(bench.loaded).toEqual([]);
  });

  test("a certificate that is in use, and its successor, stay when another app takes up one of its names", async () => {
    using bench = new Bench();
    const shop = site("shop", [SHOP], { secret: "first" });
    bench.declare([tlsSecret("first", bench.pair([SHOP, BLOG]))], shop);
    await bench.nextProcess();
    const renewed = bench.pair([SHOP, BLOG]);
    bench.declare(
      [tlsSecret("first", renewed), tlsSecret("late", bench.pair([BLOG]))],
      shop,
      site("blog", [BLOG], { secret: "late" }),
    );
    expect(bench.loaded).toEqual([renewed.cert.trim()]);
    expect(bench.view(BLOG).problem).toContain("which app shop has");
  });

  test("on a host that they share, the first keeps the certificate", async () => {
    using bench = new Bench();
    const first = bench.pair([SHOP]);
    const objects = [tlsSecret("z", first), tlsSecret("a", bench.pair([SHOP]))];
    bench.declare(objects, site("z", [SHOP], { secret: "z" }));
    bench.declare(objects, site("a", [SHOP], { secret: "a" }), site("z", [SHOP], { secret: "z" }));
    expect(bench.loaded).toEqual([first.cert.trim()]);
  });

  test("each may have a copy of one certificate", async () => {
    using bench = new Bench();
    const pair = bench.pair([SHOP, BLOG]);
    bench.declare(
      [tlsSecret("a", pair), tlsSecret("b", pair)],
      site("shop", [SHOP], { secret: "a" }),
      site("blog", [BLOG], { secret: "b" }),
    );
    expect(bench.loaded).toHaveLength(1);
  });

  test("one cannot name the issuer of the other's host", async () => {
    using bench = running(
      [STAGING, certificate("c", [SHOP], "staging")],
      site("blog", [SHOP], { issuer: "staging", routed: [BLOG] }),
      site("shop", [SHOP]),
    );
    expect(bench.orders).toEqual([]);
  });

  test("one's wildcard does not keep the other from getting its own certificate", async () => {
    using bench = new Bench();
    bench.declare(
      [LE, tlsSecret("any", bench.pair([ANY]))],
      site("blog", [BLOG], { secret: "any" }),
      site("shop", [SHOP], { issuer: "le" }),
    );
    bench.startProxy("a1");
    expect(bench.orders).toMatchObject([{ names: [SHOP], isForced: true }]);
  });
});

describe("what is ordered", () => {
  test("with no issuer and no e-mail address, nothing", async () => {
    using bench = running([], site("shop", [SHOP], { issuer: "le" }), site("blog", [BLOG], { certResolver: "le" }));
    expect(bench.orders).toEqual([]);
    expect(bench.view(SHOP).problem).toBe("ClusterIssuer le is not found. Sync it, or set --acme-email");
    expect(bench.view(BLOG).problem).toContain("certResolver le is unknown");
  });

  test("with an e-mail address, each public host that has no Secret and no issuer", async () => {
    using bench = new Bench();
    bench.settings.acmeEmail = "me@example.com";
    bench.declare(
      [tlsSecret("own", bench.pair(["own.example.org"]))],
      site("shop", [SHOP, "nas.lan", "*.example.net"], { secret: "absent" }),
      site("blog", [BLOG], { issuer: "absent" }),
      site("own", ["own.example.org"], { secret: "own", issuer: "absent" }),
    );
    bench.startProxy("a1");
    expect(bench.ordered).toEqual([BLOG, SHOP]);
    expect(bench.view("nas.lan").problem).toContain("covers only public names");
    expect(bench.view("*.example.net").problem).toContain("needs an issuer with a dns01 solver");
  });

  test("an annotation, a certResolver and a Certificate each lead to their issuer", async () => {
    const own = certManager("Issuer", "own", LE.spec);
    using bench = running(
      [LE, own, certificate("c", ["c.example.com", "unused.example.com"], "le")],
      site("a", ["a.example.com"], { annotations: { "cert-manager.io/issuer": "own" } }),
      site("b", ["b.example.com"], { certResolver: "le" }),
      site("c", ["c.example.com", "d.example.com"], { secret: "c" }),
    );
    expect(bench.ordered).toEqual(["a.example.com", "b.example.com", "c.example.com"]);
    expect(bench.view("d.example.com").problem).toContain("does not have d.example.com in its dnsNames");
  });

  test("a wildcard Certificate of another namespace serves the hosts that it covers, in one order with its domain", async () => {
    using bench = new Bench();
    bench.settings.acmeEmail = "me@example.com";
    bench.declare(
      [DNS, certificate("any", [ANY], "dns", { namespace: "cert-manager" })],
      site("shop", [SHOP], { secret: "any" }),
      site("blog", [BLOG, "example.com"], { issuer: "dns" }),
    );
    bench.startProxy("a1");
    expect(bench.ordered).toEqual([`${ANY} example.com`]);
    bench.issue("a1", bench.orders[0]);
    expect(bench.view(SHOP)).toEqual({ source: "acme", expiresAt: expect.any(Number) });
  });

  test("nothing while two proxies run, since either may get the challenge", async () => {
    using bench = running([LE], site("shop", [SHOP], { issuer: "le" }));
    bench.startProxy("a2", false);
    expect(bench.orders).toEqual([]);
  });
});

describe("a failing name", () => {
  const failing = () => running([LE], site("shop", [SHOP, BLOG], { issuer: "le" }));
  const orderOf = (bench) => bench.orders.find(({ names }) => names[0] === SHOP);

  test("is tried four times in the first hour, and holds no other name back", async () => {
    using bench = failing();
    const tries = [];
    for (let minute = 0; minute < 60; minute++) {
      const order = orderOf(bench);
      if (order) tries.push(minute);
      if (order) bench.refuse(order, "Invalid response: 404");
      if (minute === 1) bench.issue("a1", bench.orders[0]);
      await bench.clock.advance(MINUTE);
    }
    expect(tries).toEqual([0, 5, 15, 35]);
    expect(bench.view(SHOP).problem).toMatch(
      /^the order failed: unauthorized: Invalid response: 404\. The next try is at 2/,
    );
    expect(bench.view(BLOG)).toMatchObject({ source: "acme", problem: undefined });
  });

  test("is in the file for one reload, since each certificate that arrives is another", async () => {
    using bench = failing();
    bench.certificates.noteLoaded(bench.certificates.config());
    expect(bench.orders).toEqual([]);
    await bench.nextProcess();
    expect(bench.orders).toEqual([]);
    bench.startProxy("a1");
    expect(bench.ordered).toEqual([BLOG, SHOP]);
  });

  test("is taken out of the file by itself", async () => {
    using bench = failing();
    let changes = 0;
    bench.certificates.changes.listen(() => changes++);
    bench.refuse(orderOf(bench), "no");
    await bench.clock.advance(SECOND);
    expect(changes).toBe(1);
    await bench.clock.advance(5 * MINUTE);
    expect(changes).toBe(2);
  });

  test("backs off in a later process, and after it was removed and put back, until the proxy is restarted", async () => {
    using bench = failing();
    const order = orderOf(bench);
    bench.refuse(order, "no");
    await bench.nextProcess({ isAgent: false });
    expect(bench.ordered).toEqual([BLOG]);
    bench.declare([LE]);
    bench.declare([LE], site("shop", [SHOP], { issuer: "le" }));
    bench.log.length = 0;
    await bench.nextProcess({ isAgent: false });
    expect(bench.ordered).toEqual([]);
    bench.startProxy("a2");
    expect(bench.ordered).toEqual([SHOP]);
  });

  test("fails when the log says nothing for a quarter of an hour", async () => {
    using bench = failing();
    expect(bench.orders).toHaveLength(2);
    await bench.clock.advance(16 * MINUTE);
    expect(bench.orders).toEqual([]);
    expect(bench.view(SHOP).problem).toContain("the proxy's log has no result of it");
  });

  test("has no Secret's value in its reason", async () => {
    using bench = running([LE, secret("dns", { token: "s3cr3t-token" })], site("shop", [SHOP], { issuer: "le" }));
    bench.refuse(orderOf(bench), "bad token s3cr3t-token");
    await bench.nextProcess();
    expect(bench.view(SHOP).problem).toContain("bad token [hidden]");
  });

  test("tells of a failed renewal", async () => {
    using bench = failing();
    const order = orderOf(bench);
    bench.issue("a1", order);
    bench.clock.step(61 * DAY);
    bench.refuse(order, "gone", `Error renewing ACME certificate: {${SHOP} []}`);
    await bench.nextProcess();
    expect(bench.view(SHOP).problem).toMatch(/^the renewal failed at .*: unauthorized: gone$/);
  });
});

describe("the proxy's storage", () => {
  const shop = site("shop", [SHOP], { issuer: "le" });

  test("passes to the next proxy with its account, in files that only their owner reads", async () => {
    using bench = running([LE], shop);
    const [order] = bench.orders;
    bench.issue("a1", order);
    bench.startProxy("a2");
    expect([bench.orders, bench.loaded, bench.heldBy("a2"), bench.replacements]).toEqual([[], [], [SHOP], 0]);
    expect(bench.storage("a2")[order.resolver].Account).toEqual({ Email: "" });
    bench.startProxy("a3");
    const modes = readdirSync(bench.folder)
      .sort()
      .map((name) => [name, statSync(join(bench.folder, name)).mode & 0o777]);
    expect(modes).toEqual([
      ["a2.json", 0o600],
      ["a3.json", 0o600],
      ["archive.json", 0o600],
    ]);
  });

  test("a certificate that the old proxy gets during a rollout is served, and handed to a third proxy", async () => {
    using bench = running([LE], shop);
    const [order] = bench.orders;
    bench.startProxy("a2", false);
    const cert = bench.issue("a1", order);
    bench.proxies = [{ ...bench.proxies[1], isSettled: true }];
    expect([bench.loaded, bench.orders, bench.replacements]).toEqual([[cert], [], 1]);
    bench.startProxy("a3");
    expect([bench.loaded, bench.orders, bench.heldBy("a3"), bench.replacements]).toEqual([[], [], [SHOP], 1]);
  });

  test.each([true, false])(
    "a move from staging takes a new proxy, and the old certificate stands in if an agent runs: %p",
    async (isAgent) => {
      using bench = running([LE, STAGING], site("shop", [SHOP], { issuer: "staging" }));
      await bench.nextProcess({ isAgent });
      const old = bench.issue("a1", bench.orders[0]);
      bench.declare([LE, STAGING], shop);
      expect([bench.orders, bench.replacements]).toEqual([[], 1]);
      bench.startProxy("a2");
      expect([bench.heldBy("a2"), bench.loaded]).toEqual([[], isAgent ? [old] : []]);
      expect(bench.orders).toMatchObject([{ names: [SHOP], isForced: isAgent }]);
      bench.issue("a2", bench.orders[0]);
      expect([bench.loaded, bench.orders, bench.replacements]).toEqual([[], [], 1]);
    },
  );

  test("a move to a Secret takes a new proxy, which would otherwise serve both certificates", async () => {
    using bench = running([LE], shop);
    bench.issue("a1", bench.orders[0]);
    bench.declare([LE, tlsSecret("own", bench.pair([SHOP]))], site("shop", [SHOP], { secret: "own" }));
    bench.startProxy("a2");
    expect([bench.orders, bench.heldBy("a2"), bench.replacements]).toEqual([[], [], 1]);
  });

  test("a Secret that an issuer is to fill is served until the order is done", async () => {
    using bench = new Bench();
    const exported = bench.pair([SHOP]);
    bench.declare([LE, tlsSecret("tls", exported)], site("shop", [SHOP], { secret: "tls", issuer: "le" }));
    bench.startProxy("a1");
    expect(bench.loaded).toEqual([exported.cert.trim()]);
    bench.issue("a1", bench.orders[0]);
    expect(bench.loaded).toEqual([]);
  });

  test("a certificate outlasts its issuer, and an app that is away for a while", async () => {
    using bench = running([LE], shop);
    const cert = bench.issue("a1", bench.orders[0]);
    bench.declare([], shop);
    bench.startProxy("a2");
    expect(bench.loaded).toEqual([cert]);
    bench.declare([LE]);
    bench.startProxy("a3");
    bench.declare([LE], shop);
    expect([bench.orders, bench.heldBy("a3"), bench.replacements]).toEqual([[], [SHOP], 0]);
  });

  test("a certificate that ran out while the machine was off is ordered again", async () => {
    using bench = running([LE], shop);
    bench.issue("a1", bench.orders[0]);
    bench.clock.step(100 * DAY);
    bench.startProxy("a1");
    expect([bench.heldBy("a1"), bench.ordered]).toEqual([[], [SHOP]]);
  });

  test("a torn file is made whole from the archive, and no link is followed", async () => {
    using bench = running([LE], shop);
    bench.issue("a1", bench.orders[0]);
    bench.certificates.config();
    writeFileSync(join(bench.folder, "a1.json"), '{"r');
    writeFileSync(join(bench.folder, "other"), "kept");
    symlinkSync("other", join(bench.folder, "a1.json~"));
    await bench.nextProcess();
    bench.startProxy("a1");
    expect(bench.heldBy("a1")).toEqual([SHOP]);
    expect(statSync(join(bench.folder, "other")).size).toBe(4);
  });
});

describe("issuers that need no authority", () => {
  test("a selfSigned issuer's certificate has the host's name, and is the same in the next process", async () => {
    using bench = running(
      [certManager("ClusterIssuer", "own", { selfSigned: {} })],
      site("nas", ["nas.lan"], { issuer: "own" }),
    );
    const [cert] = bench.loaded;
    expect(new X509Certificate(cert).checkHost("nas.lan")).toBe("nas.lan");
    await bench.nextProcess();
    expect(bench.view("nas.lan").source).toBe("issuer");
    expect(bench.loaded).toEqual([cert]);
  });

  test("a ca issuer signs with the key in its Secret, and says so when that is missing", async () => {
    const issuer = certManager("ClusterIssuer", "own", { ca: { secretName: "root" } });
    const nas = site("nas", ["nas.lan"], { issuer: "own" });
    using bench = running([issuer], nas);
    expect(bench.view("nas.lan").problem).toContain("Secret cert-manager/root is not found");
    bench.declare([issuer, tlsSecret("root", authority, "cert-manager")], nas);
    const [leaf, root] = [new X509Certificate(bench.loaded[0]), new X509Certificate(authority.cert)];
    expect([leaf.issuer, leaf.verify(root.publicKey)]).toEqual([root.subject, true]);
  });
});

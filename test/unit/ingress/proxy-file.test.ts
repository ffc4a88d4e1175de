import { expect, test } from "bun:test";
import fc from "fast-check";
import { parse } from "yaml";
import { asTemplateSafeYaml, proxyFile } from "../../../core/ingress/proxy-file";

test("any text reads back the same, is plain ASCII, and opens no template action", () => {
  const pieces = fc.constantFrom(
    "{",
    "{{",
    "}}",
    "\\",
    "\\ud800",
    "`",
    '"',
    "\n",
    "\x7f",
    "\x85",
    "\u2028",
    "😀",
    "\ud800",
    "a",
  );
  const texts = fc.array(pieces).map((all) => all.join(""));
  fc.assert(
    fc.property(texts, (text) => {
      const written = asTemplateSafeYaml({ headers: { value: text } });
      expect(written).toMatch(/^[ -~]*$/);
      expect(written).not.toContain("{{");
      expect(parse(written)).toEqual({ headers: { value: text.toWellFormed() } });
    }),
    { seed: 1, numRuns: 300 },
  );
});

const backend = { service: { namespace: "default", name: "web" }, port: 80, scheme: "http", options: {} };
const plan = { config: { http: { middlewares: {} }, tls: { certificates: [] } }, backends: { web: backend } };

test("the file has no empty section, which Traefik would refuse, and its version follows its content", () => {
  const [one, same, other] = ["10.0.0.1:80", "10.0.0.1:80", "10.0.0.2:80"].map((at) => proxyFile(plan, () => [at], {}));
  const { http, ...rest } = parse(one.text);
  expect([Object.keys(http).sort(), rest]).toEqual([["routers", "serversTransports", "services"], {}]);
  expect(http.services.web.loadBalancer.servers).toEqual([{ url: "http://10.0.0.1:80" }]);
  expect(http.routers["podwright-api"]).toMatchObject({
    entryPoints: ["internal"],
    rule: expect.stringContaining(one.version),
  });
  expect(same).toEqual(one);
  expect(other.version).not.toBe(one.version);
});

test("a request with a body gets a router of its own just above each route, unless a middleware there counts requests", () => {
  const router = (priority, more = {}) => ({ rule: "Host(`a`)", service: "web", priority, ...more });
  const routers = {
    open: router(3),
    limited: router(2, { middlewares: ["limit"] }),
    closed: router(1, { service: "no-answer" }),
  };
  const config = { http: { routers, middlewares: { limit: { rateLimit: { average: 1 } } } } };
  const { http } = parse(proxyFile({ ...plan, config }, () => [], {}).text);
  const order = Object.entries(http.routers)
    .filter(([, { priority }]) => priority)
    .sort(([, a], [, b]) => b.priority - a.priority);
  expect(order.map(([key]) => key)).toEqual(["open-with-body", "open", "limited", "closed"]);
  expect(http.services[order[0][1].service].mirroring).toMatchObject({ service: "web", maxBodySize: 0 });
});

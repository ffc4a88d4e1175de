import { describe, expect, test } from "bun:test";
import { exact, httpRoute, ingress, middleware, prefix, resource } from "../../support/route-objects";
import { answerOf, backendOf, middlewaresOf, notesOf, plan, problemsOf, routerFor, service } from "./routes-support";

const site = (parentRefs, hostnames = ["x.test"]) => httpRoute("site", hostnames, [{ to: "a" }], parentRefs);
const HTTP = { name: "plain", port: 80, protocol: "HTTP" };
const HTTPS = { name: "tls", port: 443, protocol: "HTTPS", tls: { certificateRefs: [{ name: "cert" }] } };
const gateway = (name, listeners, spec = {}, annotations = undefined) =>
  resource("Gateway", name, { gatewayClassName: "envoy", listeners, ...spec }, annotations);
const grant = (namespace, from, to) =>
  resource("ReferenceGrant", `${namespace}/grant`, {
    from: [{ group: "gateway.networking.k8s.io", ...from }],
    to: [{ group: "", ...to }],
  });

describe("precedence is that of the Gateway API", () => {
  const header = { name: "Version", value: "2" };
  const planned = plan([
    service("d"),
    service("e"),
    httpRoute("later", ["x.test"], [{ matches: [prefix("/tie")], to: "b" }]),
    httpRoute(
      "early",
      ["x.test"],
      [
        { to: "a" },
        { matches: [prefix("/tie")], to: "c" },
        { matches: [prefix("/tie")], to: "d" },
        { matches: [{ queryParams: [{ name: "q", value: "1" }] }], to: "b" },
        { matches: [{ headers: [header] }], to: "c" },
        { matches: [{ headers: [header, { name: "Color", type: "RegularExpression", value: "red|blue" }] }], to: "d" },
        {
          matches: [{ method: "POST" }, prefix("/long"), { path: { type: "RegularExpression", value: "/v[0-9]+" } }],
          to: "e",
        },
        { matches: [exact("/long")], to: "b" },
      ],
    ),
    httpRoute("wild", ["*.test"], [{ matches: [exact("/")], to: "b" }]),
    httpRoute("wilder", ["*.y.test"], [{ to: "c" }]),
  ]);
  test.each([
    ["x.test/", {}, "a"],
    ["x.test/?q=1", {}, "b"],
    ["x.test/?q=1", { headers: { Version: "2" } }, "c"],
    ["x.test/", { headers: { Version: "2", Color: "red" } }, "d"],
    ["x.test/", { headers: { Version: "2", Color: "reddish" } }, "c"],
    ["x.test/", { method: "POST", headers: { Version: "2", Color: "red" } }, "e"],
    ["x.test/tie", { method: "POST" }, "c"],
    ["x.test/long", {}, "b"],
    ["x.test/long/er", {}, "e"],
    ["x.test/v12", {}, "e"],
    ["x.test/v12/x", {}, "a"],
    ["many.labels.test/", {}, "b"],
    ["z.y.test/", {}, "c"],
    ["test/", {}, 404],
  ])("%s %j goes to %s", (url, request, answer) => expect(answerOf(planned, url, request)).toBe(answer));
});

describe("attachment", () => {
  const all = { allowedRoutes: { namespaces: { from: "All" } } };
  const selecting = (name) => ({
    allowedRoutes: {
      namespaces: { from: "Selector", selector: { matchLabels: { "kubernetes.io/metadata.name": name } } },
    },
  });
  const infra = { name: "front", namespace: "infra" };
  test.each([
    [[{ name: "homelab-gateway" }], [], [], "a a"],
    [[], [], [], "a a"],
    [[{ name: "front", sectionName: "https" }], [], [], "404 a"],
    [[{ name: "front", port: 80 }], [], [], "a 404"],
    [[{ name: "front", port: 9000 }], [], [], "404 404"],
    [[{ name: "envoy-internal" }], [], [], "404 404"],
    [[{ name: "envoy-internal" }], [], ["envoy-internal"], "a a"],
    [[{ name: "gateway-lan" }], [], [], "404 404"],
    [[{ name: "planet" }], [], [], "a a"],
    [[{ name: "front", namespace: "tailscale" }], [], [], "404 404"],
    [[{ name: "front", sectionName: "private" }], [], [], "404 404"],
    [[{ name: "internal" }, { name: "external" }], [], [], "a a"],
    [[{ name: "a", kind: "Service", group: "" }], [], [], "404 404"],
    [[{ name: "front" }], [gateway("front", [HTTP, HTTPS])], [], "a a"],
    [[{ name: "front" }], [gateway("front", [HTTP], { gatewayClassName: "tailscale" })], [], "404 404"],
    [[{ name: "front", sectionName: "tls" }], [gateway("front", [HTTP, HTTPS])], [], "404 a"],
    [[{ name: "front", sectionName: "lost" }], [gateway("front", [HTTP, HTTPS])], [], "404 404"],
    [[{ name: "front" }], [gateway("front", [{ ...HTTP, port: 9000 }])], [], "404 404"],
    [[{ name: "front" }], [gateway("front", [{ ...HTTP, port: 9000 }])], ["plain"], "a 404"],
    [
      [{ name: "front" }],
      [
        gateway("front", [
          { ...HTTP, hostname: "*.test" },
          { ...HTTPS, hostname: "y.test" },
        ]),
      ],
      [],
      "a 404",
    ],
    [
      [{ name: "front" }],
      [gateway("front", [{ ...HTTP, allowedRoutes: { kinds: [{ kind: "GRPCRoute" }] } }])],
      [],
      "404 404",
    ],
    [[infra], [gateway("infra/front", [HTTP])], [], "404 404"],
    [[infra], [gateway("infra/front", [{ ...HTTP, ...all }])], [], "a 404"],
    [
      [infra],
      [
        gateway("infra/front", [
          { ...HTTP, ...selecting("default") },
          { ...HTTPS, ...selecting("other") },
        ]),
      ],
      [],
      "a 404",
    ],
  ])("%#: %j", (parentRefs, gateways, classes, answers) => {
    const planned = plan([site(parentRefs), ...gateways], { classes });
    expect(`${answerOf(planned, "x.test/")} ${answerOf(planned, "https://x.test/")}`).toBe(answers);
    expect(problemsOf(planned)).toHaveLength(answers === "404 404" ? 1 : 0);
    expect(planned.tls).toHaveLength(answers.endsWith("a") ? 1 : 0);
  });

  test("a Gateway that is not among the files gets a note", () => {
    expect(notesOf(plan([site([{ name: "front" }])]))).toEqual([
      expect.stringContaining("Gateway default/front is not among the files"),
    ]);
  });

  test("a route with no hostnames has its listener's", () => {
    const planned = plan([site([{ name: "front" }], []), gateway("front", [{ ...HTTP, hostname: "y.test" }])]);
    expect([answerOf(planned, "y.test/"), answerOf(planned, "x.test/")]).toEqual(["a", 404]);
  });

  test("a Gateway asks for its routes' certificates, with its own annotations and app", () => {
    const annotations = { "cert-manager.io/issuer": "live" };
    const { tls } = plan({
      infra: [gateway("front", [HTTPS], {}, annotations)],
      shop: [site([{ name: "front" }]), httpRoute("other", ["y.test"], [{ to: "a" }])],
    });
    expect(tls).toMatchObject([
      { owner: { kind: "Gateway" }, app: "infra", hosts: ["y.test", "x.test"], secret: { name: "cert" }, annotations },
    ]);
  });

  test("a Secret of another namespace needs a grant", () => {
    const objects = [
      site([{ name: "front" }]),
      gateway("front", [{ ...HTTPS, tls: { certificateRefs: [{ name: "cert", namespace: "vault" }] } }]),
    ];
    expect(plan(objects).tls[0].secret).toBeUndefined();
    const granted = plan([...objects, grant("vault", { kind: "Gateway", namespace: "default" }, { kind: "Secret" })]);
    expect(granted.tls[0].secret).toEqual({ namespace: "vault", name: "cert" });
  });
});

test.each([
  [[], 503],
  [[grant("other", { kind: "HTTPRoute", namespace: "default" }, { kind: "Service" })], "far"],
  [[grant("other", { kind: "HTTPRoute", namespace: "default" }, { kind: "Service", name: "else" })], 503],
  [[grant("other", { kind: "GRPCRoute", namespace: "default" }, { kind: "Service" })], 503],
  [[grant("default", { kind: "HTTPRoute", namespace: "default" }, { kind: "Service" })], 503],
])("a Service of another namespace, with %j", (grants, answer) => {
  const route = httpRoute("site", ["x.test"], [{ backendRefs: [{ name: "far", namespace: "other", port: 80 }] }]);
  expect(answerOf(plan([route, service("other/far"), ...grants]), "x.test/")).toBe(answer);
});

test("weights, of which a missing Service's share gets 503", () => {
  const backendRefs = Object.entries({ a: 70, b: 0, lost: 30 }).map(([name, weight]) => ({ name, port: 80, weight }));
  const planned = plan([httpRoute("site", ["x.test"], [{ backendRefs }])]);
  expect(planned.config.http.services[routerFor(planned, "x.test/").service].weighted.services).toEqual([
    { name: planned.routes[0].backends[0], weight: 70 },
    { name: "no-answer", weight: 30 },
  ]);
  expect(notesOf(planned)).toContainEqual(expect.stringContaining("Service default/lost does not exist"));
});

test("a GRPCRoute matches services and methods, and speaks HTTP/2 to its pods", () => {
  const rules = [
    { matches: [{ method: { service: "shop.Cart" } }], to: "a" },
    { matches: [{ method: { service: "shop.Cart", method: "Pay" } }], to: "b" },
    { matches: [{ method: { method: "Check" } }], to: "c" },
  ];
  const planned = plan([httpRoute("site", ["x.test"], rules, undefined, "GRPCRoute")]);
  const paths = ["shop.Cart/Add", "shop.Cart/Pay", "health/Check", "shop.Carts/Add"];
  expect(paths.map((path) => answerOf(planned, `x.test/${path}`))).toEqual(["a", "b", "c", 404]);
  expect(backendOf(planned, "x.test/shop.Cart/Add").scheme).toBe("h2c");
});

test.each([
  [{ scheme: "https" }, "https://x.test:8443/old/a?q"],
  [{ scheme: "https", port: 443, hostname: "x.test" }, "https://x.test:8443/old/a?q"],
  [{ scheme: "https", hostname: "example.org" }, "https://example.org/old/a?q"],
  [{ hostname: "example.org" }, "http://example.org:8080/old/a?q"],
  [{ port: 81, path: { type: "ReplaceFullPath", replaceFullPath: "/$1" } }, "http://x.test:81/$1?q"],
  [{ path: { type: "ReplacePrefixMatch", replacePrefixMatch: "/new/" } }, "http://x.test:8080/new/a?q"],
  [{ path: { type: "ReplacePrefixMatch", replacePrefixMatch: "/" } }, "http://x.test:8080/a?q"],
])("the redirect %j leads to %s", (requestRedirect, location) => {
  const rule = { matches: [prefix("/old")], filters: [{ type: "RequestRedirect", requestRedirect }] };
  const planned = plan([httpRoute("site", ["x.test"], [rule])], { httpPort: 8080, httpsPort: 8443 });
  const [{ redirectRegex }] = middlewaresOf(planned, "x.test/old");
  const replacement = redirectRegex.replacement.replace(/\$\{(\d)\}/g, "$$0$1");
  expect("http://x.test:8080/old/a?q".replace(new RegExp(redirectRegex.regex), replacement)).toBe(location);
});

describe("fails closed", () => {
  test("a pattern that cannot be read closes all that it could mean, also before an Ingress's prefix", () => {
    const rule = { matches: [{ path: { type: "RegularExpression", value: "/(?!open).*" } }], to: "a" };
    const planned = plan([httpRoute("site", ["x.test"], [rule]), ingress("open", [["x.test", "/", "b"]])]);
    expect(answerOf(planned, "x.test/admin")).toBe(503);
  });

  const extension = (kind, name) => ({
    filters: [{ type: "ExtensionRef", extensionRef: { group: "traefik.io", kind, name } }],
  });
  test.each([
    [extension("Middleware", "lost"), "Middleware default/lost does not exist"],
    [extension("Middleware", "bad"), 'has no field "sourceRanges"'],
    [extension("AuthenticationFilter", "auth"), "may be a guard"],
    [{ filters: [{ type: "ExternalAuth", externalAuth: { protocol: "HTTP" } }] }, "may be a guard"],
    [{ filters: [{ type: "URLRewrite" }] }, "has no settings"],
    [{ filter: [] }, "spec.rules[1].filter"],
    [
      { matches: [{ ...prefix("/admin"), headers: [{ type: "RegularExpression", name: "A", value: "(?=x)" }] }] },
      "Go's syntax",
    ],
    [{ matches: [{ path: { type: "Prefix", value: "/admin" } }] }, "not a type of match"],
    [
      {
        backendRefs: [
          { name: "a", port: 80, ...extension("Middleware", "lost") },
          { name: "b", port: 80 },
        ],
      },
      "does not exist",
    ],
    [{ backendRefs: [{ name: "api@internal", kind: "TraefikService", group: "traefik.io" }] }, "is not a Service"],
    [{ backendRefs: [] }, "no backend"],
  ])("%j", (rule, problem) => {
    const planned = plan([
      middleware("bad", { ipAllowList: { sourceRanges: ["10.0.0.0/8"] } }),
      httpRoute("site", ["x.test"], [{ to: "b" }, { matches: [prefix("/admin")], to: "a", ...rule }]),
    ]);
    expect([answerOf(planned, "x.test/admin"), answerOf(planned, "x.test/")]).toEqual([503, "b"]);
    expect(problemsOf(planned)).toEqual([expect.stringContaining(problem)]);
  });

  test.each([
    [resource("SecurityPolicy", "p", { targetRefs: [{ kind: "HTTPRoute", name: "site" }] }), 503],
    [resource("SecurityPolicy", "p", { targetRef: { kind: "Gateway", name: "front" } }), 503],
    [resource("SecurityPolicy", "p", { targetSelectors: [{ kind: "HTTPRoute" }] }), 503],
    [resource("SecurityPolicy", "p", { targetRefs: [{ kind: "HTTPRoute", name: "other" }] }), "a"],
    [gateway("front", [HTTPS], { tls: { frontend: { default: {} } } }), 503],
  ])("a guard outside the route: %j", (guard, answer) => {
    expect(answerOf(plan([site([{ name: "front" }]), guard]), "https://x.test/")).toBe(answer);
  });
});

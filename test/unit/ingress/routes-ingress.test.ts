import { describe, expect, test } from "bun:test";
import { POOL_SETTINGS } from "../../../core/ingress/plan";
import { secret } from "../../support/pods";
import {
  backend,
  httpRoute,
  ingress,
  ingressRoute,
  middleware,
  nginx,
  PASSWORD_FILE,
  resource,
  traefik,
} from "../../support/route-objects";
import { answerOf, backendOf, middlewaresOf, notesOf, plan, problemsOf, routerFor, service } from "./routes-support";

const site = (annotations, spec = {}, path = "/") => ingress("site", [["x.test", path, "a"]], annotations, spec);

describe("precedence", () => {
  const planned = plan([
    ingress("one", [
      ["x.test", "/", "a"],
      ["x.test", "/api/", "b"],
      ["x.test", "/api", "c", "Exact"],
      ["x.test", "/img", "c", "ImplementationSpecific"],
      ["x.test", "/aws/*", "b", "ImplementationSpecific"],
      ["*.test", "/a/very/long/path", "b"],
      [undefined, "/a/very/long/path/indeed", "c"],
    ]),
  ]);
  test.each([
    ["x.test/", "a"],
    ["x.test/api", "c"],
    ["x.test/api/", "b"],
    ["x.test/api/v1", "b"],
    ["x.test/apiary", "a"],
    ["x.test/imgs", "c"],
    ["x.test/aws", "b"],
    ["x.test/a/very/long/path/indeed", "a"],
    ["y.test/a/very/long/path/indeed", "b"],
    ["z.y.test/a/very/long/path/indeed", "c"],
    ["z.y.test/a/very/long/path", 404],
    ["https://x.test/", "a"],
  ])("%s goes to %s", (url, answer) => expect(answerOf(planned, url)).toBe(answer));

  test("no two routers have one priority, and their keys are Traefik's kind of name", () => {
    const routers = Object.entries(planned.config.http.routers);
    expect(new Set(routers.map(([, { priority }]) => priority)).size).toBe(routers.length);
    for (const [key] of routers) expect(key).toMatch(/^ingress-default-one-[\da-f]{10}-web(secure)?$/);
  });
});

test("a route keeps its keys when others come", () => {
  const alone = plan([site()]).routes[0];
  expect(plan([ingress("other", [["x.test", "/b", "b"]]), site()]).routes[1]).toEqual(alone);
});

test("a node with no route has an empty plan", () => {
  expect(plan([])).toEqual({ routes: [], config: {}, backends: {}, tls: [], notes: [] });
});

test("a default backend serves its own hosts first, and every host if no other does", () => {
  const withDefault = (name, to) =>
    ingress(name, [[`${name}.test`, "/api", "a"]], undefined, { defaultBackend: backend(to) });
  const planned = plan({ one: [withDefault("x", "b")], two: [withDefault("y", "c")] });
  expect(["x.test/api", "x.test/", "y.test/", "z.test/"].map((url) => answerOf(planned, url))).toEqual([
    "a",
    "b",
    "c",
    "b",
  ]);
  expect(problemsOf(planned)).toEqual([]);
});

test("tls becomes requests for certificates, and asks for no redirect", () => {
  const annotations = { "cert-manager.io/cluster-issuer": "live" };
  const paths = [
    ["x.test", "/", "a"],
    ["y.test", "/", "a"],
  ];
  const planned = plan([ingress("site", paths, annotations, { tls: [{ hosts: ["x.test"], secretName: "cert" }] })]);
  expect(planned.tls).toMatchObject([
    { app: "shop", hosts: ["x.test"], secret: { namespace: "default", name: "cert" }, annotations },
  ]);
  expect(planned.routes.map(({ secure }) => secure)).toEqual([true, false]);
  expect(middlewaresOf(planned, "x.test/")).toEqual([]);
  expect(routerFor(planned, "https://x.test/").tls).toEqual({});
});

test.each([
  [{ ingressClassName: "traefik" }, undefined, [], "a"],
  [{ ingressClassName: "nginx" }, undefined, [], "a"],
  [{ ingressClassName: "internal" }, undefined, [], 404],
  [{ ingressClassName: "internal" }, undefined, ["internal"], "a"],
  [{}, { "kubernetes.io/ingress.class": "tailscale" }, [], 404],
  [{}, traefik({ "router.entrypoints": "lan" }), [], 404],
  [{}, traefik({ "router.entrypoints": "lan" }), ["lan"], "a"],
  [{}, nginx({ canary: "true" }), [], 404],
])("the way in: %j %j with %j mapped", (spec, annotations, classes, answer) => {
  const planned = plan([site(annotations, { ...spec, tls: [{ secretName: "cert" }] })], { classes });
  expect([answerOf(planned, "x.test/"), answerOf(planned, "https://x.test/")]).toEqual([answer, answer]);
  expect([planned.tls.length, problemsOf(planned).length]).toEqual(answer === 404 ? [0, 1] : [1, 0]);
});

describe("backends", () => {
  const to = (ports, port, annotations = undefined, ofService = undefined, others = []) =>
    plan([
      service("s", ports, ofService),
      ingress("site", [["x.test", "/", "s", "Prefix", port]], annotations),
      ...others,
    ]);
  const unverified = { ...POOL_SETTINGS, insecureSkipVerify: true };

  test.each([
    [
      [
        { name: "web", port: 81 },
        { name: "other", port: 82 },
      ],
      "other",
      undefined,
      { port: 82, scheme: "http" },
    ],
    [[{ port: 81, appProtocol: "kubernetes.io/h2c" }], 81, undefined, { scheme: "h2c", serversTransport: undefined }],
    [[{ port: 443 }], 443, undefined, { scheme: "https", serversTransport: unverified }],
    [[{ port: 443 }], 443, { "kubernetes.io/ingress.class": "nginx" }, { scheme: "http" }],
    [[{ port: 81 }], 81, nginx({ "backend-protocol": "GRPC" }), { scheme: "h2c" }],
    [[{ port: 81 }], 81, nginx({ "backend-protocol": "HTTPS" }), { scheme: "https", serversTransport: unverified }],
    [[{ port: 81 }], 81, nginx({ affinity: "cookie" }), { sticky: { cookie: { name: "INGRESSCOOKIE" } } }],
  ])("%j %j %j", (ports, port, annotations, wanted) => {
    expect(backendOf(to(ports, port, annotations), "x.test/")).toMatchObject(wanted);
  });

  test("Traefik's annotations of a Service, whose transport keeps the pool's idle timeout", () => {
    const annotations = traefik({
      "service.serversscheme": "https",
      "service.serverstransport": "proxy-slow@kubernetescrd",
      "service.passHostHeader": "false",
      "service.sticky.cookie.sameSite": "Lax",
    });
    const spec = { serverName: "s.test", forwardingTimeouts: { dialTimeout: "5s", idleConnTimeout: "90s" } };
    const planned = to([{ port: 81 }], 81, undefined, annotations, [resource("ServersTransport", "proxy/slow", spec)]);
    expect(backendOf(planned, "x.test/")).toMatchObject({
      scheme: "https",
      passHostHeader: false,
      sticky: { cookie: { sameSite: "lax" } },
    });
    expect(backendOf(planned, "x.test/").serversTransport).toEqual({
      ...POOL_SETTINGS,
      serverName: "s.test",
      forwardingTimeouts: { dialTimeout: "5s", ...POOL_SETTINGS.forwardingTimeouts },
    });
  });

  test.each([
    ["nas.example.com", { loadBalancer: { servers: [{ url: "http://nas.example.com:80" }] } }],
    ["localhost", { loadBalancer: { passHostHeader: true } }],
    ["127.0.0.1", { loadBalancer: { passHostHeader: true } }],
    ["2130706433", { loadBalancer: { passHostHeader: true } }],
  ])("an ExternalName of %s", (externalName, wanted) => {
    const planned = plan([
      resource("Service", "s", { type: "ExternalName", externalName }),
      ingress("site", [["x.test", "/", "s"]]),
    ]);
    expect(planned.config.http.services[routerFor(planned, "x.test/").service]).toEqual(wanted);
  });
});

describe("nginx's annotations", () => {
  const users = secret("users", { auth: PASSWORD_FILE });
  test.each([
    [{ "proxy-body-size": "0", "proxy-read-timeout": "3600", "ssl-redirect": "true" }, []],
    [{ "force-ssl-redirect": "true" }, [{ redirectScheme: { scheme: "https", port: "8443", permanent: true } }]],
    [{ "rewrite-target": "/" }, []],
    [{ "whitelist-source-range": "10.0.0.0/8, ::1" }, [{ ipAllowList: { sourceRange: ["10.0.0.0/8", "::1"] } }]],
    [{ "auth-type": "basic", "auth-secret": "users" }, [{ basicAuth: { users: [PASSWORD_FILE.trim()] } }]],
    [
      { "auth-url": "https://$host/oauth2/auth", "auth-response-headers": "A, B" },
      [{ forwardAuth: { address: "https://x.test/oauth2/auth", authResponseHeaders: ["A", "B"] } }],
    ],
    [{ "limit-rps": "10" }, [{ rateLimit: { average: 10, period: "1s", burst: 50 } }]],
  ])("%j", (annotations, wanted) => {
    const planned = plan([users, site(nginx(annotations))], { httpsPort: 8443 });
    expect(middlewaresOf(planned, "x.test/")).toEqual(wanted);
    expect([...problemsOf(planned), ...notesOf(planned)]).toEqual([]);
  });

  test("proxy-body-size buffers only uploads that are too long or have no length", () => {
    const planned = plan([site(nginx({ "proxy-body-size": "1k" }))]);
    const isBuffered = (method, length) =>
      middlewaresOf(planned, "x.test/", { method, headers: { "Content-Length": length } }).length > 0;
    const lengths = Array.from({ length: 12_000 / 7 }, (_, index) => 2 + 7 * index);
    expect(lengths.filter((length) => isBuffered("POST", String(length)) !== length > 1024)).toEqual([]);
    expect([isBuffered("GET", undefined), isBuffered("POST", undefined), isBuffered("PUT", "1025")]).toEqual([
      false,
      true,
      true,
    ]);
  });

  test("the longest regular expression of a host comes first", () => {
    const planned = plan([
      ingress(
        "site",
        [
          ["x.test", "/.*/admin", "b"],
          ["x.test", "/shop", "a"],
        ],
        nginx({ "use-regex": "true" }),
      ),
    ]);
    expect(["x.test/SHOP/x", "x.test/shop/admin"].map((url) => answerOf(planned, url))).toEqual(["a", "b"]);
  });

  test("an unknown one that is no guard gets a note", () => {
    const planned = plan([site(nginx({ "load-balance": "ewma", "enable-modsecurity": "false" }))]);
    expect(answerOf(planned, "x.test/")).toBe("a");
    expect(notesOf(planned)).toEqual([expect.stringContaining("load-balance")]);
  });
});

describe("fails closed", () => {
  const others = [
    ingress("open", [["x.test", "/", "b"]]),
    secret("plain", { auth: "hunter2" }),
    resource("TLSOption", "mutual", { clientAuth: { clientAuthType: "RequireAndVerifyClientCert" } }),
    middleware("a-b/c", { compress: {} }),
    middleware("a/b-c", { compress: {} }),
  ];
  const guarded = (annotations, spec = {}, path = "/admin") => site(annotations, spec, path);

  test.each([
    [guarded(nginx({ "auth-type": "basic", "auth-secret": "lost" })), "the Secret default/lost does not exist"],
    [guarded(nginx({ "auth-type": "basic", "auth-secret": "plain" })), "is not a list of users"],
    [guarded(nginx({ "auth-secret": "plain" })), "auth-type must be basic or digest"],
    [guarded(nginx({ "auth-url": "http://auth/$request_uri" })), "nginx's variable"],
    [guarded(nginx({ "auth-url": "http://localhost:8080/ping" })), "the proxy itself"],
    [guarded(nginx({ "auth-signin": "https://auth.test" })), "auth-url is missing"],
    [guarded(nginx({ "auth-tls-secret": "ca" })), "may be a guard"],
    [guarded(nginx({ "whitelist-source-range": "10.0.0.0/33" })), "not an address or a range"],
    [guarded(nginx({ "whitelist-source-range": "," })), "lists no address"],
    [guarded(nginx({ "whitelist-source-rang": "10.0.0.0/8" })), "may be a guard"],
    [guarded(nginx({ "configuration-snippet": "deny all;" })), "may be a guard"],
    [guarded(nginx({ "ssl-passthrough": "true" })), "may be a guard"],
    [guarded(nginx({ "backend-protocol": "FCGI" })), "must be HTTP"],
    [guarded({ "haproxy.org/allow-list": "10.0.0.0/8" }), "may be a guard"],
    [guarded({ "ingress.kubernetes.io/auth-type": "basic" }), "may be a guard"],
    [guarded(traefik({ "router.middlewares": "default-lost@kubernetescrd" })), "does not exist"],
    [guarded(traefik({ "router.middlewares": "auth@file" })), "another of Traefik's providers"],
    [guarded(traefik({ "router.middlewares": "a-b-c@kubernetescrd" })), "could mean two objects"],
    [guarded(traefik({ "router.middleware": "default-auth@kubernetescrd" })), "may be a guard"],
    [guarded(traefik({ "router.tls.options": "default-mutual@kubernetescrd" })), "clients' certificates"],
    [guarded(nginx({ "use-regex": "true" }), {}, "/admin(?!/public)"), "Go's syntax"],
    [guarded(undefined, {}, "admin"), "does not begin with a slash"],
    [guarded(undefined, {}, "/admin\u0085"), "control character"],
    [guarded(undefined, { ingressClasName: "internal" }), "spec.ingressClasName"],
    [ingress("site", [["x.test", "/admin", "lost"]]), "the Service default/lost does not exist"],
    [ingress("site", [["x.test", "/admin", "a", "Prefix", 81]]), "has no TCP port 81. Use 80"],
  ])("%#: %j", (object, problem) => {
    const planned = plan([...others, object]);
    expect(
      ["x.test/admin", "https://x.test/admin/x", "x.test/admin%2Fx", "x.test/"].map((url) => answerOf(planned, url)),
    ).toEqual([503, 503, 503, "b"]);
    expect(problemsOf(planned)).toEqual([expect.stringContaining(problem)]);
    expect(JSON.stringify(planned)).not.toContain("hunter2");
  });

  test("each router with a middleware has a twin just below it", () => {
    const { config, routes } = plan([site(nginx({ "whitelist-source-range": "10.0.0.0/8" }))]);
    expect(routes[0].routers).toHaveLength(2);
    for (const key of routes[0].routers) {
      const { middlewares, priority, ...same } = config.http.routers[key];
      expect(config.http.routers[`${key}-twin`]).toEqual({ ...same, service: "no-answer", priority: priority - 1 });
    }
  });

  test.each(["/a/b%2Fc", "/a%2fb", "/%2Fa/b", "/x%2F..%2Fa/b", "/a/x%2F..%2Fb"])(
    "%s does not pass by the guard of /a/b",
    (path) => {
      const planned = plan([others[0], guarded(nginx({ "whitelist-source-range": "10.0.0.0/8" }), {}, "/a/b")]);
      expect([answerOf(planned, `x.test${path}`), answerOf(planned, "x.test/group%2Fproject")]).toEqual(["a", "b"]);
    },
  );

  test("a closed route comes before an open one for the same requests", () => {
    expect(answerOf(plan([others[0], site(nginx({ "auth-snippet": "x" }))]), "x.test/")).toBe(503);
  });
});

test("a user's text cannot end a matcher", () => {
  const planned = plan([
    ingress("site", [
      ["x.test", '/`) || PathPrefix(`/") || Host("', "a"],
      ["x`) || Host(`y.test", "/", "a"],
    ]),
  ]);
  expect([answerOf(planned, "x.test/"), answerOf(planned, "y.test/")]).toEqual([404, 404]);
  expect(problemsOf(planned)).toEqual([expect.stringContaining("is not a host name")]);
});

test("a regular expression does not lead past a guard on a longer path, in any case", () => {
  const planned = plan([
    ingress("open", [["x.test", "/api(/|$)(.*)", "a", "ImplementationSpecific"]], nginx({ "rewrite-target": "/$2" })),
    ingress("admin", [["x.test", "/api/admin", "b"]], nginx({ "allowlist-source-range": "10.0.0.0/8" })),
  ]);
  const paths = ["/api/admin", "/API/admin", "/api/users"];
  expect(paths.map((path) => answerOf(planned, `x.test${path}`))).toEqual(["b", "b", "a"]);
});

test("a guard with a priority comes before its app's HTTPRoute", () => {
  const planned = plan([
    httpRoute("site", ["x.test"], [{ to: "a" }]),
    middleware("lan", { ipAllowList: { sourceRange: ["10.0.0.0/8"] } }),
    ingressRoute("admin", [{ match: "PathPrefix(`/admin`)", priority: 1000, to: "b", through: ["lan"] }]),
  ]);
  expect([answerOf(planned, "x.test/admin"), answerOf(planned, "x.test/")]).toEqual(["b", "a"]);
});

test("a path that is repeated many times gives short keys, since YAML limits their length", () => {
  const planned = plan([ingress("site", Array(200).fill(["x.test", "/", "a"]))]);
  expect(Math.max(...Object.keys(planned.config.http.routers).map((key) => key.length))).toBeLessThan(100);
});

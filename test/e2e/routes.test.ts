import { expect } from "bun:test";
import { once } from "node:events";
import { connect } from "node:http2";
import { eventually } from "../support/eventually";
import { frontDoorNode } from "../support/front-door";
import { rootTest } from "../support/needs";
import { secret } from "../support/pods";
import {
  exact,
  httpRoute,
  ingress,
  ingressRoute,
  middleware,
  nginx,
  PASSWORD_FILE,
  prefix,
  resource,
  traefik,
} from "../support/route-objects";
import { answerOf, answersTo, routedApp } from "../support/routed-app";

const [HTTP_PORT, HTTPS_PORT] = [8081, 8444];
const SIGNED_IN = { headers: { authorization: `Basic ${btoa("ann:secret")}` } };
const TEMPLATE = "{{ env `HOSTNAME` }}";

const annotated = (name, annotations, path = "/", to = "a") =>
  ingress(name, [[`${name}.test`, path, to]], nginx(annotations));
const filtered = (path, type, settings, rule = {}) => ({
  matches: [prefix(path)],
  filters: [{ type, [type.replace(/^(URL|CORS|.)/, (start) => start.toLowerCase())]: settings }],
  to: "a",
  ...rule,
});

const NGINX_ROUTES = [
  annotated("plain", { "proxy-body-size": "100m", "proxy-read-timeout": "1" }),
  annotated("small", { "proxy-body-size": "2m" }),
  annotated("tiny", { "proxy-body-size": "1k" }),
  annotated("rewrite", { "rewrite-target": "/v1/$2" }, "/api(/|$)(.*)"),
  annotated("secure", { "force-ssl-redirect": "true" }),
  annotated("root", { "app-root": "/app" }),
  annotated("moved", { "permanent-redirect": "https://example.org$request_uri" }),
  annotated("allowed", { "whitelist-source-range": "0.0.0.0/0" }),
  annotated("forbidden", { "whitelist-source-range": "192.0.2.0/24" }),
  annotated("denied", { "denylist-source-range": "0.0.0.0/0", "app-root": "/app" }),
  annotated("password", { "auth-type": "basic", "auth-secret": "users" }, "/admin"),
  annotated("external", { "auth-url": "http://b.default.svc.cluster.local/auth", "auth-response-headers": "User" }),
  annotated("sticky", {
    affinity: "cookie",
    "enable-cors": "true",
    "upstream-vhost": "inner",
    "limit-connections": "9",
  }),
  annotated("limited", { "limit-rpm": "1", "limit-burst-multiplier": "1" }),
  annotated("tls", { "backend-protocol": "HTTPS" }, "/", "tls"),
  annotated("grpc", { "backend-protocol": "GRPC", "proxy-body-size": "8m" }, "/", "grpc"),
  resource("Service", "alias", { type: "ExternalName", externalName: "b.default.svc.cluster.local" }),
  ingress("others", [
    ["password.test", "/", "b"],
    ["alias.test", "/", "alias"],
    ["text.test", '/`"{{', "a"],
  ]),
];

const GATEWAY_ROUTES = [
  httpRoute(
    "matches",
    ["matches.test"],
    [
      { to: "a" },
      { matches: [exact("/exact"), prefix("/prefix"), { headers: [{ name: "version", value: "2" }] }], to: "b" },
      { matches: [{ queryParams: [{ name: "q", value: "1" }] }, { method: "PUT" }], to: "c" },
      { matches: [{ path: { type: "RegularExpression", value: "/v[0-9]+" } }], to: "c" },
    ],
  ),
  httpRoute("wildcard", ["*.matches.test"], [{ to: "c" }]),
  httpRoute(
    "filters",
    ["filters.test"],
    [
      filtered("/request", "RequestHeaderModifier", {
        set: [{ name: "A", value: TEMPLATE }],
        add: [{ name: "B", value: "2" }],
        remove: ["C"],
      }),
      filtered("/response", "ResponseHeaderModifier", { set: [{ name: "A", value: "1" }], remove: ["Server"] }),
      filtered("/old", "URLRewrite", {
        hostname: "inner",
        path: { type: "ReplacePrefixMatch", replacePrefixMatch: "/new" },
      }),
      filtered("/strip", "URLRewrite", { path: { type: "ReplacePrefixMatch", replacePrefixMatch: "/" } }),
      filtered("/secure", "RequestRedirect", { scheme: "https", statusCode: 301 }, { to: undefined }),
      filtered(
        "/away",
        "RequestRedirect",
        { hostname: "example.org", path: { type: "ReplaceFullPath", replaceFullPath: "/$1" } },
        { to: undefined },
      ),
      filtered("/copy", "RequestMirror", { backendRef: { name: "mirror", port: 80 } }),
      filtered("/password", "ExtensionRef", { group: "traefik.io", kind: "Middleware", name: "password" }),
      { matches: [prefix("/never")], timeouts: { request: "100ms" }, to: "a" },
      {
        matches: [prefix("/split")],
        backendRefs: [
          { name: "a", port: 80, weight: 3 },
          {
            name: "b",
            port: 80,
            filters: filtered("", "RequestHeaderModifier", { set: [{ name: "Share", value: "b" }] }).filters,
          },
          { name: "c", port: 80, weight: 0 },
        ],
      },
      {
        matches: [prefix("/session")],
        sessionPersistence: { sessionName: "s" },
        backendRefs: [
          { name: "a", port: 80 },
          { name: "b", port: 80 },
        ],
      },
    ],
  ),
  httpRoute(
    "echo",
    ["echo.test"],
    [{ matches: [{ method: { service: "test.Echo" } }], to: "grpc" }],
    undefined,
    "GRPCRoute",
  ),
  resource("Gateway", "own", {
    gatewayClassName: "any",
    listeners: [{ name: "tls", port: 443, protocol: "HTTPS", hostname: "listener.test" }],
  }),
  httpRoute("listener", undefined, [{ to: "b" }], [{ name: "own" }]),
  httpRoute("private", ["private.test"], [{ to: "a" }], [{ name: "internal" }]),
];

const TRAEFIK_ROUTES = [
  secret("users", { auth: PASSWORD_FILE }),
  middleware("password", { basicAuth: { secret: "users" } }),
  middleware("strip", { stripPrefix: { prefixes: ["/api"] } }),
  middleware("nothing", { headers: {} }),
  middleware("zip", { compress: {} }),
  middleware("chain", { chain: { middlewares: ["password", "strip", "nothing", "zip"].map((name) => ({ name })) } }),
  middleware("pages", {
    errors: { status: ["500-599"], query: "/page/{status}", service: { name: "c", port: "http" } },
  }),
  middleware("https", { redirectScheme: { scheme: "https", permanent: true } }),
  ingressRoute("rules", [
    { match: "Host(`rules.test`, `too.test`) && !PathPrefix(`/not`)", to: "a", through: ["pages"] },
    { match: "Host(`rules.test`) && PathPrefix(`/api`)", priority: 100, to: "b", through: ["chain"] },
    { match: "PathPrefix(`/api/first`)", priority: 200, to: "c" },
  ]),
  ingress(
    "redirected",
    [["redirected.test", "/", "a"]],
    traefik({ "router.middlewares": "default-https@kubernetescrd" }),
  ),
];

const ANSWERS = {
  "allowed.test/": "a",
  "forbidden.test/": 403,
  "denied.test/": 403,
  "password.test/": "b",
  "password.test/admin": 401,
  "password.test//%61dmin": 401,
  "password.test/admin%2Fusers": 401,
  "password.test/x%2f..%2fadmin": 401,
  "external.test/": 401,
  "limited.test/first": "a",
  "limited.test/second": 429,
  "tls.test/": "tls",
  "alias.test/": "b",
  'text.test/`"{{': "a",
  "text.test/": 404,
  "https://secure.test/": "a",
  [`https://redirected.test:${HTTPS_PORT}/`]: "a",
  "matches.test/": "a",
  "matches.test/exact": "b",
  "matches.test/exact/": "a",
  "matches.test/prefix/x?q=1": "b",
  "matches.test/prefixes": "a",
  "matches.test/?q=1": "c",
  "matches.test/v12": "c",
  "two.labels.matches.test/": "c",
  "filters.test/password": 401,
  "filters.test/never": 504,
  "https://listener.test/": "b",
  "listener.test/": 404,
  "private.test/": 404,
  "too.test/": "a",
  "too.test/not": 404,
  "rules.test/api": 401,
  "rules.test/api/first": "c",
};

const REDIRECTS = {
  "secure.test/a?b": `301 https://secure.test:${HTTPS_PORT}/a?b`,
  "redirected.test/a": `301 https://redirected.test:${HTTPS_PORT}/a`,
  "root.test/": "302 http://root.test/app",
  "moved.test/a?b": "301 https://example.org/a?b",
  "filters.test/secure/a?b": `301 https://filters.test:${HTTPS_PORT}/secure/a?b`,
  "filters.test/away/a?b": "302 http://example.org/$1?b",
};

/** Each route guards `/admin` of a host whose other paths are open. The value is a part of what `sync` must say. */
const admin = (name, annotations, path = "/admin") => ingress(name, [[`${name}.test`, path, "a"]], annotations);
const adminRule = (name, route) =>
  ingressRoute(name, [{ match: `Host(\`${name}.test\`) && PathPrefix(\`/admin\`)`, priority: 99, to: "a", ...route }]);
const BROKEN = [
  [admin("no-secret", nginx({ "auth-type": "basic", "auth-secret": "lost" })), "Secret default/lost does not exist"],
  [admin("bad-range", nginx({ "whitelist-source-range": "10.0.0.0/33" })), "not an address or a range"],
  [admin("snippet", nginx({ "configuration-snippet": "deny all;" })), "configuration-snippet"],
  [admin("look-ahead", nginx({ "use-regex": "true" }), "/admin(?!/open)"), "Go's syntax"],
  [admin("no-middleware", traefik({ "router.middlewares": "default-lost@kubernetescrd" })), "does not exist"],
  [adminRule("bad-field", { through: ["bad-field"] }), 'no field "sourceRanges"'],
  [adminRule("plugin", { through: ["plugin"] }), "no plugins"],
  [adminRule("file", { through: ["file"] }), 'no field "usersFile"'],
  [adminRule("typo", { midlewares: [{ name: "password" }] }), "midlewares"],
  [adminRule("api", { services: [{ kind: "TraefikService", name: "api@internal" }] }), "Traefik's own services"],
  // Only Traefik finds this mistake. It drops the router, and the router's twin answers.
  [adminRule("dropped", { through: ["dropped"] }), "mutually exclusive"],
  [httpRoute("filter", ["filter.test"], [filtered("/admin", "ExternalAuth", {})]), "ExternalAuth"],
];
const BROKEN_MIDDLEWARES = [
  middleware("bad-field", { ipAllowList: { sourceRanges: ["10.0.0.0/8"] } }),
  middleware("plugin", { plugin: { guard: {} } }),
  middleware("file", { basicAuth: { usersFile: "/etc/passwd" } }),
  middleware("dropped", { rateLimit: { average: 1, sourceCriterion: { requestHost: true, requestHeaderName: "A" } } }),
];

async function checkRequests(node) {
  const seen = async (url, init = undefined) => (await node.ask(`http://${url}`, init)).json();
  expect(await answersTo(node, ANSWERS)).toEqual(ANSWERS);
  for (const [url, wanted] of Object.entries(REDIRECTS)) {
    const { status, headers } = await node.ask(`http://${url}`);
    expect(`${status} ${headers.get("location")}`).toBe(wanted);
  }
  expect(await seen("rewrite.test/API/a%2Fb?c")).toMatchObject({ path: "/v1/a%2Fb?c" });
  expect(await seen("password.test/admin", SIGNED_IN)).toMatchObject({ service: "a" });
  expect(await seen("external.test/", { headers: { token: "1", user: "eve" } })).toMatchObject({
    headers: { user: "ann" },
  });
  expect(await seen("rules.test/api/a", SIGNED_IN)).toMatchObject({ service: "b", path: "/a" });
  expect(await seen("rules.test/failing")).toMatchObject({ service: "c", path: "/page/500" });
  expect(await seen("matches.test/?q=1", { headers: { version: "2" } })).toMatchObject({ service: "b" });
  expect(await seen("matches.test/", { method: "PUT", headers: { version: "2" } })).toMatchObject({ service: "c" });

  const sticky = await node.ask("http://sticky.test/", { headers: { origin: "https://example.org" } });
  expect(sticky.headers.get("set-cookie")).toStartWith("INGRESSCOOKIE=");
  expect(sticky.headers.get("access-control-allow-origin")).toBe("*");
  expect((await sticky.json()).headers.host).toBe("inner");
}

async function checkFilters(node) {
  const ask = (path, init = undefined) => node.ask(`http://filters.test${path}`, init);
  const seen = async (path, init = undefined) => (await ask(path, init)).json();
  const { headers: sent } = await seen("/request", { headers: { a: "0", c: "0" } });
  expect([sent.a, sent.b, sent.c]).toEqual([TEMPLATE, "2", undefined]);
  const { headers: received } = await ask("/response");
  expect([received.get("a"), received.get("server")]).toEqual(["1", null]);
  expect(await seen("/old/a?b")).toMatchObject({ path: "/new/a?b", headers: { host: "inner" } });
  for (const rest of ["", "/", "/a/"]) expect((await seen(`/strip${rest}`)).path).toBe(rest || "/");

  expect(await answerOf(await ask("/copy"))).toBe("a");
  await eventually(async () => (await (await node.ask("http://too.test/mirrored")).json()).includes("/copy"));

  const shares = [];
  for (let count = 0; count < 8; count++) shares.push(await seen("/split"));
  expect(shares.map(({ service, headers }) => service + (headers.share ?? "")).sort()).toEqual([
    ...Array(6).fill("a"),
    "bb",
    "bb",
  ]);

  const first = await ask("/session");
  const [cookie, service] = [
    first.headers
      .getSetCookie()
      .map((one) => one.split(";")[0])
      .join("; "),
    await answerOf(first),
  ];
  for (let count = 0; count < 3; count++)
    expect(await answerOf(await ask("/session", { headers: { cookie } }))).toBe(service);
}

/** Sends a message, and ends the call only once that has come back. So nothing on the way may buffer. */
async function callGrpc(host, scheme) {
  const session = connect(`${scheme}://127.0.0.1:${scheme === "https" ? HTTPS_PORT : HTTP_PORT}`, {
    servername: host,
    rejectUnauthorized: false,
  });
  try {
    const headers = {
      ":method": "POST",
      ":authority": host,
      ":path": "/test.Echo/Chat",
      "content-type": "application/grpc",
      te: "trailers",
    };
    const call = session.request(headers);
    const message = Buffer.from([0, 0, 0, 0, 2, 8, 1]);
    call.write(message);
    expect((await once(call, "data"))[0]).toEqual(message);
    call.end();
    expect((await once(call, "trailers"))[0]).toMatchObject({ "grpc-status": "0", "grpc-message": "/test.Echo/Chat" });
  } finally {
    session.destroy();
  }
}

async function checkStreams(node) {
  const socket = new WebSocket(`ws://127.0.0.1:${HTTP_PORT}/`, { headers: { host: "plain.test" } });
  await once(socket, "open");
  socket.send("hello");
  expect((await once(socket, "message"))[0].data).toBe("hello");
  socket.close();

  for (const init of [{}, { method: "POST", body: "a question" }]) {
    const events = (await node.ask("http://plain.test/events", init)).body.getReader();
    expect(Buffer.from((await events.read()).value).toString()).toBe("data: first\n\n");
    await node.ask("http://plain.test/events/end");
    expect((await events.read()).done).toBe(true);
  }

  const post = (body) => node.ask("http://plain.test/events/two", { method: "POST", body }).then((one) => one.text());
  for (let round = 0; round < 50; round++)
    expect(new Set(await Promise.all(Array.from({ length: 16 }, () => post("a question"))))).toEqual(new Set(["12"]));
  expect(await post(ReadableStream.from([]))).toBe("12");

  const upload = async (host, mebibytes, isChunked) => {
    const bytes = new Uint8Array(mebibytes * 2 ** 20);
    const body = isChunked ? ReadableStream.from([bytes]) : bytes;
    const response = await node.ask(`http://${host}/`, { method: "POST", body });
    return response.ok ? (await response.json()).bytes / 2 ** 20 : response.status;
  };
  for (const host of ["allowed.test", "plain.test"])
    expect([await upload(host, 64, false), await upload(host, 64, true)]).toEqual([64, 64]);
  expect([await upload("small.test", 2, false), await upload("small.test", 2, true)]).toEqual([2, 2]);
  expect([await upload("tiny.test", 1 / 512, false), await upload("tiny.test", 1 / 512, true)]).toEqual([413, 413]);

  await callGrpc("echo.test", "http");
  await callGrpc("echo.test", "https");
  await callGrpc("grpc.test", "https");
}

async function checkBrokenRoutes(node) {
  const names = BROKEN.map(([{ metadata }]) => metadata.name);
  const open = ingress(
    "open",
    names.map((name) => [`${name}.test`, "/", "b"]),
  );
  const { code, stderr } = await node.sync(
    [open, ...BROKEN_MIDDLEWARES, ...BROKEN.map(([route]) => route)],
    "--app",
    "broken",
  );
  expect(code).toBe(1);
  for (const [{ metadata }, reason] of BROKEN) expect(stderr).toMatch(new RegExp(`//${metadata.name}.test.*${reason}`));
  const wanted = {
    ...Object.fromEntries(
      names.flatMap((name) => [
        [`${name}.test/admin`, 503],
        [`https://${name}.test/admin/x`, 503],
        [`${name}.test/`, "b"],
      ]),
    ),
    "matches.test/": "a",
  };
  expect(await answersTo(node, wanted)).toEqual(wanted);
}

rootTest(
  "routes of every kind are served as they are written, and a broken one answers 503",
  async () => {
    await using node = await frontDoorNode([HTTP_PORT, HTTPS_PORT]);
    const shop = [
      ...routedApp(["grpc", "tls", "mirror", "a", "b", "c"]),
      ...NGINX_ROUTES,
      ...GATEWAY_ROUTES,
      ...TRAEFIK_ROUTES,
    ];
    expect(await node.sync(shop, "--app", "shop")).toMatchObject({ code: 0 });
    await checkRequests(node);
    await checkFilters(node);
    await checkStreams(node);
    await checkBrokenRoutes(node);

    const rival = ingressRoute("a", [{ match: "Host(`matches.test`)", priority: 1000, to: "b" }]);
    expect(await node.sync([rival], "--app", "rival")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("matches.test/ belongs to the app shop"),
    });
    expect(await answerOf(await node.ask("http://matches.test/"))).toBe("a");
  },
  120_000,
);

import { describe, expect, test } from "bun:test";
import { isGoRegexp, literalEnd, literalStart } from "../../../core/ingress/routes/regexp";
import { secret } from "../../support/pods";
import { ingressRoute, middleware, PASSWORD_FILE } from "../../support/route-objects";
import { answerOf, middlewaresOf, plan, problemsOf } from "./routes-support";

const site = (match, route = {}, spec = {}) => ingressRoute("site", [{ match, to: "a", ...route }], spec);

test.each([
  ["Host(`x.test`) && (PathPrefix(`/a`) || Path(`/b`))", ["x.test/ab", "x.test/b"], ["x.test/bc", "y.test/a"]],
  ['host("X.test") || HOST(`y.test`) && Method(`POST`)', ["x.test/"], ["y.test/"]],
  ["Host(`x.test`) && !(PathPrefix(`/a`) || Query(`q`, `1`))", ["x.test/b"], ["x.test/a", "x.test/b?q=1"]],
  ["Host(`x.test`, `y.test`) && Query(`q=1`)", ["x.test/?q=1", "y.test/?q=1"], ["x.test/"]],
  [
    "HostRegexp(`{name:[a-z]+}.test`) && Path(`/user/{id:[0-9]{2}}`)",
    ["x.test/user/12"],
    ["1.test/user/12", "x.test/user/1"],
  ],
  ["HostRegexp(`.+\\.test`)", ["x.y.test/"], ["x.test.org/"]],
  ["!Host(`x.test`)", ["y.test/"], ["x.test/"]],
])("the match %s", (match, taken, left) => {
  const planned = plan([site(match)]);
  expect([...taken, ...left].map((url) => answerOf(planned, url))).toEqual([
    ...taken.map(() => "a"),
    ...left.map(() => 404),
  ]);
});

test.each([
  "Host(`x.test`) &&",
  "Host(x.test)",
  "HostRegexp(`^(w|x)\\.test$`) && Pth(`/a`)",
  "Host('x.test')",
  "Host(`x.test`) && Pth(`/a`)",
  "Host(`x.test`) && PathRegexp(`(?!a)`)",
  "Host(`x.test`) && ClientIP(`10.0.0.300`)",
  "Host(`x.test`) && Header(`A`)",
  "Host(`x.test`) && Method(``)",
  `Host(\`x.test\`)${" && (Method(`A`) || Method(`B`))".repeat(9)}`,
  `${"(".repeat(5000)}Host(\`x.test\`)`,
])("a match that cannot be read closes its host: %#", (match) => {
  const planned = plan([site(match), ingressRoute("open", [{ match: "PathPrefix(`/`)", priority: 1, to: "b" }])]);
  expect([answerOf(planned, "x.test/"), answerOf(planned, "y.test/")]).toEqual([503, "b"]);
  expect(problemsOf(planned)).toHaveLength(1);
});

test("within an app the priority decides, and by default the rule's length", () => {
  const planned = plan([
    ingressRoute("site", [
      { match: "Host(`x.test`) && PathPrefix(`/a`)", to: "a" },
      { match: "Host(`x.test`) && Header(`X-Canary`, `always`)", to: "b" },
      { match: "PathPrefix(`/a/admin`)", priority: 1000, to: "c" },
    ]),
  ]);
  const canary = { headers: { "X-Canary": "always" } };
  expect([
    answerOf(planned, "x.test/a"),
    answerOf(planned, "x.test/a", canary),
    answerOf(planned, "x.test/a/admin", canary),
  ]).toEqual(["a", "b", "c"]);
});

test.each([
  [{}, "a a"],
  [{ entryPoints: ["web"] }, "a 404"],
  [{ entryPoints: ["websecure"] }, "404 a"],
  [{ entryPoints: ["web", "websecure"], tls: {} }, "404 a"],
  [{ entryPoints: ["internal"] }, "404 404"],
  [{ entryPoints: ["traefik"], tls: {} }, "404 404"],
  [{ entryPoints: ["mapped"] }, "a a"],
  [{ ingressClassName: "private" }, "404 404"],
])("the entry points of %j", (spec, answers) => {
  const planned = plan([site("Host(`x.test`)", {}, spec)], { classes: ["mapped"] });
  expect(`${answerOf(planned, "x.test/")} ${answerOf(planned, "https://x.test/")}`).toBe(answers);
});

test("tls asks for the hosts of the match, or for its domains", () => {
  const requestsOf = (tls) => plan([site("Host(`x.test`) || Host(`y.test`)", {}, { tls })]).tls;
  expect(requestsOf({ secretName: "cert" })).toMatchObject([{ hosts: ["x.test", "y.test"], secret: { name: "cert" } }]);
  expect(requestsOf({ certResolver: "dns", domains: [{ main: "test", sans: ["*.test"] }] })).toMatchObject([
    { hosts: ["test", "*.test"], certResolver: "dns" },
  ]);
});

describe("Middlewares", () => {
  const through = (spec) =>
    plan(
      [
        secret("users", { users: `# the staff\r\n${PASSWORD_FILE}\r\n` }),
        secret("typed", { username: "ann", password: "secret" }, "kubernetes.io/basic-auth"),
        secret("path", { "tls.ca": "/etc/passwd" }),
        middleware("zip", { compress: {} }),
        middleware("other/outer", { chain: { middlewares: [{ name: "inner" }] } }),
        middleware("other/inner", { addPrefix: { prefix: "/a" } }),
        middleware("m", spec),
        site("Host(`x.test`)", { through: ["m"] }),
      ],
      { httpsPort: 8443 },
    );
  const users = [PASSWORD_FILE.trim()];

  test.each([
    [{ basicAuth: { secret: "users", realm: "staff" } }, [{ basicAuth: { users, realm: "staff" } }]],
    [{ basicAuth: { secret: "typed" } }, [{ basicAuth: { users } }]],
    [{ ipWhiteList: { sourceRange: ["10.0.0.1"], ipStrategy: {} } }, [{ ipAllowList: { sourceRange: ["10.0.0.1"] } }]],
    [
      { redirectScheme: { scheme: "https" } },
      [{ redirectScheme: { scheme: "https", port: "8443", permanent: false } }],
    ],
    [{ headers: { customRequestHeaders: {}, allowedHosts: [] } }, [{ headers: { isDevelopment: true } }]],
    [
      { headers: { customResponseHeaders: { Server: "", Age: 1 } } },
      [{ headers: { customResponseHeaders: { Server: "", Age: "1" } } }],
    ],
    [
      { chain: { middlewares: [{ name: "zip" }, { name: "outer", namespace: "other" }] } },
      [{ compress: {} }, { addPrefix: { prefix: "/a" } }],
    ],
  ])("%j", (spec, wanted) => expect(middlewaresOf(through(spec), "x.test/")).toEqual(wanted));

  test("the Service of error pages is a backend", () => {
    const planned = through({ errors: { status: ["500-599"], service: { name: "b", port: 80 } } });
    expect(planned.backends[middlewaresOf(planned, "x.test/")[0].errors.service].service.name).toBe("b");
  });

  test.each([
    [{}, "exactly one type"],
    [{ compress: {}, headers: {} }, "exactly one type"],
    [{ basicAuht: {} }, 'Did you mean "basicAuth"?'],
    [{ constructor: {} }, "not a type of Middleware"],
    [{ plugin: { crowdsec: {} } }, "no plugins"],
    [{ basicAuth: { usersFile: "/etc/passwd" } }, 'no field "usersFile"'],
    [{ basicAuth: { secret: "lost" } }, "does not exist"],
    [{ forwardAuth: { address: "http://auth", tls: { ca: "/etc/passwd" } } }, 'no field "ca"'],
    [{ forwardAuth: { address: "http://auth", tls: { caSecret: "path" } } }, "no PEM text"],
    [{ forwardAuth: { address: "http://127.0.0.1:8080/api" } }, "the proxy itself"],
    [{ ipAllowList: { sourceRange: [] } }, "needs sourceRange"],
    [{ ipAllowList: { sourceRange: "10.0.0.0/8" } }, "must be a list"],
    [{ rateLimit: { average: "many" } }, "a whole number"],
    [{ rateLimit: { period: "1 day" } }, "a duration"],
    [{ headers: { customRequestHeaders: { "a b": "c" } } }, "not the name of a header"],
    [{ addPrefix: { prefix: "/\u007f" } }, "control character"],
    [{ chain: { middlewares: [{ name: "m" }] } }, "contains itself"],
    [{ chain: { middlewares: [{ name: "auth@file" }] } }, "another of Traefik's providers"],
    [
      { errors: { status: ["404"], service: { name: "api@internal", kind: "TraefikService" } } },
      "Traefik's own services",
    ],
  ])("%j closes its route", (spec, problem) => {
    const planned = through(spec);
    expect(answerOf(planned, "x.test/")).toBe(503);
    expect(problemsOf(planned)).toEqual([expect.stringContaining(problem)]);
    expect(planned.config.http.middlewares).toBeUndefined();
  });
});

test.each([
  [{ name: "api@internal", kind: "TraefikService" }, 1],
  [{ name: "api@internal" }, 1],
  [{ name: "noop@internal", kind: "TraefikService" }, 0],
])("no route reaches %j", (service, problems) => {
  const planned = plan([site("Host(`x.test`)", { services: [service] })]);
  expect([answerOf(planned, "x.test/"), problemsOf(planned).length]).toEqual([503, problems]);
  expect(JSON.stringify(planned.config)).not.toContain("@");
});

test("regular expressions are held to Go's syntax", () => {
  const good = String.raw`(?i)^/a(/|$)(.*) (?P<n>a)(?<m>b) [^/]+? [a-z0-9_.-]{1,63} [[:alpha:]\d] a{,2} \pL\z (?:a|)* (a{10}){100}`;
  const bad = String.raw`(?=a) (?!a) (?<!a)b (a)\1 a** a++ *a (a a) [a [z-a] [[:foo:]] a{1001} a{2,1} (a{10}){101} \Z \h (?P<n>a)(?P<n>b)`;
  expect(good.split(" ").filter((pattern) => !isGoRegexp(pattern))).toEqual([]);
  expect(bad.split(" ").filter(isGoRegexp)).toEqual([]);
});

test("the text that a regular expression must begin or end with", () => {
  const starts = ["^/api(/|$)", "^/apis?", "(?i)^/a\\.b.*", "^/a|/b", "/a", "^/a[|(]"];
  expect(starts.map(literalStart)).toEqual(["/api", "/api", "/a.b", "", "", "/a"]);
  expect(["^.+\\.x\\.test$", "a\\.test|b", "\\w", "^(www\\.)?x\\.test"].map(literalEnd)).toEqual([
    ".x.test",
    "",
    "",
    "x.test",
  ]);
});

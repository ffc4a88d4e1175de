import { expect, test } from "bun:test";
import { routeConflicts } from "../../../core/ingress/routes/claims";
import { DEFAULT_FRONT_DOOR_SETTINGS } from "../../../core/model/route";
import { backend, httpRoute, ingress, ingressRoute, nginx, prefix } from "../../support/route-objects";
import { answerOf, catalogOf, plan, problemsOf } from "./routes-support";

const shop = [
  ingress("shop", [
    ["x.test", "/", "a"],
    ["x.test", "/api", "a"],
    ["*.w.test", "/", "a"],
  ]),
];
const SHOP_URLS = ["x.test/", "x.test/api", "x.test/api/v1", "y.w.test/"];
const matching = (match) => ingressRoute("blog", [{ match, priority: 1_000_000, to: "b" }]);
const conflictsOf = (before, after) => routeConflicts(catalogOf(before), catalogOf(after), DEFAULT_FRONT_DOOR_SETTINGS);

test.each([
  ingress("blog", [["X.test", "/api/", "b"]]),
  ingress("blog", [["x.test", "/api", "b", "Exact"]]),
  ingress("blog", [["x.test", "/%61pi", "b"]]),
  ingress("blog", [["x.test", "/.*", "b"]], nginx({ "use-regex": "true" })),
  ingress("blog", [["x.test", "/API(/|$)", "b"]], nginx({ "use-regex": "true" })),
  ingress("blog", [["y.test", "/", "b"]], nginx({ "server-alias": "x.test" })),
  httpRoute("blog", ["x.test"], [{ matches: [{ ...prefix("/api"), method: "GET" }], to: "b" }]),
  httpRoute("blog", ["*.w.test"], [{ to: "b" }]),
  matching("Host(`y.test`) || Host(`x.test`)"),
  matching("Host(`x.test`) && !Path(`/nothing`)"),
  matching("Host(`x.test`) && PathRegexp(`^/nothing|.*`)"),
  matching("HostRegexp(`^.+\\.w\\.test$`)"),
  matching("Host(`x.test`) &&"),
])("%# would take another app's host and path, whichever name comes first", (blog) => {
  const message = expect.stringContaining("belongs to the app shop, whose Ingress default/shop has it");
  expect(conflictsOf({ shop }, { shop, blog: [blog] })).toMatchObject([{ owner: { name: "blog" }, message }]);
});

test.each([
  ingress("blog", [["x.test", "/blog", "b"]]),
  ingress("blog", [["x.test", "/", "b"]], undefined, { ingressClassName: "internal" }),
  ingress("blog", [["x.test", "/blog", "b"]], undefined, { defaultBackend: backend("b") }),
  ingress("blog", [[undefined, "/api/v1", "b"]]),
  ingress("blog", [["*.test", "/api/v1", "b"]]),
  matching("PathPrefix(`/`)"),
  matching("HostRegexp(`.*`) && PathPrefix(`/api/v1`)"),
  matching("!Host(`nothing.test`)"),
  matching("Host(`x.test`) && PathRegexp(`^/a.*i/v1/x`)"),
])("%# is allowed, and takes nothing", (blog) => {
  expect(conflictsOf({ shop }, { shop, blog: [blog] })).toEqual([]);
  const planned = plan({ shop, blog: [blog] });
  expect(SHOP_URLS.map((url) => answerOf(planned, url))).toEqual(SHOP_URLS.map(() => "a"));
});

test("a host may pass from one app to another in one change", () => {
  expect(conflictsOf({ shop }, { blog: [ingress("blog", [["x.test", "/", "b"]])] })).toEqual([]);
});

test("of two stored routes for one claim the same one is served in any order, and later changes are not refused", () => {
  const blog = [ingress("blog", [["x.test", "/", "b"]])];
  for (const apps of [
    { shop, blog },
    { blog, shop },
  ]) {
    const planned = plan(apps);
    expect([answerOf(planned, "x.test/"), answerOf(planned, "x.test/api")]).toEqual(["b", "a"]);
    expect(problemsOf(planned)).toEqual([expect.stringContaining("x.test/ belongs to the app blog")]);
    expect(conflictsOf(apps, apps)).toEqual([]);
  }
});

import { expect, test } from "bun:test";
import { posix } from "node:path";
import { writeToOneFolder } from "../../../core/admission/one-writer";
import { claim } from "../../support/claims";
import { idle, pod } from "../../support/pods";

const lookup = {
  claim: ({ name }) => claim(name, { accessModes: [name === "sole" ? "ReadWriteOncePod" : "ReadWriteOnce"] }),
  pathOfClaim: ({ name }) => `/claims/${name}`,
  realPath: (path) => posix.resolve(path),
};

/** A source that begins with a slash is a hostPath, and any other is a claim. */
function podOn(source, mount = {}) {
  const volume = source.startsWith("/")
    ? { hostPath: { path: source } }
    : { persistentVolumeClaim: { claimName: source } };
  const containers = [idle("main", { volumeMounts: [{ name: "v", mountPath: "/v", ...mount }] })];
  return pod("any", { containers, volumes: [{ name: "v", ...volume }] }, { namespace: "default" });
}

test.each([
  ["one claim", podOn("a"), podOn("a"), true],
  ["two claims", podOn("a"), podOn("ab"), false],
  ["a claim and its folder", podOn("a"), podOn("/claims/a/"), true],
  ["a claim and the root", podOn("a"), podOn("/"), true],
  ["a writer and a reader", podOn("a"), podOn("a", { readOnly: true }), false],
  ["two subPaths", podOn("a", { subPath: "x" }), podOn("a", { subPath: "y" }), false],
  ["a subPath and a subPathExpr", podOn("a", { subPath: "x" }), podOn("a", { subPathExpr: "$(NAME)" }), true],
  ["a reader of a ReadWriteOncePod claim", podOn("sole"), podOn("sole", { readOnly: true }), true],
  ["a pod with no volume", podOn("/"), pod("plain"), false],
])("writeToOneFolder: %s", (_, a, b, expected) => {
  expect([writeToOneFolder(a, b, lookup), writeToOneFolder(b, a, lookup)]).toEqual([expected, expected]);
});

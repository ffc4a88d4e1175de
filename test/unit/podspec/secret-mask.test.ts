import { expect, test } from "bun:test";
import { NOT_JOINED } from "../../../core/cluster/objects/dependencies";
import { maskSecrets, secretValuesOf, tokensOf } from "../../../core/podspec/secret-mask";
import { appWith, lookupOf, podWith } from "../../support/setup-context";

const encoded = (value) => Buffer.from(value).toString("base64");

test.each([
  ["each place", ["hunter2"], "hunter2 or hunter2!", "[hidden] or [hidden]!"],
  ["a value that ends in a newline", ["hunter2\n"], "is hunter2.", "is [hidden]."],
  ["values that overlap", ["abcdef", "defghi"], "<abcdefghi>", "<[hidden]>"],
  ["a pattern's characters", ["a.*b$&"], "a.*b$& axxb", "[hidden] axxb"],
  ["one line of several", ["{\n  first line\n  second line\n}"], "{ bad: second line }", "{ bad: [hidden] }"],
  ["the part before a NUL", ["long-enough\0x"], "got long-enough.", "got [hidden]."],
  ["a quoted value", ['a"b\\c'], 'exec: "x a\\"b\\\\c": no', 'exec: "x [hidden]": no'],
  ["a value in a URL", ["p@ss/word"], "db://u:p%40ss%2Fword@h", "db://u:[hidden]@h"],
  ["base64", ["hunter2"], "Basic aHVudGVyMg==", "Basic [hidden]"],
  ["a value that the text ends in", ["0123456789abcdef"], "key 0123456789", "key [hidden]"],
  ["a value that the text begins in", ["0123456789abcdef"], "6789abcdef is bad", "[hidden] is bad"],
  ["no value under 4 characters", ["1", "yes", ""], "yes, 10.0.0.1", "yes, 10.0.0.1"],
  ["nothing that only begins like a value", ["0123456789abcdef"], "0123456789 ok", "0123456789 ok"],
])("masks %s", (_, values, text, masked) => {
  expect(maskSecrets(text, values.map(encoded))).toBe(masked);
});

const pod = podWith({
  imagePullSecrets: [{ name: "pull" }],
  containers: [
    appWith({
      envFrom: [{ secretRef: { name: "env" } }, { secretRef: { name: "absent", optional: true } }],
      volumeMounts: [{ name: "v", mountPath: "/v" }],
    }),
  ],
  volumes: [
    { name: "v", projected: { sources: [{ secret: { name: "file" } }, { serviceAccountToken: { path: "t" } }] } },
  ],
});

test("a pod's values are those of the Secrets that it names, and its tokens", () => {
  const secrets = { pull: { a: "one" }, env: { a: "two" }, file: { a: "three" }, other: { a: "four" } };
  expect(secretValuesOf(pod, lookupOf({ secrets })).sort()).toEqual(["one", "two", "three"].map(encoded).sort());
  expect(tokensOf(pod, { token: () => "token" })).toEqual([encoded("token")]);
});

test("what a cluster has not said is left out", () => {
  expect([...secretValuesOf(pod, NOT_JOINED), ...tokensOf(pod, NOT_JOINED)]).toEqual([]);
});

import { expect, test } from "bun:test";
import fc from "fast-check";
import { keepGeneratedValues } from "../../../core/apps/generated-values";
import { readManifest } from "../../../core/manifests/read";
import { markGenerated } from "../../../core/render/generated";
import { idle, manifestText, pod, secret } from "../../support/pods";
import { replicated } from "../../support/workloads";

function declared(objects) {
  const { declarations, errors } = readManifest(Buffer.from(manifestText(objects)), {
    origin: "a",
    namespace: "default",
    validate: "strict",
  });
  expect(errors).toEqual([]);
  return declarations.map((one) => ({ ...one, rendered: { file: "a" } }));
}

/** `chart` is rendered with each of three generated values, and what it gave with `old` and `before` is stored. */
function upgrade(chart, [old, first, second], before, after) {
  const stored = declared(chart(old, before));
  const given = markGenerated(declared(chart(first, after)), declared(chart(second, after)));
  const { declarations, kept } = keepGeneratedValues(
    given,
    ({ kind, name }) => stored.find((one) => one.kind === kind && one.name === name)?.object,
  );
  return { objects: declarations.map(({ object }) => object), kept };
}

const objectsOf = (objects) => declared(objects).map(({ object }) => object);
const WORDS = ["Old1old1Old1", "Xk3fXk3fXk3f", "9fQa9fQa9fQa"];

test("whatever the password is, it is kept in each key that has it, and the user's edits are taken", () => {
  const chart = (password, host) => [secret("db", { password, url: `db://app:${password}@${host}`, host })];
  const texts = fc
    .string({ unit: "grapheme-ascii", minLength: 8, maxLength: 24 })
    .filter((text) => /^[ -~]+$/.test(text));
  fc.assert(
    fc.property(
      fc
        .tuple(texts, texts, texts)
        .filter((all) => new Set(all).size === 3 && all.every((one) => new Set(one).size > 5)),
      (passwords) => {
        expect(upgrade(chart, passwords, "one", "two").objects).toEqual(objectsOf(chart(passwords[0], "two")));
      },
    ),
    { seed: 1, numRuns: 300 },
  );
});

test.each([
  ["a word in a longer text", (word, host) => [secret("db", { url: `db://app:${word}@${host}` })]],
  [
    "a new key that has an old value",
    (word, host) => [secret("db", { a: word, ...(host === "two" && { b: `x ${word}` }) })],
  ],
  [
    "a variable that has moved, in a Pod",
    (word, host) => [
      pod("web", {
        containers: [
          idle("main", { env: [...(host === "two" ? [{ name: "A", value: "a" }] : []), { name: "B", value: word }] }),
        ],
      }),
    ],
  ],
])("%s is kept", (_, chart) => {
  expect(upgrade(chart, WORDS, "one", "two")).toEqual({ objects: objectsOf(chart(WORDS[0], "two")), kept: [] });
});

test("a chosen password is taken, though it looks as if it were generated", () => {
  const chart = (word, chosen) => [secret("db", { word, chosen })];
  expect(upgrade(chart, WORDS, "aB3dE6gH9j", "zY7xW4vU1t").objects).toEqual(objectsOf(chart(WORDS[0], "zY7xW4vU1t")));
});

test("an edit that cannot be told from what is generated keeps the stored value, and says so", () => {
  const chart = (word, host) => [secret("db", { url: `app:${word}@${host}` })];
  expect(upgrade(chart, ["a+b/c", "de+fg", "hij/k"], "first", "second")).toEqual({
    objects: objectsOf(chart("a+b/c", "first")),
    kept: ["Secret default/db keeps its stored value of url"],
  });
});

test("a checksum of a generated Secret changes only when that Secret does", () => {
  const chart = (word, { user, replicas }) => {
    const web = replicated("Deployment", "web", { replicas });
    web.spec.template.metadata.annotations = { checksum: Bun.hash(word + user).toString(16) };
    return [secret("db", { word, user }), web];
  };
  const checksumAfter = (edit) =>
    upgrade(chart, WORDS, { user: "ann", replicas: 1 }, edit).objects[1].spec.template.metadata.annotations;
  const stored = chart(WORDS[0], { user: "ann" })[1].spec.template.metadata.annotations;
  expect(checksumAfter({ user: "ann", replicas: 2 })).toEqual(stored);
  expect(checksumAfter({ user: "bob", replicas: 1 })).not.toEqual(stored);
});

test("a reference to an object with a generated name follows that name", () => {
  const chart = (word) => [
    secret(word.toLowerCase(), { a: "b" }),
    pod("web", { imagePullSecrets: [{ name: word.toLowerCase() }] }),
  ];
  expect(upgrade(chart, WORDS).objects).toEqual(objectsOf(chart(WORDS[1])));
});

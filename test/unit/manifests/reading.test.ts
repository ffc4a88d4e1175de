import { describe, expect, test } from "bun:test";
import fc from "fast-check";
import { parseAllDocuments } from "yaml";
import { MAX_ERRORS, MAX_MANIFEST_BYTES } from "../../../core/manifests/limits";
import { resolvePlain } from "../../../core/manifests/yaml/scalars";
import { EVERYTHING, errorsOf, notesOf, object, objectsOf, pod, podsOf, read, workload } from "./support";

const documents = parseAllDocuments(EVERYTHING, { version: "1.1" }).map((document) => document.toJS());
const utf16 = (text: string): Buffer => Buffer.from(text, "utf16le");
const dataOf = (body: string): unknown => Reflect.get(objectsOf(object("ConfigMap", body))[0] ?? {}, "data");

describe("however a file was saved, it means the same", () => {
  test.each<[string, string | Uint8Array]>([
    ["a byte order mark", `\ufeff${EVERYTHING}`],
    ["a byte order mark on each document", EVERYTHING.replaceAll("---\n", "---\n\ufeff")],
    ["CRLF", EVERYTHING.replaceAll("\n", "\r\n")],
    ["CR", EVERYTHING.replaceAll("\n", "\r")],
    ["UTF-16 from PowerShell", utf16(`\ufeff${EVERYTHING.replaceAll("\n", "\r\n")}`)],
    ["UTF-16 with no mark", utf16(EVERYTHING)],
    ["big-endian UTF-16", utf16(`\ufeff${EVERYTHING}`).swap16()],
    ["big-endian UTF-16 with no mark", utf16(EVERYTHING).swap16()],
    ["Latin-1 in a comment", Buffer.concat([Buffer.from("# café\n", "latin1"), Buffer.from(EVERYTHING)])],
    ["empty documents", `---\n# nothing\n---\n${EVERYTHING}...\n---\nnull\n---`],
    ["JSON objects in a row", documents.map((item) => JSON.stringify(item)).join("")],
    ["JSON indented with tabs", documents.map((item) => JSON.stringify(item, null, "\t")).join("\n")],
    ["JSON between ---", documents.map((item) => JSON.stringify(item)).join("\n---\n")],
    ["a List", JSON.stringify({ apiVersion: "v1", items: documents, kind: "List", metadata: { resourceVersion: "" } })],
  ])("%s", (_name, source) => {
    expect(objectsOf(source)).toEqual(objectsOf(EVERYTHING));
  });
});

describe("YAML as kubectl 1.34 reads it", () => {
  test.each<[string, string | number | boolean | null]>([
    ["0644", 420],
    ["0o644", 420],
    ["089", 89],
    ["-0x1f", -31],
    ["0b11", 3],
    ["1_000", 1000],
    ["1e3", 1000],
    ["+.5", 0.5],
    ["y", true],
    ["Off", false],
    ["~", null],
    ...["_1", ".", "E5", "1:30", "2001-01-01", "yEs", "nULL", "0x", "1e999", "="].map((text): [string, string] => [
      text,
      text,
    ]),
  ])("%s", (text, value) => {
    expect(resolvePlain(text)).toBe(value);
  });

  test.each<[string, string, Record<string, string>]>([
    ["aliases", "data: {a: &x one, b: *x}", { a: "one", b: "one" }],
    ["a key after a merge", "data: {<<: [{a: x, b: x}, {b: z, c: z}], a: own}", { a: "own", b: "x", c: "z" }],
    ["a merge after a key", "data: {a: own, <<: {a: x}}", { a: "x" }],
    ["tags", "data: {a: !!str 12, b: !!binary aGk=, c: !other 12}", { a: "12", b: "hi", c: "12" }],
    ["keys that are not text", "data: {1: a, on: b}", { 1: "a", true: "b" }],
    ["a key with no value", "data:\n  a:", { a: "" }],
    ["quoted text that is not indented", 'data:\n  a: "x\nz"\n  b: c', { a: "x z", b: "c" }],
    ["braces that are not indented", "data: {\na: x,\nb: z\n}", { a: "x", b: "z" }],
    ["a comment against a quote", 'data:\n  a: "x"#c', { a: "x" }],
    ["a key that JavaScript treats specially", "data: {__proto__: x}", JSON.parse('{"__proto__":"x"}')],
  ])("%s", (_name, body, data) => {
    expect(Object.entries(dataOf(body) ?? {}).sort()).toEqual(Object.entries(data).sort());
  });

  test("the last line gets its line end", () => {
    expect(objectsOf(object("ConfigMap", "data:\n  a: |\n    x").trimEnd())).toMatchObject([{ data: { a: "x\n" } }]);
  });

  test("its surprises get a note", () => {
    expect(notesOf(object("ConfigMap", "data:\n  a: own\n  <<: {a: x}\n  on: b\n  c: “d”"))).toEqual([
      "m.yaml:5: data.a: is replaced by the << on line 6, as kubectl reads it. Put the << first",
      "m.yaml:7: data.true: is how kubectl reads this key. To keep it as typed, put it in quotes",
      "m.yaml:8: data.c: is in curly quotes, which become part of the value. Retype them as straight ones",
    ]);
  });

  test.each(["010", "1.10", "yes", "1e3", "0x1F", "12345678901234567890"])("the variable %s stays as typed", (text) => {
    const source = pod({ container: `env: [{name: A, value: ${text}}]` });
    expect(podsOf(source)).toEqual(podsOf(pod({ container: `env: [{name: A, value: "${text}"}]` })));
    expect(notesOf(source)).toEqual([expect.stringContaining("m.yaml:8: spec.containers[0].env[0].value: is a bare")]);
  });

  test("quantities become text", () => {
    const [web] = podsOf(pod({ container: "resources: {limits: {cpu: 0.5, memory: 1_000_000}}" }));
    expect(web?.spec.containers[0]?.resources).toEqual({ limits: { cpu: "0.5", memory: "1000000" } });
  });
});

describe("a file that says nothing", () => {
  test.each(["", "\n", "# soon\n", "---\n---\n", "\ufeff"])("%p is an error", (source) => {
    expect(errorsOf(source)).toEqual([expect.stringContaining("m.yaml:1: is empty")]);
  });

  test("an empty List is fine, unless it may have been cut off", () => {
    expect(read("{apiVersion: v1, kind: List, items: []}")).toEqual({ declarations: [], notes: [], errors: [] });
    expect(errorsOf("apiVersion: v1\nkind: List\nitems:")).toEqual([
      "m.yaml:3: items: must be a list. For no objects, write items: []",
    ]);
  });
});

describe("broken text gets its line and its likely cause", () => {
  test.each<[string, string | Uint8Array, RegExp]>([
    ["a tab", pod().replace("      image", "\timage"), /^m.yaml:7: .*a tab indents this line/],
    [
      "an open quote",
      pod({ container: 'workingDir: "/a' }),
      /^m.yaml:8: spec.containers\[0\].workingDir: .*quote is not/,
    ],
    ["cut-off JSON", '{"apiVersion": "v1",\n"kind": "Pod", "metadata": {', /^m.yaml:2: .*is not closed/],
    ["a colon in a value", pod({ container: "workingDir: a: b" }), /^m.yaml:8: .*Quote the value/],
    ["a Helm template", pod().replace("web:1", "{{ .Values.image }}"), /^m.yaml:7: .*not rendered/],
    ["a Helm condition", `{{- if .Values.on }}\n${pod()}`, /^m.yaml:1: .*not rendered/],
    ["a quoted template", pod().replace("web:1", '"{{.image}}"'), /^m.yaml:7: .*not rendered/],
    // biome-ignore lint/suspicious/noTemplateCurlyInString: it is the shell's syntax that is under test
    ["a shell variable", pod().replace("web:1", "web:${TAG}"), /^m.yaml:7: .*envsubst/],
    ["curly quotes", pod().replace("web:1", "“web:1”"), /^m.yaml:7: .*curly quotes/],
    ["a non-breaking space", pod().replace("image: ", "image:\u00a0"), /^m.yaml:7: .*non-breaking space/],
    ["Latin-1 in a value", Buffer.from(pod({ container: "args: [café]" }), "latin1"), /^m.yaml:8: .*as UTF-8/],
    ["a tail of zeros", `${pod()}\0\0\0`, /^m.yaml:10: .*half-written/],
    ["an alias with no anchor", pod({ container: "args: *all" }), /^m.yaml:8: .*no such &anchor/],
    ["an alias inside its anchor", pod({ container: "args: &a [*a]" }), /^m.yaml:8: .*no such &anchor/],
    ["a stray space", pod().replace("      image", "     image"), /^m.yaml:7: spec.containers\[0\]: .*indentation/],
    ["a comment in JSON", '// web\n{"kind": "Pod"}', /^m.yaml:1: .*is a comment/],
    ["a million faults", `a: "${"\\q".repeat(1_000_000)}"`, /^m.yaml:1: .*no known escape/],
    ["a bare list", "- a", /^m.yaml:1: is a list, not a Kubernetes object/],
  ])("%s", (_name, source, expected) => {
    expect(errorsOf(source)[0]).toMatch(expected);
  });
});

describe("limits", () => {
  const bomb = Array.from({ length: 30 }, (_, n) => `a${n + 1}: &a${n + 1} [*a${n}, *a${n}, *a${n}]`).join("\n");

  test.each<[string, string, string]>([
    ["size", "#".repeat(MAX_MANIFEST_BYTES + 1), "limit of 4MiB"],
    ["brackets", "[".repeat(1_000_000), "limit of 100 levels"],
    ["dashes", `${"- ".repeat(1_000_000)}a`, "limit of 100 levels"],
    ["tokens", "\n".repeat(1_000_000), "limit of 500000 YAML tokens"],
    ["aliases of aliases", `a0: &a0 x\n${bomb}`, "aliases expand past"],
    ["aliases of long text", `a: &a ${"x".repeat(1_000_000)}\nb: [${"*a,".repeat(100)}]`, "aliases expand past"],
    ["replicas", workload("Deployment", "replicas: 2000000000"), "m.yaml:5: spec.replicas: takes the file past"],
    ["large replicas", workload("Deployment", "replicas: 999", `nodeName: ${"x".repeat(20_000)}`), "16MiB of pods"],
    ["data", object("ConfigMap", `data: {a: ${"x".repeat(1_100_000)}}`), "limit of 1MiB"],
  ])("%s", (_name, source, message) => {
    expect(errorsOf(source)).toEqual([expect.stringContaining(message)]);
  });

  test("a flood of errors is cut short", () => {
    const errors = errorsOf(pod({ container: `args: [${"1,".repeat(500)}]` }));
    expect(errors.slice(MAX_ERRORS)).toEqual(["m.yaml: has more errors: fix these first"]);
  });
});

describe("a Secret's value is never quoted", () => {
  test.each([
    "data: {password: hunter2}",
    "data: hunter2",
    "stringData: {password:hunter2}",
    "stringData:\n  password hunter2\n  user: a",
    "stringData:\n  password: *hunter2",
    "stringData:\n  password: |hunter2",
    "stringData:\n  password: @hunter2",
    "stringData:\n  password: !hunter2!x a",
    'stringData:\n  password: "\\Uhunter2x"',
    'stringData:\n  password: "a"hunter2',
    "stringData:\n  password: {hunter2}",
    "stringData:\n  password: hunter2: a",
    "stringData:\n  password: |\n    a\nhunter2:",
    "stringData:\n  password: |\n    a\nhunter2 a: b",
    "type: kubernetes.io/dockerconfigjson\nstringData: {.dockerconfigjson: hunter2}",
  ])("%p", (body) => {
    const errors = errorsOf(object("Secret", body));
    expect(errors).not.toBeEmpty();
    expect(errors.join()).not.toContain("hunter2");
  });
});

test("no damage to a file makes the reader fail, lose its place or half accept it", () => {
  const pieces = [
    "",
    "\n",
    " ",
    "- ",
    ": ",
    "{",
    "}",
    "[",
    "]",
    '"',
    "&a ",
    "*a",
    "<<: ",
    "null",
    "? ",
    "---\n",
    "|",
    ",",
  ];
  const edit = fc.tuple(fc.nat(EVERYTHING.length), fc.nat(40), fc.constantFrom(...pieces));
  fc.assert(
    fc.property(edit, fc.constantFrom("strict", "warn"), ([at, length, piece], validate) => {
      const { errors, declarations } = read(EVERYTHING.slice(0, at) + piece + EVERYTHING.slice(at + length), {
        validate,
      });
      expect(errors.slice(0, MAX_ERRORS).filter(({ line }) => line === undefined)).toEqual([]);
      expect(errors.length > 0).toBe(declarations.length === 0);
    }),
    { seed: 1, numRuns: 150 },
  );
}, 30_000);

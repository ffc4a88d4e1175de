import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";

const ROOT = join(import.meta.dir, "../..");

/** As in docs/architecture.md. */
const ROWS = [
  ["lib"],
  ["model"],
  ["podspec"],
  ["lifecycle", "admission"],
  ["host"],
  ["engine", "archive", "spdy"],
  ["docker", "cri", "cni", "store", "kube", "manifests", "firewall"],
  ["sources", "images", "probes", "volumes", "stats", "cluster"],
  ["services", "network-policy", "workloads", "eviction", "apps"],
  ["system", "render"],
  ["dns", "ingress"],
  ["pods"],
  ["view", "control"],
  ["server"],
  ["agent"],
  ["cli"],
  ["scripts"],
];

function folderOf(path) {
  const [top, next, deeper] = path.split("/");
  return top === "core" && deeper ? next : top;
}

const rowOf = (folder) => ROWS.findIndex((row) => row.includes(folder));

const imports = [...new Bun.Glob("{cli,core,scripts}/**/*.ts").scanSync(ROOT)].flatMap((file) =>
  [...readFileSync(join(ROOT, file), "utf8").matchAll(/(?:from |import |import\(|require\()"([^"]+)"/g)].map(
    ([, target]) => ({
      file,
      target: target.startsWith(".") ? join(dirname(file), target) : target,
    }),
  ),
);

test("a folder imports only from earlier rows", () => {
  const own = imports.filter(({ target }) => /^(cli|core|scripts|test)\//.test(target));
  const backwards = own.filter(({ file, target }) => {
    const [from, to] = [folderOf(file), folderOf(target)];
    return from !== to && !(rowOf(to) >= 0 && rowOf(to) < rowOf(from));
  });
  expect(own.length).toBeGreaterThan(100);
  expect(backwards).toEqual([]);
});

test.each([
  ["dockerode", "docker"],
  ["bun:sqlite", "store"],
])("%s appears only in core/%s", (library, folder) => {
  const users = imports.filter(({ file, target }) => target === library && !file.startsWith("scripts/"));
  expect([...new Set(users.map(({ file }) => folderOf(file)))]).toEqual([folder]);
});

test.each(["docker", "cri"])("of the product's files, only core/agent/runtime.ts imports from core/%s", (engine) => {
  const users = imports.filter(({ file, target }) => folderOf(target) === engine && folderOf(file) !== engine);
  const inProduct = users.map(({ file }) => file).filter((file) => !file.startsWith("scripts/"));
  expect([...new Set(inProduct)]).toEqual(["core/agent/runtime.ts"]);
});

test("no files import each other in a circle, even for types alone", () => {
  const importsOf = Map.groupBy(imports, ({ file }) => file);
  const circles: string[] = [];
  const visited = new Set();
  const visit = (file, path) => {
    if (path.includes(file)) circles.push([...path.slice(path.indexOf(file)), file].join(" > "));
    if (visited.has(file)) return;
    visited.add(file);
    for (const { target } of importsOf.get(file) ?? []) visit(`${target}.ts`, [...path, file]);
  };
  for (const file of importsOf.keys()) visit(file, []);
  expect(circles).toEqual([]);
});

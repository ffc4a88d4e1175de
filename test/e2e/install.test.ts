import { afterAll, beforeAll, expect, test } from "bun:test";
import { cpSync, existsSync, mkdirSync, readdirSync, readlinkSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { NPM_INSTALL } from "../../scripts/npm-cache";
import { ROOT, run } from "../../scripts/tool";
import { type TestNode, testNode } from "../support/node";
import { pod } from "../support/pods";
import { type ProcessOptions, TestProcess } from "../support/process";

// `npm test` has filled npm's cache, so nothing here needs a network.

const SET_UP_MS = 180_000;
const home = testNode();
const folderOf = (prefix: string) => join(home.dir, prefix, "lib/node_modules/podwright");
let packed: string[] = [];
afterAll(() => home.dispose());

beforeAll(async () => {
  const install = (prefix: string, spec: string) =>
    run(...NPM_INSTALL, "--offline", "--prefix", join(home.dir, prefix), spec);
  async function fromTarball() {
    const [{ filename, files }] = JSON.parse(await run("npm", "pack", ROOT, "--json", "--pack-destination", home.dir));
    packed = files.map(({ path }: { path: string }) => path);
    await install("tarball", join(home.dir, filename));
  }
  async function fromGit() {
    const repository = join(home.dir, "repository");
    for (const name of [
      "cli",
      "core",
      "scripts",
      "examples",
      "package.json",
      "package-lock.json",
      "tsconfig.json",
      ".gitignore",
    ]) {
      cpSync(join(ROOT, name), join(repository, name), { recursive: true });
    }
    const settings = ["user.name=test", "user.email=test@localhost", "commit.gpgsign=false"].flatMap((one) => [
      "-c",
      one,
    ]);
    for (const step of ["init", "add .", "commit --no-verify -m all"]) {
      await run("git", "-C", repository, ...settings, ...step.split(" "));
    }
    await install("git", `git+file://${repository}`);
  }
  await Promise.all([fromTarball(), fromGit()]);
}, SET_UP_MS);

/** Runs a pod from a folder whose files would each derail a plain `bun`. Returns what the agent's process runs. */
async function runsAPod(prefix: string, node: TestNode) {
  writeFileSync(join(node.dir, ".env"), "PODWRIGHT_MAX_PODS=none\n");
  writeFileSync(join(node.dir, "bunfig.toml"), 'preload = ["./intruder.js"]\n');
  writeFileSync(join(node.dir, "intruder.js"), "process.exit(99);\n");
  writeFileSync(join(node.dir, "tsconfig.json"), '{ "compilerOptions": { "paths": { "citty": ["./intruder.js"] } } }');
  const start = (args: string[], options: ProcessOptions = {}) =>
    new TestProcess([join(home.dir, prefix, "bin/podwright"), ...args], { cwd: node.dir, env: node.env, ...options });

  const manifest = JSON.stringify(pod("web", { terminationGracePeriodSeconds: 0 }));
  expect(await start(["sync", "-"], { stdin: manifest }).result).toMatchObject({ code: 0 });
  const agent = start(["run"]);
  try {
    const script = 'cat; echo "$1"; exit 7';
    const exec = start(["exec", "web", "-i", "--", "sh", "-c", script, "sh", "a  $b *"], { stdin: "in\n" });
    expect(await exec.result).toMatchObject({ code: 7, stdout: "in\na  $b *\n" });
    await agent.waitFor(/starts on/);
    const program = process.platform === "linux" ? readlinkSync(`/proc/${agent.pid}/exe`) : undefined;
    expect(await agent.stop()).toMatchObject({ code: 0, stderr: expect.stringContaining("The agent stops") });
    return program;
  } finally {
    await agent.stop("SIGKILL");
  }
}

test.concurrent.each(["tarball", "git"])("installed from %s, it compiles itself and runs a pod", async (prefix) => {
  await using node = testNode();
  const program = await runsAPod(prefix, node);
  expect(readdirSync(join(folderOf(prefix), ".compiled"))).toEqual(["podwright"]);
  if (program) expect(program).toBe(join(folderOf(prefix), ".compiled/podwright"));
});

test.concurrent("with nowhere to put an executable, the source runs a pod", async () => {
  const folder = folderOf("source");
  for (const path of packed) cpSync(join(folderOf("tarball"), path), join(folder, path));
  symlinkSync(join(folderOf("tarball"), "node_modules"), join(folder, "node_modules"));
  writeFileSync(join(folder, ".compiled"), "");
  mkdirSync(join(home.dir, "source/bin"));
  symlinkSync(join(folder, "scripts/launcher.sh"), join(home.dir, "source/bin/podwright"));
  await using node = testNode();
  expect((await runsAPod("source", node)) ?? "bun").toEndWith("bun");
});

test("the package has no tests, manual or development tools", () => {
  expect(packed.filter((path) => /^(test|docs|dist|\.ci)\/|\.[ch]$|scripts\/(test|lab)/.test(path))).toEqual([]);
  expect(existsSync(join(folderOf("git"), "node_modules/typescript"))).toBe(false);
});

// Runs one of the tools in this folder under bun, installing the dependencies first if need be.
// It is plain JavaScript because a fresh clone has only Node.
import { spawn, spawnSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { constants } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

const tools = dirname(fileURLToPath(import.meta.url));
const root = join(tools, "..");
const modules = join(root, "node_modules");

function readJson(path) {
  return existsSync(path) ? JSON.parse(readFileSync(path, "utf8")) : undefined;
}

function dependenciesAreCurrent() {
  return Object.entries(readJson(join(root, "package-lock.json")).packages).every(([path, { version, optional }]) => {
    const installed = readJson(join(root, path, "package.json"));
    return path === "" || (installed ? installed.version === version : optional);
  });
}

function npm(...args) {
  const { status } = spawnSync("npm", args, { cwd: root, stdio: ["ignore", 2, 2] });
  if (status !== 0) fail(`\`npm ${args.join(" ")}\` failed`);
}

function install() {
  console.error("Installing the npm dependencies");
  // The scripts would compile native addons that podwright does not use. Only bun's is wanted.
  npm("install", "--no-save", "--include=dev", "--include=optional", "--ignore-scripts", "--no-audit", "--no-fund");
  npm("rebuild", "bun", "--silent");
}

/** bun's install script moves the program out of its platform's package. Where scripts are off, it is still there. */
function findBun() {
  const platforms = existsSync(join(modules, "@oven")) ? readdirSync(join(modules, "@oven")) : [];
  return [join(modules, "bun/bin/bun.exe"), ...platforms.map((name) => join(modules, "@oven", name, "bin/bun"))].find(
    (path) => /^\d/.test(spawnSync(path, ["--version"], { encoding: "utf8" }).stdout ?? ""),
  );
}

function fail(message) {
  console.error(`error: ${message}`);
  process.exit(1);
}

let bun = dependenciesAreCurrent() && findBun();
if (!bun) {
  install();
  bun = findBun() ?? fail("bun does not run here. Delete node_modules and try again, on x86-64 or arm64.");
}

const [tool, ...args] = process.argv.slice(2);
if (tool) {
  const child = spawn(bun, [join(tools, `${tool}.ts`), ...args], { stdio: "inherit" });
  // The tool has cleaning up to do, so pass the signal on and wait.
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => child.kill(signal));
  child.on("exit", (code, signal) => process.exit(code ?? 128 + constants.signals[signal]));
}

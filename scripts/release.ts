// `npm run release`: the executables for Linux, and their checksums.
import { readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { print, say } from "../cli/output";
import { Failure } from "../core/lib/errors";
import { packages } from "../package-lock.json";
import { build } from "./build";
import { makeScratchFolder, removeFolder } from "./lab/folders";
import { ROOT, run, runTool } from "./tool";

const RELEASE = join(ROOT, "dist/release");

const TARGETS = [
  { platform: "linux-x64", runtime: "@oven/bun-linux-x64" },
  { platform: "linux-arm64", runtime: "@oven/bun-linux-aarch64" },
] as const;

async function main(): Promise<number> {
  if (process.argv.length > 2) throw new Failure("usage", "npm run release takes no arguments");
  rmSync(RELEASE, { recursive: true, force: true });
  const sums: string[] = [];
  for (const { platform, runtime } of TARGETS) {
    const name = `podwright-${platform}`;
    const path = join(RELEASE, name);
    say(`Building ${name}`);
    const scratch = makeScratchFolder();
    try {
      const executablePath = await fetchRuntime(runtime, scratch);
      // Trimming drops the parts of Bun that podwright never calls.
      const options = { target: `bun-${platform}`, executablePath, trim: true } as const;
      await build(path, options);
    } finally {
      removeFolder(scratch);
    }
    sums.push(`${Bun.SHA256.hash(readFileSync(path), "hex")}  ${name}\n`);
    print(`${path}  ${Math.round(statSync(path).size / 1e6)} MB`);
  }
  writeFileSync(join(RELEASE, "SHA256SUMS"), sums.join(""));
  return 0;
}

/** Through npm, with its cache and its registry, where Bun would download one of its own choice. */
async function fetchRuntime(name: (typeof TARGETS)[number]["runtime"], folder: string): Promise<string> {
  const { version, integrity } = packages[`node_modules/${name}`];
  const packed = await run("npm", "pack", `${name}@${version}`, "--prefer-offline", "--pack-destination", folder);
  const tarball = join(folder, packed.trim());
  if (`sha512-${Bun.SHA512.hash(readFileSync(tarball), "base64")}` !== integrity) {
    throw new Failure("failed", `${name}@${version} is not what package-lock.json records. Check npm's registry.`);
  }
  await run("tar", "-xzf", tarball, "-C", folder);
  return join(folder, "package/bin/bun");
}

await runTool(main);

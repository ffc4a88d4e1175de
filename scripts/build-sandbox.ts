import { mkdtemp, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { say } from "../cli/output";
import { digest } from "../core/lib/digest";
import { Failure } from "../core/lib/errors";
import { ROOT, runTool } from "./tool";

const FOLDER = join(ROOT, "core/engine/sandbox");

const FLAGS = [
  ...["-std=gnu11", "-Os", "-Wall", "-Wextra", "-Werror", "-fno-strict-aliasing"],
  ...["-static", "-nostdlib", "-ffreestanding", "-fno-pie", "-no-pie", "-fno-stack-protector"],
  ...["-fno-asynchronous-unwind-tables", "-fno-unwind-tables", "-fno-ident", "-s"],
  "-Wl,--build-id=none,-z,noseparate-code,-z,norelro,-z,noexecstack",
];

/** Recorded beside the programs, so that a test notices when they are older than their source. */
export async function sandboxSourceDigest(): Promise<string> {
  const names = (await readdir(FOLDER)).filter((name) => /\.[ch]$/.test(name)).sort();
  return digest(Buffer.concat(await Promise.all(names.map((name) => readFile(join(FOLDER, name))))));
}

async function compile(compiler: string, scratch: string): Promise<string> {
  if (!Bun.which(compiler)) {
    const debianPackage = `gcc-${compiler.replace(/-gcc$/, "").replace("_", "-")}`;
    throw new Failure("failed", `${compiler} is missing; on Debian or Ubuntu: apt-get install ${debianPackage}`);
  }
  const output = join(scratch, compiler);
  const child = Bun.spawn([compiler, ...FLAGS, "-o", output, "main.c"], { cwd: FOLDER, stderr: "inherit" });
  if ((await child.exited) !== 0) throw new Failure("failed", `${compiler} could not build the sandbox program`);
  return (await readFile(output)).toString("base64");
}

if (import.meta.main) {
  await runTool(async () => {
    const scratch = await mkdtemp(join(tmpdir(), "podwright-sandbox-"));
    try {
      const programs = {
        source: await sandboxSourceDigest(),
        amd64: await compile("x86_64-linux-gnu-gcc", scratch),
        arm64: await compile("aarch64-linux-gnu-gcc", scratch),
      };
      const outfile = join(FOLDER, "programs.generated.json");
      await writeFile(outfile, `${JSON.stringify(programs, null, 2)}\n`);
      say(`Built ${outfile}`);
      return 0;
    } finally {
      await rm(scratch, { recursive: true, force: true });
    }
  });
}

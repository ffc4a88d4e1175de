import { mkdir, mkdtemp, rename, rm } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import type { BunPlugin } from "bun";
import { parseInvocation } from "../cli/args/command";
import { say } from "../cli/output";
import { Failure } from "../core/lib/errors";
import { BINARY, ROOT, runTool } from "./tool";

/** With the code that runs in one place, less of the executable is resident. `npm run code-order` records it. */
export const CODE_ORDER = join(import.meta.dir, "code-order.generated.txt");

/** Machine code takes less CPU time and half the heap. Bun's types do not have these options yet. */
const AHEAD_OF_TIME = { aot: true, aotOrder: CODE_ORDER, functionSource: false, trim: true };

/** An agent mostly waits. Compiling only what is really hot spares it the memory of the optimizing compilers. */
const AS_BYTECODE = { jitPolicy: 1000 };

/** Bun calls that compiler experimental, and it builds only for the machine that it runs on. The tests run on this one. */
const TESTED_TARGET = "bun-linux-x64";

/** dockerode loads ssh2, a native addon and gRPC for features that podwright never uses. They double its memory. */
const withoutSshAndBuildkit: BunPlugin = {
  name: "dockerode without ssh and BuildKit",
  setup(builder) {
    builder.onLoad({ filter: /(docker-modem\/lib\/ssh|dockerode\/lib\/(session|buildkit))\.js$/ }, () => ({
      loader: "js",
      contents: `module.exports = () => { throw new Error("this build supports neither ssh:// engines nor BuildKit"); };`,
    }));
  },
};

/** With DEBUG set, dockerode would log each request, registry logins and TLS keys included. */
const withoutDebugLog: BunPlugin = {
  name: "dockerode without its debug log",
  setup(builder) {
    builder.onLoad({ filter: /node_modules\/debug\/src\/index\.js$/ }, () => ({
      loader: "js",
      contents: "module.exports = () => () => {};",
    }));
  },
};

/**
 * protobufjs and long, which it can do without, each hold the global object. The compiler would then include all of Node,
 * which is 6 MB more.
 */
const withoutGlobalObject: BunPlugin = {
  name: "protobufjs without the global object",
  setup(builder) {
    builder.onLoad({ filter: /node_modules\/long\// }, () => ({
      loader: "js",
      contents: "module.exports = undefined;",
    }));
    builder.onLoad({ filter: /protobufjs\/src\/util\/minimal\.js$/ }, async ({ path }) => ({
      loader: "js",
      contents: (await Bun.file(path).text()).replace(/util\.global = [^;]*;/, "util.global = { Buffer };"),
    }));
  },
};

type CompileOptions = Bun.CompileBuildOptions & {
  aot?: false;
  aotOrder?: string | false;
  aotRecordOrder?: boolean;
  trim?: boolean;
};

/** Compiles the executable. It appears whole or not at all, and a running copy is undisturbed. */
export async function build(outfile = BINARY, more: CompileOptions = {}): Promise<void> {
  const host = `bun-${process.platform}-${process.arch}`;
  const aheadOfTime = more.aot !== false && host === TESTED_TARGET && (more.target ?? host) === host;
  await mkdir(dirname(outfile), { recursive: true });
  const scratch = await mkdtemp(join(dirname(outfile), ".build-"));
  try {
    const compiled = join(scratch, "podwright");
    const { success, logs } = await Bun.build({
      entrypoints: [join(ROOT, "cli/main.ts")],
      // With autoloading, a bunfig.toml in the user's current folder could run code in the agent.
      compile: {
        ...(aheadOfTime ? AHEAD_OF_TIME : AS_BYTECODE),
        ...more,
        outfile: compiled,
        autoloadDotenv: false,
        autoloadBunfig: false,
      },
      format: "esm",
      minify: true,
      bytecode: !aheadOfTime,
      // One chunk for each lazy import, so that a command loads only its own code.
      splitting: true,
      plugins: [withoutSshAndBuildkit, withoutDebugLog, withoutGlobalObject],
      throw: false,
    });
    if (!success) throw new Failure("failed", `the build failed:\n${logs.map((log) => Bun.inspect(log)).join("\n")}`);
    await rename(compiled, outfile);
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}

if (import.meta.main) {
  await runTool(async () => {
    const { flags, positionals } = parseInvocation(
      {
        outfile: { type: "string", path: "file", default: BINARY, description: "Where to write the executable" },
        bytecode: { type: "boolean", description: "No machine code, which needs the development dependencies" },
      },
      process.argv.slice(2),
    );
    if (positionals.length > 0)
      throw new Failure("usage", "usage: node scripts/bootstrap.js build [--outfile FILE] [--bytecode]");
    await build(resolve(flags.outfile), flags.bytecode ? { aot: false } : {});
    say(`Built ${flags.outfile}`);
    return 0;
  });
}

import { existsSync, lstatSync, readdirSync, rmSync } from "node:fs";
import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { type Clock, MINUTE, TimeoutError } from "../lib/clock";
import { quietly } from "../lib/errors";
import { runProgram } from "../lib/run-program";
import { printable, truncate } from "../lib/text";
import { MAX_MANIFEST_BYTES } from "../manifests/limits";
import { formatBytes } from "../model/quantity";
import { maskSecrets } from "../podspec/secret-mask";
import type { InputFiles } from "../sources/input-files";

const TIME_LIMIT_MS = MINUTE;
const MEMORY_LIMIT_KIB = 2 * 1024 * 1024;
/** Helm builds all its output in memory, so only these limits stop a template that never ends. They outlast the agent. */
const WITH_LIMITS = ["/bin/sh", "-c", `ulimit -d ${MEMORY_LIMIT_KIB}; ulimit -t 120; ulimit -c 0; exec "$@"`, "sh"];
const LONGEST_MESSAGE = 1500;
const NOISE = /found symbolic link in path|^Use --debug flag|^Hang tight/;
const IN_MEMORY = "/dev/shm";
const SCRATCH_PREFIX = "podwright-render-";
const LEFT_OVER_MS = 30 * MINUTE;

export interface Tool {
  /** The first of these that is on the PATH is run. Each is a program with its first arguments. */
  commands: [program: string, ...args: string[]][];
  /** This completes "Install it ...". */
  source: string;
  env?: Record<string, string>;
  /** The tool prints the cause of a failure to stdout. */
  explainsOnStdout?: boolean;
}

export interface Place {
  origin: string;
  line?: number;
}

/** A RenderFailure says why a file or an object could not be rendered. Without a place, it is about what was asked for. */
export class RenderFailure extends Error {
  constructor(
    message: string,
    readonly place?: Place,
    readonly isToolMissing = false,
  ) {
    super(message);
  }
}

/** A Workspace runs the tools of one rendering, and holds their scratch files. They never write among the user's. */
export class Workspace {
  /** sops has decrypted these values. */
  readonly decrypted = new Set<string>();
  /** No message shows these values, and no file on a disk gets them. They include the decrypted ones. */
  readonly secrets = new Set<string>();
  readonly #folders: string[] = [];

  constructor(
    readonly inputs: InputFiles,
    private readonly clock: Clock,
    private readonly signal?: AbortSignal,
  ) {}

  /** Makes an empty scratch folder, with these files by their paths within it. */
  async folder(files: Iterable<[path: string, content: Uint8Array | string]> = []): Promise<string> {
    const list = [...files];
    const parent = list.length > 0 && existsSync(IN_MEMORY) ? IN_MEMORY : tmpdir();
    if (parent !== IN_MEMORY && list.length > 0 && this.decrypted.size > 0)
      throw new RenderFailure(`decrypted files may only be put in ${IN_MEMORY}, which this machine lacks`);
    removeLeftovers(parent);
    const folder = await mkdtemp(join(parent, SCRATCH_PREFIX));
    this.#folders.push(folder);
    for (const [path, content] of list) {
      await mkdir(dirname(join(folder, path)), { recursive: true });
      await writeFile(join(folder, path), content);
    }
    return folder;
  }

  /** Returns what the tool prints. If it fails, the failure has the tool's own message. */
  async run(tool: Tool, args: string[], place?: Place): Promise<string> {
    const command = tool.commands.find(([program]) => Bun.which(program, { PATH: process.env.PATH }));
    if (!command) {
      const names = tool.commands.map(([program]) => program).join(" or ");
      throw new RenderFailure(`needs ${names}, which is not on the PATH. Install it ${tool.source}`, place, true);
    }
    const [name] = command;
    const { exitCode, stdout, stderr, overflowed } = await runProgram(
      this.clock,
      { what: name, timeoutMs: TIME_LIMIT_MS, signal: this.signal },
      {
        command: [...WITH_LIMITS, ...command, ...args],
        env: { ...process.env, NOTIFY_SOCKET: undefined, GIT_TERMINAL_PROMPT: "0", ...tool.env },
        captureStderr: true,
        maxOutputBytes: MAX_MANIFEST_BYTES,
        onOverflow: "kill",
      },
    ).catch((error) => {
      throw error instanceof TimeoutError ? new RenderFailure(`${error.message}, and was stopped`, place) : error;
    });
    if (overflowed)
      throw new RenderFailure(`${name} printed more than ${formatBytes(MAX_MANIFEST_BYTES)}B, and was stopped`, place);
    const told = (tool.explainsOnStdout ? stdout : "") + stderr;
    if (exitCode !== 0)
      throw new RenderFailure(`${name} failed: ${this.oneLine(told) || `exit code ${exitCode}`}`, place);
    return stdout;
  }

  mask(text: string): string {
    return maskSecrets(
      text,
      [...this.secrets].map((value) => Buffer.from(value).toString("base64")),
    );
  }

  /** Makes a tool's message fit to show. A copy's path ends in that of its original, so the scratch folder is cut off. */
  oneLine(told: string): string {
    const [beforeStack = ""] = told.split(/^(?:goroutine \d+|runtime stack:)/m);
    const message = this.#folders.reduce((text, folder) => text.replaceAll(folder, ""), this.mask(beforeStack));
    const lines = message.split("\n").filter((line) => !NOISE.test(line));
    return printable(truncate(lines.join(" ").replace(/\s+/g, " ").trim(), LONGEST_MESSAGE));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.all(this.#folders.map((folder) => rm(folder, { recursive: true, force: true })));
  }
}

/** A process that was killed in the middle of a rendering has left its folders. */
function removeLeftovers(parent: string): void {
  for (const name of readdirSync(parent).filter((one) => one.startsWith(SCRATCH_PREFIX))) {
    quietly(() => {
      const { uid, mtimeMs } = lstatSync(join(parent, name));
      if (uid === process.geteuid?.() && Date.now() - mtimeMs > LEFT_OVER_MS)
        rmSync(join(parent, name), { recursive: true });
    });
  }
}

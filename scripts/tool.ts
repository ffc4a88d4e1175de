import { join } from "node:path";
import { complain, outputs } from "../cli/output";
import { sleep, systemClock } from "../core/lib/clock";
import { Failure } from "../core/lib/errors";

export const ROOT = join(import.meta.dir, "..");
export const BINARY = join(ROOT, "dist/podwright");
/** The daemons live in sbin, which is not on every PATH. */
export const SYSTEM_PATH = `${process.env.PATH}:/usr/local/sbin:/usr/sbin:/sbin`;

const POLL_MS = 50;

export function isRoot(): boolean {
  return process.geteuid?.() === 0;
}

/** Ends the process with the tool's exit code, or with the message of its Failure. */
export async function runTool(main: () => Promise<number>): Promise<never> {
  const exitCode = await main().catch((error) => {
    if (!(error instanceof Failure)) throw error;
    complain("error", error.message);
    return error.kind === "no-engine" ? 3 : error.kind === "usage" ? 2 : 1;
  });
  await outputs.flush();
  process.exit(exitCode);
}

/** From this call on, Ctrl-C and its kin abort the signal instead of ending the process, so that it can clean up. */
export function interruption(): AbortSignal {
  const controller = new AbortController();
  for (const name of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(name, () => controller.abort());
  for (const stream of [process.stdout, process.stderr]) stream.on("error", () => controller.abort());
  return controller.signal;
}

/** Runs a short command out of Ctrl-C's reach. */
export async function attempt(...command: string[]): Promise<{ ok: boolean; stdout: string; stderr: string }> {
  const env = { ...process.env, PATH: SYSTEM_PATH };
  if (!Bun.which(command[0] ?? "", env)) return { ok: false, stdout: "", stderr: "not installed" };
  const child = Bun.spawn(command, { stdio: ["ignore", "pipe", "pipe"], detached: true, env });
  const [code, stdout, stderr] = await Promise.all([
    child.exited,
    new Response(child.stdout).text(),
    new Response(child.stderr).text(),
  ]);
  return { ok: code === 0, stdout, stderr };
}

/** Like `attempt`, for a command that must succeed. Returns its output. */
export async function run(...command: string[]): Promise<string> {
  const { ok, stdout, stderr } = await attempt(...command);
  if (!ok) throw new Failure("failed", `\`${command.join(" ")}\` failed: ${stderr.trim()}`);
  return stdout;
}

/** Runs a long command, and returns its output as well as showing it. */
export async function showOutput(
  command: string[],
  env: NodeJS.ProcessEnv,
  signal: AbortSignal,
): Promise<{ output: string; code: number }> {
  const child = Bun.spawn(command, { cwd: ROOT, stdio: ["ignore", "pipe", "inherit"], env, signal });
  let output = "";
  for await (const text of child.stdout.pipeThrough(new TextDecoderStream())) {
    output += text;
    process.stdout.write(text);
  }
  return { output, code: await child.exited };
}

/** Whether the condition came true in time. */
export async function waitUntil(condition: () => boolean | Promise<boolean>, timeoutMs: number): Promise<boolean> {
  const deadline = systemClock.now() + timeoutMs;
  while (!(await condition())) {
    if (systemClock.now() > deadline) return false;
    await sleep(systemClock, POLL_MS);
  }
  return true;
}

/** Signals a child, and kills it if it has not ended in time. */
export async function endProcess(child: Bun.Subprocess, signal: NodeJS.Signals, graceMs: number): Promise<void> {
  child.kill(signal);
  const cancel = systemClock.after(graceMs, () => child.kill("SIGKILL"));
  await child.exited;
  cancel();
}

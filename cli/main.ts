import { runCommand } from "citty";
import { Failure } from "../core/lib/errors";
import { nearest } from "../core/lib/text";
import { VERSION } from "../core/lib/version";
import { type Command, parseInvocation } from "./args/command";
import { allCommands, COMMANDS, commandIndex } from "./args/command-table";
import { EXIT_CODES } from "./exit-codes";
import { commonFlags } from "./flags/common";
import { outputDeadline } from "./interruption";
import { outputs, print, say } from "./output";
import { reportError } from "./report-error";

/** What users of kubectl and Compose type first. */
const FAMILIAR_COMMANDS: [words: string[], hint: string][] = [
  [["get", "describe", "ps"], "Did you mean status?"],
  [["apply", "create", "up", "start"], "Did you mean sync?"],
  [["delete", "down", "rm", "stop"], "Did you mean sync --delete?"],
  [["stats"], "Did you mean top, or status?"],
  [["events"], "Did you mean status --events?"],
  [["scale"], "Edit replicas in the manifest, and sync it."],
  [["rollout", "rollback"], "To go back, sync the old manifest. See also restart, and status --workloads."],
];

async function main(args: string[]): Promise<number> {
  if (args[0] === "__complete") {
    outputs.write(process.stdout, await (await import("./completion/complete")).complete(args[1] ?? ""));
    return 0;
  }
  const own = args.includes("--") ? args.slice(0, args.indexOf("--")) : args;
  if (own.includes("--version") || args[0] === "version") {
    print(`podwright ${VERSION}`);
    return 0;
  }
  const index = commandIndex(own);
  const asksHelp = own.includes("--help") || own.includes("-h") || own[index] === "help";
  const name = own[index] === "help" ? own[index + 1] : own[index];
  if (name === undefined) {
    // It throws for an unknown flag.
    if (!asksHelp) parseInvocation(commonFlags, own);
    const { overview } = await import("./args/help");
    (asksHelp ? print : say)(overview(await allCommands()));
    return asksHelp ? 0 : EXIT_CODES.usage;
  }
  const command = await loadCommand(name);
  if (asksHelp) {
    print((await import("./args/help")).commandHelp(command));
    return 0;
  }
  const { result } = await runCommand(command, { rawArgs: args.toSpliced(index, 1) });
  return typeof result === "number" ? result : 0;
}

async function loadCommand(name: string): Promise<Command> {
  const load = COMMANDS.get(name);
  if (load) return (await load()).default;
  const [near] = nearest(name, COMMANDS.keys());
  const hint =
    FAMILIAR_COMMANDS.find(([words]) => words.includes(name))?.[1] ??
    (near ? `Did you mean ${near}?` : `The commands are ${[...COMMANDS.keys()].join(", ")}.`);
  throw new Failure("usage", `unknown command "${name}". ${hint}`);
}

/** Waits for slow readers. A command whose result could not be written has failed. */
async function finish(exitCode: number): Promise<number> {
  const lost = await outputs.flush();
  if (!lost) return exitCode;
  const failed = reportError(lost);
  await outputs.flush();
  return exitCode || failed;
}

// A closed output must not end the agent, and commands that stream see it on their own writes.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});
const exitCode = await main(process.argv.slice(2)).catch(reportError);
process.exit(await Promise.race([finish(exitCode), outputDeadline().then(() => exitCode)]));

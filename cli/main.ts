import { defineCommand, runCommand } from "citty";
import { Failure } from "../core/lib/errors";
import { nearest } from "../core/lib/text";
import { VERSION } from "../core/lib/version";
import { parseInvocation } from "./args/command";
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
  [["rollout"], "Did you mean rollback, restart, or status --workloads?"],
];

/** Answers a command line that names no command. */
const overview = defineCommand({
  async run({ rawArgs }) {
    if (rawArgs.includes("--version")) return print(`podwright ${VERSION}`);
    const asked = rawArgs.includes("--help") || rawArgs.includes("-h");
    // It throws for an unknown flag.
    if (!asked) parseInvocation(commonFlags, rawArgs);
    (asked ? print : say)((await import("./args/help")).overview(await allCommands()));
    process.exitCode = asked ? 0 : EXIT_CODES.usage;
  },
});

/** Only the shells' scripts, podwright's own pods, the agent and a client's ssh run these. */
const HIDDEN_COMMANDS = {
  __complete: () => import("./completion/complete").then((module) => module.default),
  __files: () => import("./files").then((module) => module.default),
  "__name-server": () => import("./name-server").then((module) => module.default),
  __remote: () => import("./remote/server").then((module) => module.default),
  __share: () => import("./share").then((module) => module.default),
};

/** The root has no `args` of its own: each subcommand declares the common flags. */
const podwright = defineCommand({
  subCommands: {
    ...COMMANDS,
    ...HIDDEN_COMMANDS,
    help: overview,
  },
});

/** Moves the command's name to the front, because citty gives a subcommand only the words after its name. */
function commandFirst(args: string[]): string[] {
  const index = commandIndex(args);
  const name = args[index];
  if (name === undefined) return ["help", ...args];
  const others = args.toSpliced(index, 1);
  if (name === "version") return ["help", "--version"];
  if (name === "help") return commandFirst(["--help", ...others]);
  if (Object.hasOwn(HIDDEN_COMMANDS, name) || Object.hasOwn(COMMANDS, name)) return [name, ...others];
  const names = Object.keys(COMMANDS);
  const [near] = nearest(name, names);
  const hint =
    FAMILIAR_COMMANDS.find(([words]) => words.includes(name))?.[1] ??
    (near ? `Did you mean ${near}?` : `The commands are ${names.join(", ")}.`);
  throw new Failure("usage", `unknown command "${name}". ${hint}`);
}

/** Returns the exit code. citty's `runMain` is not used: it exits with 1 on every error, and cuts off queued output. */
async function main(args: string[]): Promise<number> {
  await runCommand(podwright, { rawArgs: commandFirst(args) });
  return Number(process.exitCode ?? 0);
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

// `npm run docs`: rewrites the generated part of docs/commands.md from the command table.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Command } from "../cli/args/command";
import { allCommands } from "../cli/args/command-table";
import { type Flag, type Flags, hintOf } from "../cli/args/flag";
import { settableFlags, variableOf } from "../cli/args/settings";
import { commonFlags } from "../cli/flags/common";
import { say } from "../cli/output";
import { Failure } from "../core/lib/errors";
import { ROOT, runTool } from "./tool";

export const COMMANDS_PAGE = join(ROOT, "docs/commands.md");

const MARK = "<!-- `npm run docs` writes all that follows, from the command table. -->";

/** Returns the page as it should be. The text above MARK is kept. */
export async function currentCommandsPage(): Promise<string> {
  const [written = "", generated] = readFileSync(COMMANDS_PAGE, "utf8").split(MARK);
  if (generated === undefined) throw new Failure("failed", `${COMMANDS_PAGE} has lost the line ${MARK}`);
  const commands = await allCommands();
  const shared = (name: string): boolean => name === "config" || name in settableFlags({ args: commonFlags });
  const overview = commands.map(({ meta: { name, description } }) => [`[\`${name}\`](#${name})`, prose(description)]);
  const parts = [
    written + MARK,
    "## The commands",
    table(["Command", "What it does"], overview),
    "## Common flags",
    "Every command takes these, before or after its name, and `-h`, `--help` and `--version`.",
    flagTable(commonFlags, shared),
    ...commands.flatMap((command) => commandSection(command, commands)),
  ];
  return `${parts.join("\n\n")}\n`;
}

function commandSection(command: Command, commands: Command[]): string[] {
  const { meta, usage, examples, args: flags } = command;
  const { name, description } = meta;
  const settable = settableFlags(command);
  const agentFlags = name === "run" ? {} : (commands.find((other) => other.meta.name === "run")?.args ?? {});
  const { own = [], shared = [] } = Object.groupBy(Object.entries(flags), ([flag]) =>
    flag in commonFlags ? "common" : flag in settable && flag in agentFlags ? "shared" : "own",
  );
  const sharedNames = shared.map(([flag]) => code(`--${flag}`)).join(", ");
  const shown = examples.map(([explanation, line]) => `# ${explanation}\n${line}`);
  return [
    `## ${name}`,
    `${prose(description)}: \`podwright ${name} ${usage}\``,
    `\`\`\`sh\n${shown.join("\n")}\n\`\`\``,
    ...(own.length > 0 ? [flagTable(Object.fromEntries(own), (flag) => flag in settable)] : []),
    ...(shared.length > 0 ? [`It also takes these settings of [\`run\`](#run): ${sharedNames}.`] : []),
  ];
}

function flagTable(flags: Flags, hasVariable: (name: string) => boolean): string {
  const columns = Object.keys(flags).some(hasVariable) ? 4 : 3;
  const rows = Object.entries(flags).map(([name, flag]) => [
    code(`${flag.alias ? `-${flag.alias}, ` : ""}--${name} ${hintOf(flag)}`.trimEnd()),
    prose(flag.description) + (flag.multiple ? ". Repeatable" : ""),
    flag.default === undefined ? "" : code(String(flag.default)),
    hasVariable(name) ? variablesOf(name, flag) : "",
  ]);
  return table(["Flag", "Meaning", "Default", "Variable"].slice(0, columns), rows);
}

function variablesOf(name: string, { env }: Flag): string {
  return [variableOf(name), ...(env ? [env] : [])].map(code).join(", else ");
}

function table(header: string[], rows: string[][]): string {
  return [header, header.map(() => "---"), ...rows]
    .map((row) => `| ${header.map((_, index) => row[index]?.replaceAll("|", "\\|")).join(" | ")} |`)
    .join("\n");
}

function code(text: string): string {
  return `\`${text}\``;
}

/** Escapes help text for Markdown. Only its backquotes are markup. */
function prose(text: string): string {
  return text.replace(/`[^`]*`|[*_<~]/g, (match) => (match.length > 1 ? match : `\\${match}`));
}

if (import.meta.main) {
  await runTool(async () => {
    writeFileSync(COMMANDS_PAGE, await currentCommandsPage());
    say(`Wrote ${COMMANDS_PAGE}`);
    return 0;
  });
}

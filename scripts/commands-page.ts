// `npm run docs`: rewrites the generated part of docs/commands.md from the command table.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Command } from "../cli/args/command";
import { allCommands } from "../cli/args/command-table";
import { type Flag, hintOf } from "../cli/args/flag";
import { commonFlags } from "../cli/flags/common";
import { nodeFlags } from "../cli/flags/node";
import { say } from "../cli/output";
import { Failure } from "../core/lib/errors";
import { ROOT, runTool } from "./tool";

export const COMMANDS_PAGE = join(ROOT, "docs/commands.md");

const BEGIN = "<!-- `npm run docs` writes this part. -->";
const END = "<!-- The generated part ends here. -->";

const inWords = new Intl.ListFormat("en-GB");

/** A FlagEntry is one line of a list of flags, with the commands that take the flag in just this meaning. */
interface FlagEntry {
  name: string;
  line: string;
  commands: string[];
}

/** Returns the page as it should be. The text before BEGIN and after END is kept. */
export async function currentCommandsPage(): Promise<string> {
  const page = readFileSync(COMMANDS_PAGE, "utf8");
  const [begin, end] = [page.indexOf(BEGIN), page.indexOf(END)];
  if (begin < 0 || end < begin) throw new Failure("failed", `${COMMANDS_PAGE} needs the lines ${BEGIN} and ${END}`);
  const commands = await allCommands();
  const entries = flagEntries(commands);
  const { common = [], node = [], shared = [] } = Object.groupBy(entries, placeOf);
  return [
    page.slice(0, begin) + BEGIN,
    `The commands are ${inWords.format(commands.map(({ meta: { name } }) => `[${code(name)}](#${name})`))}.`,
    ...commands.flatMap((command) => commandSection(command, entries)),
    "## Common flags",
    "Every command takes these, before or after its name, and `-h`, `--help` and `--version`.",
    listOf(common),
    "## Shared flags",
    ...listsByCommands(shared),
    "## Node settings",
    ...listsByCommands(node),
    page.slice(end),
  ].join("\n\n");
}

function flagEntries(commands: Command[]): FlagEntry[] {
  const byLine = new Map<string, FlagEntry>();
  for (const { meta, args } of commands) {
    for (const [name, flag] of Object.entries(args)) {
      const line = flagLine(name, flag);
      byLine.set(line, { name, line, commands: [...(byLine.get(line)?.commands ?? []), meta.name] });
    }
  }
  return [...byLine.values()];
}

function flagLine(name: string, flag: Flag): string {
  return [
    `- ${code(`${flag.alias ? `-${flag.alias}, ` : ""}--${name} ${hintOf(flag)}`.trimEnd())}: `,
    prose(flag.description),
    flag.default === undefined ? "" : ` (default: ${prose(String(flag.default))})`,
    flag.multiple ? ". Repeatable" : "",
    flag.env ? `. Also set by ${code(flag.env)}` : "",
  ].join("");
}

/** Says which part of the page describes a flag. */
function placeOf({ name, commands }: FlagEntry): "common" | "node" | "shared" | "own" {
  if (name in commonFlags) return "common";
  if (commands.length === 1) return "own";
  return name in nodeFlags ? "node" : "shared";
}

function commandSection({ meta: { name, description }, usage }: Command, entries: FlagEntry[]): string[] {
  const taken = entries.filter(({ commands }) => commands.includes(name));
  const { own, node, shared } = Object.groupBy(taken, placeOf);
  const others = [
    ...(shared ?? []).map((flag) => `[${code(`--${flag.name}`)}](#shared-flags)`),
    ...(node ? ["the [node settings](#node-settings)"] : []),
  ];
  return [
    `## ${name}`,
    `${prose(description)}.`,
    code(`podwright ${name} ${usage}`),
    ...(own ? [listOf(own)] : []),
    ...(others.length > 0 ? [`It ${own ? "also takes" : "takes"} ${inWords.format(others)}.`] : []),
  ];
}

/** Returns a list for each set of commands that has flags in common. */
function listsByCommands(entries: FlagEntry[]): string[] {
  const groups = Map.groupBy(entries, ({ commands }) => inWords.format(commands.map(code)));
  return [...groups].flatMap(([commands, group]) => [`For ${commands}:`, listOf(group)]);
}

function listOf(entries: FlagEntry[]): string {
  return entries.map(({ line }) => line).join("\n");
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

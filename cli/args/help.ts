import { commonFlags } from "../flags/common";
import { flow } from "../status/fit";
import type { Declaration } from "./declaration";
import { type Flag, type Flags, hintOf } from "./flag";
import { variableOf } from "./settings";

const WIDEST = 110;
const NARROWEST = 30;
const LONGEST_TERM = 34;

const EXAMPLES: Declaration["examples"] = [
  ["Keep a folder of manifests running", "podwright run ./pods"],
  ["Start one file's pods and wait until they are ready", "podwright sync web.yaml"],
  ["See what runs, and what is wrong", "podwright status"],
  ["Learn about one command", "podwright logs --help"],
];

export function overview(commands: Declaration[]): string {
  return [
    wrap("podwright keeps Kubernetes Pod manifests running on Docker or containerd."),
    "Usage:\n  podwright COMMAND [flags]",
    `Commands:\n${definitions(commands.map(({ meta }) => [meta.name, meta.description]))}`,
    examplesSection(EXAMPLES),
    commonSection(),
    wrap("Exit codes: 0 done, 1 failed or timed out, 2 bad usage or manifest, 3 no usable engine."),
  ].join("\n\n");
}

export function commandHelp({ meta, usage, examples, args, configured }: Declaration): string {
  const own = Object.fromEntries(Object.entries(args).filter(([flag]) => !(flag in commonFlags)));
  return [
    wrap(meta.description),
    `Usage:\n  ${wrap(`podwright ${meta.name} ${usage}`, "      ")}`,
    examplesSection(examples),
    Object.keys(own).length > 0 && `Flags:\n${definitions(flagRows(own))}`,
    commonSection(),
    configured === "all" &&
      wrap("Each flag is also a key of --config, and a variable: --max-pods is PODWRIGHT_MAX_PODS."),
  ]
    .filter(Boolean)
    .join("\n\n");
}

function examplesSection(examples: Declaration["examples"]): string {
  // A wrapped command gets backslashes, so that it can still be pasted.
  const texts = examples.map(
    ([explanation, command]) => `  # ${wrap(explanation, "  # ")}\n  ${wrap(command, "    ", " \\")}`,
  );
  return `Examples:\n${texts.join("\n\n")}`;
}

function commonSection(): string {
  const rows: Definition[] = [
    ...flagRows(commonFlags),
    ["-h, --help", "Show help"],
    ["    --version", "Show the version"],
  ];
  return `Common flags:\n${definitions(rows)}`;
}

type Definition = [term: string, meaning: string];

function flagRows(flags: Flags): Definition[] {
  return Object.entries(flags).map(([name, flag]) => [
    `${flag.alias ? `-${flag.alias}, ` : "    "}--${name} ${hintOf(flag)}`.trimEnd(),
    meaningOf(name, flag),
  ]);
}

function meaningOf(name: string, flag: Flag): string {
  // Only `run` takes its namespace from a variable.
  const common = name !== "namespace" && Object.hasOwn(commonFlags, name);
  const notes = [
    flag.default && `default: ${flag.default}`,
    flag.multiple && "repeatable",
    common && `or $${flag.env ?? variableOf(name)}`,
  ];
  const said = notes.filter(Boolean).join("; ");
  return said ? `${flag.description} (${said})` : flag.description;
}

function definitions(rows: Definition[]): string {
  const termWidth = Math.min(LONGEST_TERM, Math.max(...rows.map(([term]) => term.length)));
  const margin = " ".repeat(termWidth + 4);
  return rows
    .map(([term, meaning]) => {
      const lead = term.length > termWidth ? `  ${term}\n${margin}` : `  ${term.padEnd(termWidth)}  `;
      return lead + wrap(meaning, margin);
    })
    .join("\n");
}

/** Wraps text between words. Later lines begin with `margin`; the caller has indented the first by as much. */
function wrap(text: string, margin = "", ending = ""): string {
  const width = Math.min(process.stdout.columns || WIDEST, WIDEST);
  const room = Math.max(NARROWEST, width - margin.length - ending.length);
  // In a command, a quoted text is one word.
  const words = text.match(ending ? / *(?:'[^']*'|\S)+/g : / *\S+/g) ?? [];
  return flow("", words, "", room).join(`${ending}\n${margin}`);
}

import { defineCommand } from "citty";
import { stateFolderPath } from "../../core/host/state-folder";
import { SECOND, systemClock, withDeadline } from "../../core/lib/clock";
import { Failure } from "../../core/lib/errors";
import { kindNamed } from "../../core/manifests/kinds";
import { containersWithEphemeral } from "../../core/model/pod";
import type { NodeView, Snapshot } from "../../core/model/view";
import { type Command, configuredInvocation } from "../args/command";
import { allCommands, COMMANDS, commandIndex } from "../args/command-table";
import type { Invocation } from "../args/declaration";
import type { Flag, Flags } from "../args/flag";
import { commonFlags, namespaceOf } from "../flags/common";
import { openNode } from "../open-node";
import { outputs } from "../output";
import { findPod, labelOf } from "../pod-names";
import { wordsOf } from "./words";

/** The shell is frozen while it waits for the answer. */
const TIMEOUT_MS = 2 * SECOND;
/** Only such words are offered: a shell might read any other character as its own syntax. */
const PLAIN_WORD = /^[\w./-]+:?$/;

type Candidate = [text: string, meaning?: string];
type Completions = Candidate[] | ":files" | ":folders";
type Typed = Invocation<typeof commonFlags> & { flags: Record<string, unknown> };

/** The shells' scripts run `podwright __complete LINE`. */
export default defineCommand({
  run: async ({ rawArgs: [line = ""] }) => outputs.write(process.stdout, await complete(line)),
});

/**
 * Lists what could come at the end of a command line, in the form that the scripts read. A faulty line gets nothing.
 */
async function complete(line: string): Promise<string> {
  const words = wordsOf(line).slice(1);
  const current = words.pop() ?? "";
  const [, flag, value = current] = /^(-[^=]+)=(.*)$/s.exec(current) ?? [];
  const answer = await completionsOf(flag ? [...words, flag] : words, value, flag !== undefined).catch(() => []);
  if (typeof answer === "string") return `${answer}\n`;
  return [...new Map(answer.map(([text, meaning = ""]) => [text, meaning]))]
    .filter(([text]) => text.startsWith(value) && PLAIN_WORD.test(text))
    .map(([text, meaning]) => `${text}\t${meaning}\n`)
    .join("");
}

async function completionsOf(before: string[], current: string, assigned: boolean): Promise<Completions> {
  if (before.includes("--")) return [];
  const index = commandIndex(before);
  const name = before[index];
  const command = name && Object.hasOwn(COMMANDS, name) ? await COMMANDS[name]?.() : undefined;
  if (name !== undefined && name !== "help" && !command) return [];
  const flags: Flags = command?.args ?? commonFlags;
  const args = index < 0 ? before : before.toSpliced(index, 1);
  const read = async (words: string[]) => (await configuredInvocation({ args: flags }, words)).invocation as Typed;

  const [flagName, flag] = flagEnding(flags, args.at(-1) ?? "") ?? [];
  if (flag?.type === "boolean" && assigned) return [["true"], ["false"]];
  if (flagName && flag && flag.type !== "boolean") return valuesOf(flagName, flag, () => read(args.slice(0, -1)));
  if (current.startsWith("-")) {
    const own = Object.entries(flags).map(([long, { description }]): Candidate => [`--${long}`, description]);
    return [...own, ["--help", "Show help"]];
  }
  if (command) return argumentsOf(command, await read(args), current);
  return (await allCommands()).map(({ meta }) => [meta.name, meta.description]);
}

/** Returns the flag that a word such as `--output`, `-o` or `-itc` ends in. */
function flagEnding(flags: Flags, word: string): [string, Flag] | undefined {
  const letter = /^-[a-zA-Z]+$/.test(word) ? word.at(-1) : undefined;
  return Object.entries(flags).find(([name, { alias }]) => word === `--${name}` || (letter && letter === alias));
}

async function valuesOf(name: string, { choices, path }: Flag, read: () => Promise<Typed>): Promise<Completions> {
  if (choices) return choices.map((choice) => [choice]);
  if (name === "container") return containers(await read());
  if (name === "app") return apps(await read());
  if (name === "namespace") {
    const { pods, services, workloads } = await look(await read());
    return [...pods.map(({ pod }) => pod.metadata), ...services, ...workloads].map(({ namespace }) => [namespace]);
  }
  if (path === "folder" || path === "folders") return ":folders";
  return path ? ":files" : [];
}

async function argumentsOf(command: Command, typed: Typed, current: string): Promise<Completions> {
  const { positionals, flags } = typed;
  const last = command.positionals.at(-1);
  if (last === "paths") return ":files";
  if (last === "copy-sides") return sidesOfCopy(typed, current);
  const wanted = last === "pods" ? "pod" : command.positionals[positionals.length];
  if (typeof wanted === "object") return wanted.choices.map((choice) => [choice]);
  if (wanted === "container") return containers(typed);
  if (wanted === "app" || flags.apps) return apps(typed);
  if (wanted !== "pod" || flags.node) return [];
  if (flags.configmaps || flags.secrets) return configs(typed, flags.secrets ? "Secret" : "ConfigMap", "");
  const [prefix = "", kindWord = ""] = /^([^/]+)\//.exec(current) ?? [];
  const kind = kindNamed(kindWord);
  if (command.args.secrets && (kind === "ConfigMap" || kind === "Secret")) return configs(typed, kind, prefix);
  if (flags.claims && !flags.host) {
    const claims = (await import("../../core/agent/claim-report")).listClaims(stateFolderPath(flags["state-dir"]));
    return claims.filter(({ namespace }) => namespace === namespaceOf(flags)).map(({ name, state }) => [name, state]);
  }
  const { pods, services, workloads } = await look(typed);
  const ofWorkloads = workloads.map((one) => ({ ...one, name: labelOf(one), phase: one.condition }));
  const ofPods = flags.workloads ? [] : pods.map(({ pod }) => ({ ...pod.metadata, phase: pod.status.phase }));
  const named = flags.services ? services.map((service) => ({ ...service, phase: "" })) : [...ofPods, ...ofWorkloads];
  return named
    .filter(({ namespace, name }) => namespace === namespaceOf(flags) && !positionals.includes(name))
    .map(({ name, phase }) => [name, phase]);
}

/**
 * Completes an argument of `cp`. A script shows files or candidates, not both, so pods are offered only if one matches.
 */
async function sidesOfCopy(typed: Typed, current: string): Promise<Completions> {
  if (current.includes(":")) return [];
  if (/^[./~]/.test(current) || typed.positionals.some((word) => word.includes(":"))) return ":files";
  const pods = (await look(typed)).pods
    .map(({ pod }) => pod.metadata)
    .filter(({ namespace, name }) => namespace === namespaceOf(typed.flags) && name.startsWith(current));
  return pods.length > 0 ? pods.map(({ name }) => [`${name}:`]) : ":files";
}

async function containers(typed: Typed): Promise<Candidate[]> {
  const [name] = (typed.positionals.find((word) => word.includes(":")) ?? typed.positionals[0])?.split(":") ?? [];
  if (name === undefined) return [];
  const { pod } = findPod(await look(typed), namespaceOf(typed.flags), name, () => {});
  return containersWithEphemeral(pod).map((container) => [container.name]);
}

async function apps(typed: Typed): Promise<Candidate[]> {
  const { apps } = await ask(typed, (node) => node.inventory());
  return apps.filter(({ name }) => !typed.flags.apps || !typed.positionals.includes(name)).map(({ name }) => [name]);
}

async function configs(typed: Typed, kind: string, prefix: string): Promise<Candidate[]> {
  const { configs } = await ask(typed, (node) => node.inventory());
  return configs
    .filter((one) => one.kind === kind && one.namespace === namespaceOf(typed.flags))
    .map(({ name, state }): Candidate => [prefix + name, state])
    .filter(([word]) => !typed.positionals.includes(word));
}

function look(typed: Typed): Promise<Snapshot> {
  return ask(typed, (node) => node.snapshot());
}

function ask<T>({ flags }: Typed, question: (node: NodeView) => Promise<T>): Promise<T> {
  // ssh may ask for a password, and this machine's names would be the wrong ones.
  if (flags.host) throw new Failure("usage", "a server's names are not completed");
  const deadline = { what: "completing", timeoutMs: TIMEOUT_MS };
  return withDeadline(systemClock, deadline, async () => question(await openNode(flags)));
}

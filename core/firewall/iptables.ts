import type { Family } from "../lib/address-range";
import { type Clock, SECOND } from "../lib/clock";
import { runProgram } from "../lib/run-program";
import { printable } from "../lib/text";
import { type Chains, emptyRuleset, HOOKS, type Ruleset, type TableName, USER_CHAIN } from "./chains";
import { findIptables } from "./find-iptables";

const TIMEOUT_MS = 20 * SECOND;
const LOCK_WAIT_SECONDS = "5";
const MAX_OUTPUT_BYTES = 64 * 2 ** 20;
/** The nat table is written last, so that no connection is translated and then dropped. */
const TABLES = ["filter", "mangle", "nat"] as const;

/** A Listing is what iptables-save lists. */
export interface Listing extends Ruleset {
  /** These tables hold a rule of nft's that iptables cannot show, so it lists none of their chains. */
  unlisted?: TableName[];
}

/** A Place says which firewall is meant. By default it is the machine's, for IPv4. */
export interface Place {
  /** The firewall is that of this process's network namespace. */
  pid?: number;
  family?: Family;
}

async function run(
  clock: Clock,
  { pid, family }: Place,
  program: "save" | "restore",
  args: string[],
  stdin?: string,
): Promise<string> {
  const what = `ip${family === 6 ? 6 : ""}tables-${program}`;
  const { exitCode, stdout, stderr } = await runProgram(
    clock,
    { what, timeoutMs: TIMEOUT_MS },
    {
      command: [...(pid ? ["nsenter", `--net=/proc/${pid}/ns/net`] : []), findIptables(what) ?? what, ...args],
      stdin,
      captureStderr: true,
      maxOutputBytes: MAX_OUTPUT_BYTES,
      onOverflow: "kill",
    },
  );
  if (exitCode === 0) return stdout;
  throw new Error(`${what} failed: ${printable(stderr.trim().split("\n").slice(0, 3).join(" ").slice(0, 400))}`);
}

/** Reads all chains of the tables that we use, not only ours. */
export async function readFirewall(clock: Clock, place: Place = {}): Promise<Listing> {
  return parseFirewall(await run(clock, place, "save", []));
}

export async function writeFirewall(clock: Clock, script: string, place: Place = {}): Promise<void> {
  if (script) await run(clock, place, "restore", ["--noflush", "--wait", LOCK_WAIT_SECONDS], script);
}

export function parseFirewall(text: string): Listing {
  const ruleset = emptyRuleset();
  const unlisted = TABLES.filter((table) => new RegExp(`^# Table .${table}. is incompatible`, "m").test(text));
  let chains: Chains | undefined;
  for (const line of text.split("\n")) {
    if (line.startsWith("*")) chains = TABLES.flatMap((table) => (line === `*${table}` ? [ruleset[table]] : []))[0];
    else if (line.startsWith(":")) chains?.set(line.slice(1, line.indexOf(" ")), []);
    else if (line.startsWith("-A ")) {
      const end = line.indexOf(" ", 3);
      chains?.get(line.slice(3, end))?.push(line.slice(end + 1));
    }
  }
  return { ...ruleset, unlisted };
}

export interface FirewallChange {
  prefix: string;
  wanted: Ruleset;
  /** This process last wrote these rules. */
  written: Ruleset;
  /** This is the whole firewall, if it has been read since the last write. */
  found?: Listing;
}

/**
 * Returns the input for one `iptables-restore --noflush`: only the chains that differ, and the hooks that are missing,
 * misplaced or no longer wanted. iptables respells rules, so a chain that was read counts as intact if it has as many as
 * were written. The hooks of an unlisted table are left alone, since each pass would add them again.
 */
export function restoreScript({ prefix, wanted, written, found }: FirewallChange): string {
  const scripts = TABLES.map((table) => {
    const isUnlisted = found?.unlisted?.includes(table);
    const listed = isUnlisted ? undefined : found?.[table];
    const isIntact = (name: string, rules: string[]): boolean =>
      (written[table].get(name) === rules || Bun.deepEquals(written[table].get(name), rules)) &&
      (!listed || listed.get(name)?.length === rules.length);
    const changed = [...wanted[table]].filter(([name, rules]) => !isIntact(name, rules));
    const stale = [...(listed ?? written[table]).keys()].filter(
      (name) => name.startsWith(prefix) && !wanted[table].has(name),
    );
    const lines = [
      ...[...changed.map(([name]) => name), ...stale].map((name) => `:${name} - [0:0]`),
      ...changed.flatMap(([name, rules]) => rules.map((rule) => `-A ${name} ${rule}`)),
      ...(listed ? hookChanges(prefix, table, wanted[table], listed) : []),
      ...(isUnlisted ? [] : stale).map((name) => `-X ${name}`),
    ];
    return lines.length === 0 ? "" : `*${table}\n${lines.join("\n")}\nCOMMIT\n`;
  });
  return scripts.join("");
}

/** Returns the commands that leave each wanted hook once and in its place, and no other jump to our chains. */
function hookChanges(prefix: string, table: TableName, wanted: Chains, found: Chains): string[] {
  const hooks = HOOKS.filter((hook) => hook.table === table && wanted.has(prefix + hook.to));
  // A built-in chain is not listed until its table is in use.
  const chains = new Set(
    [...found.keys(), ...hooks.map(({ from }) => from)].filter((name) => !name.startsWith(prefix)),
  );
  return [...chains].flatMap((from) => {
    const rules = found.get(from) ?? [];
    const ours = rules.filter((rule) => rule.startsWith(`-j ${prefix}`));
    const removals = ours.map((jump) => `-D ${from} ${jump}`);
    const hook = hooks.find((one) => one.from === from);
    if (!hook) return removals;
    const jump = `-j ${prefix}${hook.to}`;
    const userJump = (among: string[]): number =>
      hook.place === "after DOCKER-USER" ? among.indexOf(`-j ${USER_CHAIN}`) : -1;
    // Other nodes' jumps want the same place, so they may come between.
    const [after, at] = [userJump(rules), rules.indexOf(jump)];
    const isPlaced =
      after < 0 || (after < at && rules.slice(after + 1, at).every((rule) => rule.startsWith("-j PODW-")));
    if (ours.length === 1 && at >= 0 && isPlaced) return [];
    const before = userJump(rules.filter((rule) => !ours.includes(rule)));
    const isLast = hook.place !== "first" && before < 0;
    return [...removals, isLast ? `-A ${from} ${jump}` : `-I ${from} ${before + 2} ${jump}`];
  });
}

/** Returns the rules that the other podwright nodes on this machine have in their chains called `name`. */
export function otherNodesRules(chains: Chains, prefix: string, name: string): string[] {
  const pattern = new RegExp(`^PODW-\\w{8}-${name}$`);
  return [...chains].flatMap(([chain, rules]) => (pattern.test(chain) && !chain.startsWith(prefix) ? rules : []));
}

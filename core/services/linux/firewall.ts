import { type Clock, SECOND } from "../../lib/clock";
import { runProgram } from "../../lib/run-program";
import { printable } from "../../lib/text";
import type { TakenPort } from "../dataplane";
import { findIptables } from "../support";
import { type Chains, HOOKS, type Ruleset, type TableName } from "./rules";

const TIMEOUT_MS = 20 * SECOND;
const LOCK_WAIT_SECONDS = "5";
const MAX_OUTPUT_BYTES = 64 * 2 ** 20;
/** The filter table is written first, so that no connection is translated and then dropped. */
const TABLES = ["filter", "nat"] as const;

export const emptyRuleset = (): Ruleset => ({ filter: new Map(), nat: new Map() });

/** Runs iptables-save or iptables-restore, in the network namespace of the process `pid` if one is given. */
async function run(
  clock: Clock,
  pid: number | undefined,
  program: "save" | "restore",
  args: string[],
  stdin?: string,
): Promise<string> {
  const what = `iptables-${program}`;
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

/** Reads all chains of the filter and nat tables, not only ours. */
export async function readFirewall(clock: Clock, pid?: number): Promise<Ruleset> {
  return parseFirewall(await run(clock, pid, "save", []));
}

export async function writeFirewall(clock: Clock, script: string, pid?: number): Promise<void> {
  if (script) await run(clock, pid, "restore", ["--noflush", "--wait", LOCK_WAIT_SECONDS], script);
}

export function parseFirewall(text: string): Ruleset {
  const ruleset = emptyRuleset();
  let chains: Chains | undefined;
  for (const line of text.split("\n")) {
    if (line.startsWith("*")) chains = line === "*nat" ? ruleset.nat : line === "*filter" ? ruleset.filter : undefined;
    else if (line.startsWith(":")) chains?.set(line.slice(1, line.indexOf(" ")), []);
    else if (line.startsWith("-A ")) {
      const end = line.indexOf(" ", 3);
      chains?.get(line.slice(3, end))?.push(line.slice(end + 1));
    }
  }
  return ruleset;
}

export interface FirewallChange {
  prefix: string;
  wanted: Ruleset;
  /** This process last wrote these rules. */
  written: Ruleset;
  /** This is the whole firewall, if it has been read since the last write. */
  found?: Ruleset;
}

/**
 * Returns the input for one `iptables-restore --noflush`: only the chains that differ, and the hooks that are missing
 * or no longer wanted. iptables respells rules, so a chain that was read counts as intact if it has as many as were
 * written.
 */
export function restoreScript({ prefix, wanted, written, found }: FirewallChange): string {
  const scripts = TABLES.map((table) => {
    const isIntact = (name: string, rules: string[]): boolean =>
      Bun.deepEquals(written[table].get(name), rules) && (!found || found[table].get(name)?.length === rules.length);
    const changed = [...wanted[table]].filter(([name, rules]) => !isIntact(name, rules));
    const stale = [...(found ?? written)[table].keys()].filter(
      (name) => name.startsWith(prefix) && !wanted[table].has(name),
    );
    const lines = [
      ...[...changed.map(([name]) => name), ...stale].map((name) => `:${name} - [0:0]`),
      ...changed.flatMap(([name, rules]) => rules.map((rule) => `-A ${name} ${rule}`)),
      ...(found ? hookChanges(prefix, table, wanted[table], found[table]) : []),
      ...stale.map((name) => `-X ${name}`),
    ];
    return lines.length === 0 ? "" : `*${table}\n${lines.join("\n")}\nCOMMIT\n`;
  });
  return scripts.join("");
}

function hookChanges(prefix: string, table: TableName, wanted: Chains, found: Chains): string[] {
  return HOOKS.filter((hook) => hook.table === table).flatMap(({ from, to, place }) => {
    // A built-in chain is not listed until its table is in use.
    const rules = found.get(from) ?? (from === "DOCKER-USER" ? undefined : []);
    const jump = `-j ${prefix}${to}`;
    const present = rules?.filter((rule) => rule === jump) ?? [];
    if (!wanted.has(prefix + to)) return present.map(() => `-D ${from} ${jump}`);
    if (!rules || present.length > 0) return [];
    // The jump goes after the administrator's rules, which may restrict access, and before Docker's final RETURN.
    const index = place === "first" ? 0 : rules.indexOf("-j RETURN");
    return [index < 0 ? `-A ${from} ${jump}` : `-I ${from} ${index + 1} ${jump}`];
  });
}

/** Returns the rules that the other podwright nodes on this machine have in their chains called `name`. */
export function otherNodesRules(chains: Chains, prefix: string, name: string): string[] {
  const pattern = new RegExp(`^PODW-\\w{8}-${name}$`);
  return [...chains].flatMap(([chain, rules]) => (pattern.test(chain) && !chain.startsWith(prefix) ? rules : []));
}

export function otherNodesPorts({ nat }: Ruleset, prefix: string): TakenPort[] {
  return ["NODEPORTS", "EXTERNAL"]
    .flatMap((name) => otherNodesRules(nat, prefix, name))
    .flatMap((rule) => {
      const [, address, protocol, port, name] =
        /(?:-d ([\d.]+)\/32 )?-p (\w+) .*--dport (\d+) .*--comment "?([\w/.-]+)/.exec(rule) ?? [];
      const holder = `Service ${name} of another podwright node on this machine`;
      return protocol ? [{ address, protocol: protocol.toUpperCase(), port: Number(port), holder }] : [];
    });
}

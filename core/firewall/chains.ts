import { digest } from "../lib/digest";
import type { OpenPort } from "../model/service";

export type TableName = "filter" | "mangle" | "nat";
/** Chains maps a chain's name to its rules. */
export type Chains = Map<string, string[]>;
export type Ruleset = Record<TableName, Chains>;

export const emptyRuleset = (): Ruleset => ({ filter: new Map(), mangle: new Map(), nat: new Map() });

/** Returns the prefix of a node's chain names. It is short because a chain's name has at most 28 characters. */
export function chainPrefix(owner: string): string {
  return `PODW-${digest(owner).slice(0, 8)}-`;
}

export const USER_CHAIN = "DOCKER-USER";

/** HOOKS lists the jumps from the machine's chains to ours. */
export const HOOKS = [
  { table: "nat", from: "PREROUTING", to: "ARRIVING", place: "last" },
  { table: "nat", from: "OUTPUT", to: "SERVICES", place: "last" },
  { table: "nat", from: "POSTROUTING", to: "SNAT", place: "first" },
  { table: "mangle", from: "PREROUTING", to: "REPLIES", place: "first" },
  { table: "mangle", from: "POSTROUTING", to: "LEAVING", place: "first" },
  { table: "filter", from: "INPUT", to: "INPUT", place: "first" },
  { table: "filter", from: "OUTPUT", to: "REFUSE", place: "first" },
  // The jump follows all of the administrator's rules, and precedes Docker's, which drop what Docker did not publish.
  // A restart of Docker 28 puts its own rules first again, and empties every chain of its own but DOCKER-USER.
  { table: "filter", from: "FORWARD", to: "FORWARD", place: "after DOCKER-USER" },
  // These are the jumps for NetworkPolicies, whose chains have a prefix of their own.
  { table: "mangle", from: "FORWARD", to: "POLICY", place: "first" },
  { table: "mangle", from: "INPUT", to: "TONODE", place: "first" },
  { table: "nat", from: "PREROUTING", to: "HOSTPORTS", place: "last" },
  { table: "filter", from: "FORWARD", to: "BRIDGED", place: "after DOCKER-USER" },
] as const;

const digests = new Map<string, string>();
const MOST_DIGESTS = 20_000;

/** Returns the name of the chain for a subject, such as a Service. */
export function chainOf(prefix: string, subject: string): string {
  if (digests.size > MOST_DIGESTS) digests.clear();
  return prefix + digests.getOrInsertComputed(subject, () => digest(subject).slice(0, 14));
}

export function portMatch({ protocol, port }: Pick<OpenPort, "protocol" | "port">): string {
  return `-p ${protocol.toLowerCase()} --dport ${port}`;
}

import type { Answer, Question } from "dns-packet";
import type { ZoneRecord } from "../zone-file";
import type { Authority } from "./authority";
import {
  encodeQuery,
  encodeReply,
  isStandardQuery,
  type Query,
  RCODES,
  type Reply,
  readQuery,
  readReply,
  type Transport,
} from "./wire";

/** Clients may cache a record, or its absence, for this many seconds. */
const TTL = 5;
/** An ExternalName may lead to another. A longer chain than this is taken for a loop. */
const MOST_ALIASES = 8;

export interface Client {
  address: string;
  transport: Transport;
}

/** Forward resolves with an upstream server's reply, or with undefined if there is none. It never rejects. */
export type Forward = (query: Buffer, client: Client) => Promise<Buffer | undefined>;

/** A Lookup is what the zone says. If its last answer is an alias for an outside name, `outside` is that name. */
type Lookup = Reply & { outside?: string };

/** respond returns the reply to a message, or undefined if it gets none. Only a forwarded query gives a promise. */
export function respond(
  message: Buffer,
  client: Client,
  authority: Authority,
  forward: Forward,
): Buffer | Promise<Buffer> | undefined {
  const query = authority.serves(client.address) ? readQuery(message, client.transport) : undefined;
  if (!query) return undefined;
  const { question, edns } = query;
  const error = (rcode: number): Buffer => encodeReply(query, { rcode });
  if (!isStandardQuery(query)) return error(RCODES.notImplemented);
  if (!question) return error(RCODES.malformed);
  const name = question.name.toLowerCase();
  if (!authority.owns(name)) return forward(message, client).then((reply) => reply ?? error(RCODES.failed));
  if (edns?.ednsVersion) return error(RCODES.badVersion);
  if (question.class !== "IN" || question.type === "AXFR" || question.type === "IXFR") return error(RCODES.refused);
  const found = lookUp(authority, name, question.type);
  if (!found.outside) return encodeReply(query, found);
  const onward: Question = { ...question, name: found.outside };
  return forward(encodeQuery(onward, query), client).then((reply) => withOutsideAnswers(query, found, reply));
}

function lookUp(authority: Authority, asked: string, type: string): Lookup {
  const aliases: Answer[] = [];
  for (let name = asked; aliases.length <= MOST_ALIASES; ) {
    if (!authority.owns(name)) return { rcode: RCODES.ok, answers: aliases, outside: name };
    const records = authority.recordsOf(name);
    const [first] = records ?? [];
    if (first?.type === "CNAME" && type !== "CNAME" && type !== "ANY") {
      aliases.push(answerOf(first));
      name = first.data;
      continue;
    }
    const matching = (records ?? []).filter((record) => record.type === type || type === "ANY");
    const soa = authority.isInDomain(name) && matching.length === 0 ? [startOfAuthority(authority)] : [];
    if (type === "SOA" && name === authority.domain)
      return { rcode: RCODES.ok, authoritative: true, answers: [...aliases, ...soa] };
    const answers = rotated(matching);
    return {
      rcode: records ? RCODES.ok : RCODES.noSuchName,
      authoritative: true,
      answers: [...aliases, ...answers.map(answerOf)],
      authorities: soa,
      additionals: targetAddresses(authority, answers),
    };
  }
  return { rcode: RCODES.failed };
}

/** Most clients take the first address, so each reply begins at another. */
function rotated(records: ZoneRecord[]): ZoneRecord[] {
  const start = Math.floor(Math.random() * records.length);
  return [...records.slice(start), ...records.slice(0, start)];
}

function targetAddresses(authority: Authority, answers: ZoneRecord[]): Answer[] {
  const targets = new Set(answers.flatMap((record) => (record.type === "SRV" ? record.data.target : [])));
  return [...targets].flatMap((name) =>
    (authority.recordsOf(name) ?? []).filter(({ type }) => type === "A").map(answerOf),
  );
}

/** Clients take an alias with no address for "not found", so the reply carries the outside name's records too. */
function withOutsideAnswers(query: Query, { answers = [] }: Lookup, message: Buffer | undefined): Buffer {
  const outside = (message && readReply(message)) ?? { rcode: RCODES.failed };
  try {
    return encodeReply(query, { ...outside, answers: [...answers, ...(outside.answers ?? [])] });
  } catch {
    // dns-packet reads some malformed records that it cannot write.
    return encodeReply(query, { rcode: RCODES.failed });
  }
}

/** Each record and authority keeps one Answer, whose bytes `encodeReply` then computes only once. */
const answers = new WeakMap<ZoneRecord | Authority, Answer>();

function answerOf(record: ZoneRecord): Answer {
  return answers.getOrInsertComputed(record, () => ({ ...record, ttl: TTL }));
}

/** A negative reply carries this record, which says how long it may be cached. */
function startOfAuthority(authority: Authority): Answer {
  return answers.getOrInsertComputed(authority, () => {
    const { domain } = authority;
    const timers = { serial: 1, refresh: 7200, retry: 1800, expire: 86_400, minimum: TTL };
    const data = { mname: `ns.dns.${domain}`, rname: `hostmaster.${domain}`, ...timers };
    return { name: domain, type: "SOA", ttl: TTL, data };
  });
}

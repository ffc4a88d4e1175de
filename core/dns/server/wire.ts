import {
  type Answer,
  AUTHORITATIVE_ANSWER,
  decode,
  encode,
  type OptAnswer,
  type Question,
  RECURSION_AVAILABLE,
  RECURSION_DESIRED,
  TRUNCATED_RESPONSE,
} from "dns-packet";

export type Transport = "udp" | "tcp";

export const RCODES = { ok: 0, malformed: 1, failed: 2, noSuchName: 3, notImplemented: 4, refused: 5, badVersion: 16 };

const HEADER_BYTES = 12;
/** These are the offsets of the header's fields. */
const AT = { flags: 2, questions: 4, answers: 6, authorities: 8, additionals: 10 };
const MASKS = { response: 0x8000, opcode: 0x7800, rcode: 0xf };
/** A reply may be this long. With EDNS the client names a size, and more than `edns` might be fragmented. */
const MOST_BYTES = { udp: 512, edns: 1232, tcp: 65_535 };
/** This compressed name points to the question's name, which follows the header. */
const QUESTION_NAME = Buffer.from([0xc0, HEADER_BYTES]);

export interface Query {
  id: number;
  flags: number;
  /** It is absent if the query is malformed. */
  question?: Question;
  edns?: OptAnswer;
  transport: Transport;
}

export interface Reply {
  rcode: number;
  authoritative?: boolean;
  /** The answers are incomplete, even if all of them fit. */
  truncated?: boolean;
  answers?: Answer[];
  authorities?: Answer[];
  additionals?: Answer[];
}

/** Returns undefined for a message that must get no reply, because it is too short or is itself a reply. */
export function readQuery(message: Buffer, transport: Transport): Query | undefined {
  if (message.length < HEADER_BYTES || isReply(message)) return undefined;
  const header = { id: message.readUInt16BE(0), flags: message.readUInt16BE(AT.flags), transport };
  if (message.readUInt16BE(AT.questions) !== 1) return header;
  try {
    const { questions, additionals } = decode(message);
    return { ...header, question: questions?.[0], edns: additionals?.find((record) => record.type === "OPT") };
  } catch {
    return header;
  }
}

export function isStandardQuery({ flags }: Query): boolean {
  return (flags & MASKS.opcode) === 0;
}

function isReply(message: Buffer): boolean {
  return (message.readUInt16BE(AT.flags) & MASKS.response) !== 0;
}

/** Tells whether `message` has the ID of `query`, and is a reply. */
export function isReplyTo(query: Buffer, message: Buffer): boolean {
  return message.length >= HEADER_BYTES && isReply(message) && message.readUInt16BE(0) === query.readUInt16BE(0);
}

export function rcodeOf(reply: Buffer): number {
  return reply.readUInt16BE(AT.flags) & MASKS.rcode;
}

export function withId(message: Buffer, id: number): Buffer {
  const copy = Buffer.from(message);
  copy.writeUInt16BE(id);
  return copy;
}

/** Returns a query for `question` that allows as long a reply as the client's does. */
export function encodeQuery(question: Question, { edns }: Query): Buffer {
  return encode({ flags: RECURSION_DESIRED, questions: [question], additionals: edns ? [ownEdns(0)] : [] });
}

/** Returns undefined if the reply is malformed. */
export function readReply(message: Buffer): Reply | undefined {
  try {
    const { answers, authorities, flag_tc } = decode(message);
    return { rcode: rcodeOf(message), answers, authorities, truncated: flag_tc };
  } catch {
    return undefined;
  }
}

/**
 * encodeReply leaves out the records that do not fit. A truncated reply keeps as many answers as it can, because musl
 * before 1.2.4 never asks again over TCP.
 */
export function encodeReply(query: Query, reply: Reply): Buffer {
  const { id, question, edns } = query;
  const flags =
    (query.flags & (RECURSION_DESIRED | MASKS.opcode)) |
    RECURSION_AVAILABLE |
    (reply.authoritative ? AUTHORITATIVE_ANSWER : 0) |
    (reply.rcode & MASKS.rcode);
  const head = encode({ type: "response", id, flags, questions: question ? [question] : [] });
  const tail = edns ? [encodeRecord(ownEdns(reply.rcode))] : [];
  const asked = question?.name.toLowerCase();
  const parts = [head];
  let room = roomFor(query) - head.length - (tail[0]?.length ?? 0);
  const counts = { answers: 0, authorities: 0, additionals: tail.length };
  for (const section of ["answers", "authorities", "additionals"] as const) {
    for (const record of reply[section] ?? []) {
      const bytes = record.name === asked ? encodeForQuestion(record) : encodeRecord(record);
      room -= bytes.length;
      if (room < 0) break;
      parts.push(bytes);
      counts[section]++;
    }
    head.writeUInt16BE(counts[section], AT[section]);
  }
  if (reply.truncated || counts.answers < (reply.answers?.length ?? 0))
    head.writeUInt16BE(head.readUInt16BE(AT.flags) | TRUNCATED_RESPONSE, AT.flags);
  return Buffer.concat([...parts, ...tail]);
}

function roomFor({ transport, edns }: Query): number {
  if (transport === "tcp") return MOST_BYTES.tcp;
  return Math.max(MOST_BYTES.udp, Math.min(edns?.udpPayloadSize ?? 0, MOST_BYTES.edns));
}

/** The OPT record carries the upper bits of the response code. */
function ownEdns(rcode: number): OptAnswer {
  const fields = { ednsVersion: 0, flags: 0, flag_do: false, options: [] };
  return { name: ".", type: "OPT", udpPayloadSize: MOST_BYTES.edns, extendedRcode: rcode >> 4, ...fields };
}

const encoded = { whole: new WeakMap<Answer, Buffer>(), forQuestion: new WeakMap<Answer, Buffer>() };

function encodeRecord(record: Answer): Buffer {
  return encoded.whole.getOrInsertComputed(record, () => encode({ answers: [record] }).subarray(HEADER_BYTES));
}

/** dns-packet compresses no names. With this one pointer, 28 addresses fit in 512 bytes in place of 10. */
function encodeForQuestion(record: Answer): Buffer {
  return encoded.forQuestion.getOrInsertComputed(record, () =>
    Buffer.concat([QUESTION_NAME, encodeRecord({ ...record, name: "." }).subarray(1)]),
  );
}

/** Over TCP, each message follows its length. */
export function framed(message: Buffer): Buffer {
  const length = Buffer.alloc(2);
  length.writeUInt16BE(message.length);
  return Buffer.concat([length, message]);
}

/** Returns a function that takes a TCP stream's chunks, and returns the messages that each one completes. */
export function frameReader(): (chunk: Buffer) => Buffer[] {
  let pending = Buffer.alloc(0);
  return (chunk) => {
    pending = Buffer.concat([pending, chunk]);
    const messages: Buffer[] = [];
    while (pending.length >= 2 && pending.length >= 2 + pending.readUInt16BE(0)) {
      const end = 2 + pending.readUInt16BE(0);
      messages.push(pending.subarray(2, end));
      pending = pending.subarray(end);
    }
    return messages;
  };
}

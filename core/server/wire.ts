import { Failure, type FailureKind } from "../lib/errors";

/** podwright's own routes live under this path. Their JSON may change, so `connectAgent` checks the agent's version. */
export const OWN_API = "/podwright/v1";

/** Carries a Failure's kind beside an error response, whose body is the message. */
export const KIND_HEADER = "podwright-failure";
/** Ends a stream that failed after its status was sent: the kind, a space, and the URI-encoded message. */
export const FAILURE_TRAILER = "podwright-stream-failure";

export const MAX_BODY_BYTES = 64 * 1024 * 1024;

export const STATUS_OF_KIND: Record<FailureKind, number> = {
  usage: 400,
  "not-found": 404,
  failed: 500,
  "no-engine": 503,
};

// A message of this length fits the limit on header sizes, even with every character escaped.
const LONGEST_TRAILER_MESSAGE = 1000;

export function failureFrom(kind: unknown, message: string): Failure {
  const known = typeof kind === "string" && Object.hasOwn(STATUS_OF_KIND, kind);
  return new Failure(known ? (kind as FailureKind) : "failed", message);
}

export function encodeTrailer({ kind, message }: Failure): string {
  return `${kind} ${encodeURIComponent(message.slice(0, LONGEST_TRAILER_MESSAGE).toWellFormed())}`;
}

export function decodeTrailer(text: string): Failure {
  const [kind, message = ""] = text.split(" ");
  return failureFrom(kind, decodeURIComponent(message));
}

/** The limit is as high as the kubelet's, because an exec's command travels in its URL. */
export const MAX_HEADER_BYTES = 2 ** 20;

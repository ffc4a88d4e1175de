import type { IncomingMessage } from "node:http";
import type { TLSSocket } from "node:tls";
import { type Clock, MINUTE, steadyNow } from "../../lib/clock";
import { messageOf } from "../../lib/errors";
import type { Logger } from "../../lib/logger";
import { printable } from "../../lib/text";
import { HttpFailure } from "../router";
import type { Reviews, User } from "./reviews";

interface Denial {
  status: number;
  message: string;
}

/**
 * An `Authorizer` resolves with undefined for a caller who is allowed, and with the refusal for any other. It never
 * rejects.
 */
export type Authorizer = (request: IncomingMessage, kind: "plain" | "upgrade") => Promise<Denial | undefined>;

const UNAUTHORIZED: Denial = { status: 401, message: "Unauthorized" };
const VERBS: Record<string, string> = { GET: "get", HEAD: "get", PUT: "update", PATCH: "patch", DELETE: "delete" };
const STREAMING = ["exec", "attach", "portForward"];
/**
 * This maps a path's first segment to subresources, any one of which lets a caller in. Every other path needs `proxy`,
 * and so do containers' logs.
 */
const SUBRESOURCES = new Map([
  ["stats", ["stats"]],
  ["metrics", ["metrics"]],
  ["logs", ["log"]],
  ["healthz", ["healthz", "proxy"]],
  ["configz", ["configz", "proxy"]],
  ["pods", ["pods", "proxy"]],
  ["runningpods", ["pods", "proxy"]],
]);

/** With no cluster to ask, a verified certificate is both needed and enough. */
export function createAuthorizer(
  reviews: Reviews | undefined,
  { clock, logger }: { clock: Clock; logger: Logger },
): Authorizer {
  let quietUntil = 0;
  return async (request, kind) => {
    try {
      const token = /^bearer +(\S+)$/i.exec(request.headers.authorization ?? "")?.[1];
      const user = certifiedUser(request.socket as TLSSocket, clock.now()) ?? (token && (await reviews?.userOf(token)));
      if (!user) return UNAUTHORIZED;
      if (!reviews) return undefined;
      const { verb, subresources } = attributesOf(request, kind);
      for (const subresource of subresources) if (await reviews.allows(user, verb, subresource)) return undefined;
      const needed = `verb=${verb}, resource=nodes, subresource(s)=[${subresources.join(" ")}]`;
      return { status: 403, message: `Forbidden (user=${printable(user.username)}, ${needed})` };
    } catch (error) {
      if (error instanceof HttpFailure) return error;
      if (steadyNow(clock) >= quietUntil) {
        quietUntil = steadyNow(clock) + MINUTE;
        logger.warn(`Callers are refused, as they cannot be checked: ${messageOf(error)}`, { reason: "ReviewFailed" });
      }
      return { status: 500, message: "the node could not check this request with its API server" };
    }
  };
}

function certifiedUser(socket: TLSSocket, now: number): User | undefined {
  if (socket.authorized !== true) return undefined;
  const { subject, valid_to } = socket.getPeerCertificate() ?? {};
  const username = [subject?.CN ?? []].flat().at(-1);
  // A connection can outlast the certificate that opened it.
  if (!username || !(now <= Date.parse(valid_to))) return undefined;
  return { username, groups: [...[subject.O ?? []].flat(), "system:authenticated"] };
}

function attributesOf(
  { method = "", url = "" }: IncomingMessage,
  kind: "plain" | "upgrade",
): { verb: string; subresources: string[] } {
  const first = url.split(/[/?]/)[1] ?? "";
  // A stream may open with a GET, but the right to read must not be a right to run commands.
  if (kind === "upgrade" || STREAMING.includes(first)) return { verb: "create", subresources: ["proxy"] };
  return { verb: VERBS[method] ?? "create", subresources: SUBRESOURCES.get(first) ?? ["proxy"] };
}

import type { Duplex } from "node:stream";
import { Failure } from "../../lib/errors";
import { failureOf, PROTOCOL_HEADER, UPGRADE } from "../streaming/protocol";
import { MAX_HEADER_BYTES } from "../wire";

const MAX_RESPONSE_BYTES = 64 * 1024;
/** The path's limit leaves room for the other headers. */
const MAX_PATH_BYTES = MAX_HEADER_BYTES - 1024;
const END_OF_HEAD = "\r\n\r\n";

/** Reports a lost agent. It is not an `AgentGone`, on which callers retry, because a command must not run twice. */
export function agentLost(cause?: unknown): Failure {
  return new Failure("failed", "lost the connection to the agent. It may have stopped or restarted.", { cause });
}

/** Asks to switch to SPDY. Resolves with the socket paused, and with what was read beyond the response. */
export function requestUpgrade(socket: Duplex, path: string, protocol: string): Promise<Buffer> {
  // The agent would hang up in the middle of a longer request, and its answer could be lost.
  if (path.length > MAX_PATH_BYTES) {
    const wayOut = "Send it as input instead: exec -i POD -- sh";
    return Promise.reject(
      new Failure("usage", `the command is too long for the agent (1 MiB, URL-encoded). ${wayOut}`),
    );
  }
  const { promise, resolve, reject } = Promise.withResolvers<Buffer>();
  let received = Buffer.alloc(0);
  const onData = (chunk: Buffer): void => {
    received = Buffer.concat([received, chunk]);
    const response = parseResponse(received);
    if (response?.statusCode === 101) {
      socket.pause();
      resolve(response.body);
    } else if (response?.complete || received.length > MAX_RESPONSE_BYTES) onEnd();
  };
  const onEnd = (): void => {
    const response = parseResponse(received);
    reject(response ? refusal(response.statusCode, response.body.toString().trim()) : agentLost());
  };
  // The error listener stays, as the socket may fail before its next owner has one.
  socket.on("data", onData).on("end", onEnd).on("close", onEnd).on("error", onEnd);
  const headers = ["Host: localhost", "Connection: Upgrade", `Upgrade: ${UPGRADE}`, `${PROTOCOL_HEADER}: ${protocol}`];
  socket.write([`POST ${path} HTTP/1.1`, ...headers, "Content-Length: 0"].join("\r\n") + END_OF_HEAD);
  return promise.finally(() => socket.off("data", onData).off("end", onEnd).off("close", onEnd));
}

function parseResponse(bytes: Buffer): { statusCode: number; body: Buffer; complete: boolean } | undefined {
  const end = bytes.indexOf(END_OF_HEAD);
  if (end < 0) return undefined;
  const head = bytes.toString("latin1", 0, end);
  const body = bytes.subarray(end + END_OF_HEAD.length);
  const length = Number(/^content-length: *(\d+)/im.exec(head)?.[1]);
  return { statusCode: Number(/^HTTP\/1\.[01] (\d{3})/.exec(head)?.[1]), body, complete: body.length >= length };
}

function refusal(statusCode: number, body: string): Failure {
  return failureOf(statusCode, body || `the agent answered with status ${statusCode}`);
}

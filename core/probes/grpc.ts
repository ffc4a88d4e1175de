import { unescape as decodePercent } from "node:querystring";
import type { GRPCAction } from "kubernetes-types/core/v1";
import type { HandlerTarget } from "../model/probe";
import { asNoResponse, dialTargetOf, hostAndPort, withConnection } from "./connection";
import { type HandlerDeps, NoResponse, PROBE_USER_AGENT, type ProbeResult, portOf } from "./handler";
import { openHttp2Stream } from "./http2";

// Both lists are in the order of their numbers on the wire.
const SERVING_STATUSES = ["UNKNOWN", "SERVING", "NOT_SERVING", "SERVICE_UNKNOWN"];
const CALL_CODES = `OK Canceled Unknown InvalidArgument DeadlineExceeded NotFound AlreadyExists PermissionDenied
  ResourceExhausted FailedPrecondition Aborted OutOfRange Unimplemented Internal Unavailable DataLoss
  Unauthenticated`.split(/\s+/);

/** A compression flag and a length come before each message. */
const PREFIX_BYTES = 5;
// A protobuf key is the field's number and its wire type.
const SERVICE_KEY = (1 << 3) | 2;
const STATUS_KEY = (1 << 3) | 0;

/** Calls `grpc.health.v1.Health/Check`, without TLS. */
export function probeGrpc(
  tools: HandlerDeps,
  { port, service = "" }: GRPCAction,
  target: HandlerTarget,
  signal: AbortSignal,
): Promise<ProbeResult> {
  const endpoint = dialTargetOf(target, { host: target.podIP, port: portOf(target.container, port) });
  const headers = {
    ":method": "POST",
    ":scheme": "http",
    ":authority": hostAndPort(endpoint),
    ":path": "/grpc.health.v1.Health/Check",
    "content-type": "application/grpc",
    "user-agent": PROBE_USER_AGENT,
    te: "trailers",
  };
  return withConnection(tools, endpoint, signal, async (connection) => {
    try {
      const reply = await openHttp2Stream(connection, headers, encodeRequest(service));
      const body = await reply.body;
      // A call that fails at once has no trailers: its status is among the headers.
      const fields = { ...reply.headers, ...reply.trailers };
      if (fields["grpc-status"] === undefined) {
        throw new NoResponse(`the reply is not gRPC (HTTP status ${fields[":status"]})`);
      }
      return resultOf(Number(fields["grpc-status"]), decodePercent(String(fields["grpc-message"] ?? "")), body);
    } catch (cause) {
      const error = asNoResponse(cause);
      throw error instanceof NoResponse ? new NoResponse(`error: health rpc probe failed: ${error.message}`) : error;
    }
  });
}

function resultOf(code: number, message: string, body: Buffer): ProbeResult {
  if (CALL_CODES[code] === "Unimplemented") {
    const output = `error: this server does not implement the grpc health protocol (grpc.health.v1.Health): ${message}`;
    return { result: "failure", output };
  }
  if (code !== 0) throw new NoResponse(`rpc error: code = ${CALL_CODES[code] ?? code} desc = ${message}`);
  const status = decodeStatus(body);
  if (status === "SERVING") return { result: "success", output: "service healthy" };
  return { result: "failure", output: `service unhealthy (responded with "${status}")` };
}

function encodeRequest(service: string): Buffer {
  const name = Buffer.from(service);
  const message = name.length === 0 ? name : Buffer.concat([Buffer.from([SERVICE_KEY, ...varint(name.length)]), name]);
  const prefix = Buffer.alloc(PREFIX_BYTES);
  prefix.writeUInt32BE(message.length, 1);
  return Buffer.concat([prefix, message]);
}

function varint(value: number): number[] {
  return value < 0x80 ? [value] : [(value & 0x7f) | 0x80, ...varint(value >>> 7)];
}

/** The reply has one field, which is left out when it is 0. */
function decodeStatus(body: Buffer): string {
  if (body.length < PREFIX_BYTES || body[0] !== 0) throw new NoResponse("the reply holds no readable message");
  const status = body[PREFIX_BYTES] === STATUS_KEY ? (body[PREFIX_BYTES + 1] ?? 0) : 0;
  return SERVING_STATUSES[status] ?? String(status);
}

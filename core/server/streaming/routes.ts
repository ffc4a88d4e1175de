import { type IncomingMessage, STATUS_CODES } from "node:http";
import type { Duplex } from "node:stream";
import type { Clock } from "../../lib/clock";
import { Failure, messageOf } from "../../lib/errors";
import type { Logger } from "../../lib/logger";
import { containerNamed, fullName, type ObjectName, type Pod } from "../../model/pod";
import type { NodeView } from "../../model/view";
import { serveCommand } from "./command";
import { servePortForward } from "./port-forward";
import {
  type Channels,
  COMMAND_PROTOCOLS,
  type CommandProtocol,
  PORT_FORWARD_PROTOCOL,
  PROTOCOL_HEADER,
  statusCodeOf,
  UPGRADE,
} from "./protocol";
import type { Upgraded } from "./upgraded";

export interface StreamingDependencies {
  view: Pick<NodeView, "snapshot" | "exec" | "attach" | "connect">;
  clock: Clock;
  logger: Logger;
}

type PodTarget = ObjectName & { uid?: string };
type UpgradeRoute =
  | { type: "portForward"; pod: PodTarget }
  | { type: "exec" | "attach"; pod: PodTarget; container: string; query: URLSearchParams };

interface Accepted {
  protocol: string;
  serve(upgraded: Upgraded): Promise<void>;
}

/** An answer that only HTTP has a name for. */
class UpgradeError extends Error {
  constructor(
    readonly statusCode: number,
    message: string,
    readonly headers: string[] = [],
  ) {
    super(message);
  }
}

/** Serves /exec, /attach and /portForward to a caller that is already authorised. It never rejects. */
export async function handleUpgrade(
  request: IncomingMessage,
  socket: Duplex,
  head: Buffer,
  dependencies: StreamingDependencies,
): Promise<void> {
  const { view, clock, logger } = dependencies;
  socket.on("error", () => socket.destroy());
  const accepted = await accept(request, view).catch((error) => refuse(socket, error));
  if (!accepted) return;
  const headers = ["Connection: Upgrade", `Upgrade: ${UPGRADE}`, `${PROTOCOL_HEADER}: ${accepted.protocol}`];
  socket.write(responseHead(101, headers));
  try {
    await accepted.serve({ socket, head, clock });
  } catch (error) {
    socket.destroy();
    // The query holds the command, which may hold a password.
    logger.warn("Closed a streaming connection", { path: request.url?.split("?")[0], reason: messageOf(error) });
  }
}

async function accept(request: IncomingMessage, view: StreamingDependencies["view"]): Promise<Accepted> {
  const route = routeOf(request.url ?? "");
  if (request.method !== "GET" && request.method !== "POST") {
    throw new UpgradeError(405, "this route takes GET or POST", ["Allow: GET, POST"]);
  }
  const { namespace, name, uid } = route.pod;
  if (route.type === "portForward") {
    await findPod(view, route.pod);
    const connect = async (port: number, signal: AbortSignal): Promise<Duplex> => {
      // A client that names a UID does not want the pod's successor.
      if (uid) await findPod(view, route.pod);
      return view.connect({ namespace, name }, port, signal);
    };
    const protocol = negotiate(request, [PORT_FORWARD_PROTOCOL]);
    return { protocol, serve: (upgraded) => servePortForward(upgraded, connect) };
  }
  const { type, container, query } = route;
  const channels = channelsIn(query);
  const command = query.getAll("command");
  if (type === "exec" && command.length === 0) throw new Failure("usage", "you must specify a command");
  containerNamed(await findPod(view, route.pod), container);
  const protocol = negotiate(request, Object.keys(COMMAND_PROTOCOLS) as CommandProtocol[]);
  const target = { namespace, name, container };
  const { stdin, tty } = channels;
  const start = () =>
    type === "exec" ? view.exec(target, { command, stdin, tty }) : view.attach(target, { stdin, tty });
  return { protocol, serve: (upgraded) => serveCommand(upgraded, { type, protocol, channels, start }) };
}

function routeOf(url: string): UpgradeRoute {
  const [path = "", ...search] = url.split("?");
  const [type, namespace, name, ...rest] = segmentsOf(path);
  if (namespace && name && rest.every(Boolean)) {
    if (type === "portForward" && rest.length <= 1) return { type, pod: { namespace, name, uid: rest[0] } };
    const container = rest.pop();
    if ((type === "exec" || type === "attach") && container && rest.length <= 1) {
      return { type, pod: { namespace, name, uid: rest[0] }, container, query: new URLSearchParams(search.join("?")) };
    }
  }
  throw new Failure(
    "not-found",
    "no such streaming route. There are /exec/NAMESPACE/POD/CONTAINER, /attach/NAMESPACE/POD/CONTAINER and " +
      "/portForward/NAMESPACE/POD",
  );
}

function segmentsOf(path: string): string[] {
  try {
    return path.replace(/\/$/, "").split("/").slice(1).map(decodeURIComponent);
  } catch {
    throw new Failure("usage", "the path is not properly percent-encoded");
  }
}

function channelsIn(query: URLSearchParams): Channels {
  const isSet = (name: string): boolean => query.get(name) === "1";
  const tty = isSet("tty");
  const channels = { stdin: isSet("input"), stdout: isSet("output"), stderr: isSet("error") && !tty, tty };
  if (channels.stdin || channels.stdout || channels.stderr) return channels;
  throw new Failure("usage", "you must specify at least 1 of stdin, stdout, stderr: input=1, output=1 or error=1");
}

async function findPod(view: Pick<NodeView, "snapshot">, target: PodTarget): Promise<Pod> {
  const { pods } = await view.snapshot();
  const pod = pods.find((each) => fullName(each.pod.metadata) === fullName(target))?.pod;
  if (pod && (target.uid === undefined || target.uid === pod.metadata.uid)) return pod;
  throw new Failure("not-found", `pod ${fullName(target)}${pod ? ` with UID ${target.uid}` : ""} does not exist`);
}

/** The client's first choice among those supported. */
function negotiate<Protocol extends string>(request: IncomingMessage, supported: Protocol[]): Protocol {
  if (request.headers.upgrade?.toUpperCase() !== UPGRADE) {
    throw new Failure("usage", `unable to upgrade: this route needs the header "Upgrade: ${UPGRADE}"`);
  }
  const header = request.headers[PROTOCOL_HEADER.toLowerCase()];
  if (!header) throw new Failure("usage", `unable to upgrade: the header ${PROTOCOL_HEADER} is required`);
  for (const offered of String(header).split(",")) {
    const protocol = supported.find((each) => each === offered.trim());
    if (protocol) return protocol;
  }
  throw new UpgradeError(
    403,
    `unable to upgrade: unable to negotiate protocol: the server accepts ${supported.join(", ")}`,
    supported.map((protocol) => `X-Accepted-Stream-Protocol-Versions: ${protocol}`),
  );
}

function refuse(socket: Duplex, error: unknown): undefined {
  const body = `${messageOf(error)}\n`;
  const head = responseHead(error instanceof UpgradeError ? error.statusCode : statusCodeOf(error), [
    "Connection: close",
    "Content-Type: text/plain; charset=utf-8",
    "X-Content-Type-Options: nosniff",
    `Content-Length: ${Buffer.byteLength(body)}`,
    ...(error instanceof UpgradeError ? error.headers : []),
  ]);
  socket.end(head + body, () => socket.destroy());
}

function responseHead(statusCode: number, headers: string[]): string {
  return [`HTTP/1.1 ${statusCode} ${STATUS_CODES[statusCode]}`, ...headers, "", ""].join("\r\n");
}

import type { IncomingMessage } from "node:http";
import type { Duplex } from "node:stream";
import type { Clock } from "../../lib/clock";
import { Failure, messageOf } from "../../lib/errors";
import type { Logger } from "../../lib/logger";
import { containerNamed, fullName, type ObjectName, type Pod } from "../../model/pod";
import type { NodeView } from "../../model/view";
import {
  type Channels,
  COMMAND_PROTOCOLS,
  type CommandProtocol,
  PORT_FORWARD_PROTOCOL,
  PROTOCOL_HEADER,
  UPGRADE,
} from "../../spdy/channels";
import { refuseUpgrade, responseHead } from "../raw-response";
import { type ChannelSocket, openChannelSocket } from "./channel-socket";
import { serveCommand } from "./command";
import { servePortForward } from "./port-forward";
import { statusCodeOf, WEBSOCKET_PROTOCOLS, type WebSocketProtocol } from "./protocol";
import type { Upgraded } from "./upgraded";
import { portsIn, serveCommandOverWebSocket, servePortsOverWebSocket } from "./websocket";

export interface StreamingDependencies {
  view: Pick<NodeView, "pod" | "exec" | "attach" | "connect">;
  clock: Clock;
  logger: Logger;
}

type PodTarget = ObjectName & { uid?: string };
type UpgradeRoute =
  | { type: "portForward"; pod: PodTarget; query: URLSearchParams }
  | { type: "exec" | "attach"; pod: PodTarget; container: string; query: URLSearchParams };

/** Answers the request with 101, and serves the socket to its end. */
type Serve = (upgraded: Upgraded) => Promise<void>;

/** An `UpgradeError` refuses an upgrade with an HTTP status that no `Failure` kind has. */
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
  const serve = await accept(request, view).catch((error) => refuse(socket, error));
  if (!serve) return;
  try {
    await serve({ socket, head, clock });
  } catch (error) {
    socket.destroy();
    // The query holds the command, which may hold a password.
    logger.warn("Closed a streaming connection", { path: request.url?.split("?")[0], reason: messageOf(error) });
  }
}

async function accept(request: IncomingMessage, view: StreamingDependencies["view"]): Promise<Serve> {
  const route = routeOf(request.url ?? "");
  if (request.method !== "GET" && request.method !== "POST") {
    throw new UpgradeError(405, "this route takes GET or POST", ["Allow: GET, POST"]);
  }
  const { namespace, name, uid } = route.pod;
  const isWebSocket = request.headers.upgrade?.toLowerCase() === "websocket";
  if (route.type === "portForward") {
    await findPod(view, route.pod);
    const connect = async (port: number, signal: AbortSignal): Promise<Duplex> => {
      // A client that names a UID does not want the pod's successor.
      if (uid) await findPod(view, route.pod);
      return view.connect({ namespace, name }, port, signal);
    };
    if (!isWebSocket)
      return overSpdy(request, [PORT_FORWARD_PROTOCOL], (upgraded) => servePortForward(upgraded, connect));
    const ports = portsIn(route.query);
    return overWebSocket(request, ["v4.channel.k8s.io", "v4.base64.channel.k8s.io"], (socket) =>
      servePortsOverWebSocket(socket, ports, connect),
    );
  }
  const { type, container, query } = route;
  const channels = channelsIn(query);
  const command = query.getAll("command");
  if (type === "exec" && command.length === 0) throw new Failure("usage", "you must specify a command");
  containerNamed(await findPod(view, route.pod), container);
  const target = { namespace, name, container };
  const { stdin, tty } = channels;
  const start = () =>
    type === "exec" ? view.exec(target, { command, stdin, tty }) : view.attach(target, { stdin, tty });
  if (isWebSocket) {
    return overWebSocket(request, Object.keys(WEBSOCKET_PROTOCOLS) as WebSocketProtocol[], (socket, protocol) =>
      serveCommandOverWebSocket(socket, { type, protocol, channels, start }),
    );
  }
  return overSpdy(request, Object.keys(COMMAND_PROTOCOLS) as CommandProtocol[], (upgraded, protocol) =>
    serveCommand(upgraded, { type, protocol, channels, start }),
  );
}

function routeOf(url: string): UpgradeRoute {
  const [path = "", ...search] = url.split("?");
  const [type, namespace, name, ...rest] = segmentsOf(path);
  const query = new URLSearchParams(search.join("?"));
  if (namespace && name && rest.every(Boolean)) {
    if (type === "portForward" && rest.length <= 1) return { type, pod: { namespace, name, uid: rest[0] }, query };
    const container = rest.pop();
    if ((type === "exec" || type === "attach") && container && rest.length <= 1) {
      return { type, pod: { namespace, name, uid: rest[0] }, container, query };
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

async function findPod(view: Pick<NodeView, "pod">, target: PodTarget): Promise<Pod> {
  const pod = (await view.pod(target))?.pod;
  if (pod && (target.uid === undefined || target.uid === pod.metadata.uid)) return pod;
  throw new Failure("not-found", `pod ${fullName(target)}${pod ? ` with UID ${target.uid}` : ""} does not exist`);
}

function overSpdy<Protocol extends string>(
  request: IncomingMessage,
  supported: Protocol[],
  serve: (upgraded: Upgraded, protocol: Protocol) => Promise<void>,
): Serve {
  if (request.headers.upgrade?.toUpperCase() !== UPGRADE) {
    const needed = `"Upgrade: ${UPGRADE}" or "Upgrade: websocket"`;
    throw new Failure("usage", `unable to upgrade: this route needs the header ${needed}`);
  }
  const header = request.headers[PROTOCOL_HEADER.toLowerCase()];
  if (!header) throw new Failure("usage", `unable to upgrade: the header ${PROTOCOL_HEADER} is required`);
  const protocol = negotiate(String(header), supported);
  return (upgraded) => {
    const headers = ["Connection: Upgrade", `Upgrade: ${UPGRADE}`, `${PROTOCOL_HEADER}: ${protocol}`];
    upgraded.socket.write(responseHead(101, headers));
    return serve(upgraded, protocol);
  };
}

function overWebSocket(
  request: IncomingMessage,
  supported: WebSocketProtocol[],
  serve: (socket: ChannelSocket, protocol: CommandProtocol) => Promise<void>,
): Serve {
  const header = request.headers["sec-websocket-protocol"];
  const protocol = header ? negotiate(header, supported) : undefined;
  return async (upgraded) => {
    const socket = await openChannelSocket(request, upgraded, protocol ?? "");
    if (socket) await serve(socket, WEBSOCKET_PROTOCOLS[protocol ?? "channel.k8s.io"]);
  };
}

/** Returns the client's first choice among the supported protocols. */
function negotiate<Protocol extends string>(header: string, supported: Protocol[]): Protocol {
  for (const offered of header.split(",")) {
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
  if (error instanceof UpgradeError) refuseUpgrade(socket, error.statusCode, error.message, error.headers);
  else refuseUpgrade(socket, statusCodeOf(error), messageOf(error));
}

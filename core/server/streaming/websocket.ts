import type { Duplex } from "node:stream";
import { finished, pipeline } from "node:stream/promises";
import { Failure, messageOf } from "../../lib/errors";
import { reset } from "../../lib/splice";
import { type Channel, channelsOf } from "../../spdy/channels";
import type { ChannelSocket } from "./channel-socket";
import { type CommandRequest, runCommand } from "./command";
import { type Connect, connectInTime } from "./port-forward";

const CHANNEL_NUMBERS: Record<Channel, number> = { stdin: 0, stdout: 1, stderr: 2, error: 3, resize: 4 };
/** Each port takes two channels, and a channel's number in base64 form must stay one byte of UTF-8. */
const MAX_PORTS = 40;

export async function serveCommandOverWebSocket(socket: ChannelSocket, request: CommandRequest): Promise<void> {
  // Over WebSocket, every version of the protocol has the resize channel.
  const channels = channelsOf(request.channels, "v4.channel.k8s.io");
  const streams = new Map(channels.map((channel) => [channel, socket.channel(CHANNEL_NUMBERS[channel])]));
  // Clients take an empty message on the first output as the sign that they may begin.
  const first = (["stdout", "stderr"] as const).find((channel) => streams.has(channel)) ?? "error";
  socket.send(CHANNEL_NUMBERS[first], Buffer.alloc(0));
  await runCommand(streams, request, socket.ended);
  socket.close();
}

export function portsIn(query: URLSearchParams): number[] {
  const texts = query.getAll("port").flatMap((list) => list.split(","));
  const isPort = (text: string): boolean => /^\d{1,5}$/.test(text) && Number(text) >= 1 && Number(text) <= 0xffff;
  if (texts.length > 0 && texts.length <= MAX_PORTS && texts.every(isPort)) return texts.map(Number);
  throw new Failure("usage", `over WebSocket, the query parameter "port" must list 1 to ${MAX_PORTS} port numbers`);
}

/** Makes one connection to each port, and closes the socket when the pod has closed them all. */
export async function servePortsOverWebSocket(socket: ChannelSocket, ports: number[], connect: Connect): Promise<void> {
  const forwards = ports.map(async (port, index) => {
    const [data, error] = [socket.channel(2 * index), socket.channel(2 * index + 1).resume()];
    // Each channel begins with its port, low byte first.
    for (const channel of [data, error]) channel.write(Buffer.of(port & 0xff, port >> 8));
    try {
      await forward(data, await connectInTime(connect, port, socket.clock, socket.ended));
    } catch (reason) {
      error.write(`error forwarding port ${port}: ${messageOf(reason)}`);
    }
    data.destroy();
    await finished(error.end(), { readable: false }).catch(() => {});
  });
  await Promise.all(forwards);
  socket.close();
}

/** A channel has no half-close, so the end of the pod's side is the end of both. */
async function forward(data: Duplex, connection: Duplex): Promise<void> {
  data.once("error", () => reset(connection)).pipe(connection);
  await pipeline(connection, data).finally(() => connection.destroy());
}

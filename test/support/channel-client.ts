import { once } from "node:events";
import { type ClientOptions, WebSocket } from "ws";

/** A WebSocket client that sorts Kubernetes' messages by channel. It resolves once the server has agreed. */
export async function channelClient(url: string, protocols: string[], options: ClientOptions = {}) {
  const socket = new WebSocket(url, protocols, options);
  const messages: Buffer[] = [];
  const isBase64 = () => socket.protocol.includes("base64.");
  socket.on("message", (message: Buffer) => messages.push(message));
  const closed = new Promise<number>((resolve) => socket.once("close", resolve));
  await once(socket, "open");
  const bytes = (channel: number) =>
    Buffer.concat(
      isBase64()
        ? messages.filter(([first]) => first === 48 + channel).map((each) => Buffer.from(`${each}`.slice(1), "base64"))
        : messages.filter(([first]) => first === channel).map((each) => each.subarray(1)),
    );
  return {
    socket,
    messages,
    closed,
    bytes,
    text: (channel: number) => bytes(channel).toString("latin1"),
    send(channel: number, data: string | Buffer) {
      const content = Buffer.from(data);
      socket.send(isBase64() ? channel + content.toString("base64") : Buffer.concat([Buffer.of(channel), content]));
    },
    [Symbol.dispose]: () => socket.terminate(),
  };
}

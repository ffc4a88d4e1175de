import { type Answer, decode, encode, type Packet, RECURSION_DESIRED } from "dns-packet";
import { framed, frameReader } from "../../core/dns/server/wire";

export function query(name: string, type = "A", more: Packet = {}) {
  return encode({ id: 7, flags: RECURSION_DESIRED, questions: [{ name, type }], ...more });
}

/** Sends one message, and resolves with the first reply. */
export async function exchange(hostname: string, port: number, message: Buffer, transport = "udp") {
  const { promise, resolve, reject } = Promise.withResolvers<Buffer>();
  const read = frameReader();
  const socket =
    transport === "udp"
      ? await Bun.udpSocket({
          connect: { hostname, port },
          socket: { data: (_, bytes) => resolve(bytes), error: reject },
        })
      : await Bun.connect({
          hostname,
          port,
          socket: { data: (_, chunk) => read(chunk).forEach(resolve), close: () => reject(new Error("closed")) },
        });
  if ("send" in socket) socket.send(message);
  else socket.write(framed(message));
  return promise.finally(() => socket.close());
}

export async function ask(hostname: string, port: number, message: Buffer, transport = "udp") {
  return decode(await exchange(hostname, port, message, transport));
}

/**
 * A name server that stands for the world outside, on UDP and TCP. It knows `addresses`, and notes every name that it is
 * asked for. Declare it with `using`.
 */
export async function upstreamServer(hostname: string, port: number, addresses: Record<string, string>) {
  const asked: string[] = [];
  const reply = (message: Buffer) => {
    const { id, questions = [] } = decode(message);
    const [{ name, type }] = questions;
    asked.push(name);
    const answers: Answer[] = addresses[name] && type === "A" ? [{ name, type, ttl: 60, data: addresses[name] }] : [];
    return encode({ id, type: "response", flags: 0x180 | (addresses[name] ? 0 : 3), questions, answers });
  };
  const tcp = Bun.listen({
    hostname,
    port,
    socket: {
      open: (socket) => void Object.assign(socket, { data: frameReader() }),
      data: (socket, chunk) => socket.data(chunk).forEach((message) => void socket.write(framed(reply(message)))),
    },
  });
  const udp = await Bun.udpSocket({
    hostname,
    port: tcp.port,
    socket: { data: (socket, message, from, address) => void socket.send(reply(message), from, address), error() {} },
  });
  return {
    asked,
    port: tcp.port,
    [Symbol.dispose]() {
      tcp.stop(true);
      udp.close();
    },
  };
}

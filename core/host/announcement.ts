import { once } from "node:events";
import { connect, createServer } from "node:net";
import { type Cancel, SECOND } from "../lib/clock";
import { digest } from "../lib/digest";
import { readBounded } from "../lib/streams";

const ANSWER_TIMEOUT_MS = SECOND;
const LONGEST_TEXT_BYTES = 4096;

/** An abstract socket has no file to copy or remove, and goes with its process. Only Linux has them. */
const addressOf = (topic: string): string => `\0podwright-${digest(topic).slice(0, 32)}`;

/** Tells `text` to any process of this machine that asks about the topic. Returns nothing if another does already. */
export async function announce(topic: string, text: string): Promise<Cancel | undefined> {
  if (process.platform !== "linux") return () => {};
  const server = createServer((socket) => socket.on("error", () => {}).end(text, () => socket.destroy()));
  try {
    await once(server.listen(addressOf(topic)), "listening");
  } catch {
    return undefined;
  }
  server.on("error", () => {});
  return () => void server.close();
}

/** Anyone may announce anything, so the answer is only a hint. */
export async function announced(topic: string): Promise<string | undefined> {
  if (process.platform !== "linux") return undefined;
  const socket = connect({ path: addressOf(topic), signal: AbortSignal.timeout(ANSWER_TIMEOUT_MS) });
  try {
    return Buffer.from(await readBounded(socket, LONGEST_TEXT_BYTES)).toString();
  } catch {
    return undefined;
  } finally {
    socket.on("error", () => {}).destroy();
  }
}

import type { Readable } from "node:stream";
import { MAX_OUTPUT_BYTES } from "./handler";

/**
 * The beginning of a reply's body. Call it within the `response` event: under Bun, a reply that came in one piece is
 * gone a tick later. The result need not be awaited.
 */
export function readBody(stream: Readable): Promise<Buffer> {
  const { promise, resolve, reject } = Promise.withResolvers<Buffer>();
  const chunks: Buffer[] = [];
  let size = 0;
  const finish = (): void => resolve(Buffer.concat(chunks, Math.min(size, MAX_OUTPUT_BYTES)));
  stream.on("data", (chunk: Buffer) => {
    chunks.push(chunk);
    size += chunk.length;
    if (size < MAX_OUTPUT_BYTES) return;
    stream.pause();
    finish();
  });
  stream.on("end", finish).on("error", reject);
  stream.on("close", () => stream.readableEnded || reject(new Error("unexpected EOF")));
  promise.catch(() => {});
  return promise;
}

type Chunks = AsyncIterable<Uint8Array>;

/**
 * The whole of a stream, or its beginning: reading stops at the chunk that passes `maxBytes`. So the result is longer
 * than `maxBytes` exactly when the stream is, and the caller says in its own words that it is too large.
 */
export async function readBounded(chunks: Chunks, maxBytes: number): Promise<Buffer> {
  const kept: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of chunks) {
    kept.push(chunk);
    size += chunk.length;
    if (size > maxBytes) break;
  }
  return Buffer.concat(kept);
}

/** The lines that are complete and not blank. `limit` bounds what is held while waiting for a line's end. */
export async function* readLines(
  chunks: Chunks,
  limit?: { maxLength: number; tooLong(): Error },
): AsyncGenerator<string> {
  const decoder = new TextDecoder();
  let partial = "";
  for await (const chunk of chunks) {
    const lines = decoder.decode(chunk, { stream: true }).split("\n");
    lines[0] = partial + lines[0];
    partial = lines.pop() ?? "";
    for (const line of lines) if (line.trim() !== "") yield line;
    if (limit && partial.length > limit.maxLength) throw limit.tooLong();
  }
}

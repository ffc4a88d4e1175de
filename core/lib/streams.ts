type Chunks = AsyncIterable<Uint8Array>;

/**
 * Reads a stream to its end, or to the chunk that passes `maxBytes`. So the result is longer than `maxBytes` exactly
 * when the stream is, and the caller can report that in its own words.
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

/** Yields the lines that are complete and not blank. `limit` bounds what is buffered while waiting for a line's end. */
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

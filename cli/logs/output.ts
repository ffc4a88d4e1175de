const NEWLINE = 0x0a;

/** How much of an unfinished line is held back to keep it whole. A longer one is broken if another log cuts in. */
export const LONGEST_HELD_LINE_BYTES = 1024 * 1024;

/** Resolves when the bytes have been taken, which is what slows the readers down. */
export type Write = (bytes: Uint8Array) => Promise<void>;

export interface OutputStyle {
  /** Logs are copied at the same time, so only whole lines may pass. */
  merged: boolean;
}

/** Writes several logs to one output. A single log with no prefix passes through byte for byte. */
export class LogOutput {
  /** The log whose last line has been begun but not ended. */
  #midLine: symbol | undefined;

  constructor(
    private readonly write: Write,
    private readonly style: OutputStyle,
  ) {}

  async copy(chunks: AsyncIterable<Uint8Array>, prefix = ""): Promise<void> {
    const log = Symbol();
    const label = Buffer.from(prefix);
    for await (const piece of this.style.merged ? wholeLines(chunks) : chunks) {
      if (piece.length === 0) continue;
      const parts: Uint8Array[] = this.#midLine && this.#midLine !== log ? [Buffer.of(NEWLINE)] : [];
      parts.push(label.length > 0 ? prefixed(piece, label, this.#midLine !== log) : piece);
      this.#midLine = piece.at(-1) === NEWLINE ? undefined : log;
      await this.write(parts.length > 1 ? Buffer.concat(parts) : (parts[0] ?? piece));
    }
  }
}

async function* wholeLines(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  let held: Uint8Array[] = [];
  let heldBytes = 0;
  const release = (...more: Uint8Array[]): Uint8Array => {
    const bytes = Buffer.concat([...held, ...more]);
    [held, heldBytes] = [[], 0];
    return bytes;
  };
  try {
    for await (const chunk of chunks) {
      const end = chunk.lastIndexOf(NEWLINE) + 1;
      if (end > 0) yield release(chunk.subarray(0, end));
      // The bytes are copied, so that a few of them do not keep a large buffer alive.
      held.push(Buffer.from(chunk.subarray(end)));
      heldBytes += chunk.length - end;
      if (heldBytes > LONGEST_HELD_LINE_BYTES) yield release();
    }
  } catch (error) {
    yield release();
    throw error;
  }
  yield release();
}

function prefixed(piece: Uint8Array, label: Uint8Array, beginsLine: boolean): Uint8Array {
  const parts: Uint8Array[] = [];
  for (let start = 0; start < piece.length; ) {
    const end = piece.indexOf(NEWLINE, start) + 1 || piece.length;
    if (start > 0 || beginsLine) parts.push(label);
    parts.push(piece.subarray(start, end));
    start = end;
  }
  return Buffer.concat(parts);
}

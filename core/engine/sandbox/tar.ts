const BLOCK = 512;

/** An archive of executable files with short names. The same files always give the same bytes. */
export function tar(files: Record<string, Buffer>): Buffer {
  const entries = Object.entries(files).flatMap(([name, content]) => [
    header(name, content.length),
    content,
    Buffer.alloc((BLOCK - (content.length % BLOCK)) % BLOCK),
  ]);
  return Buffer.concat([...entries, Buffer.alloc(2 * BLOCK)]);
}

function header(name: string, size: number): Buffer {
  const block = Buffer.alloc(BLOCK);
  const octal = (value: number, width: number): string => `${value.toString(8).padStart(width - 1, "0")}\0`;
  const [mode, owner, time] = [octal(0o755, 8), octal(0, 8), octal(0, 12)];
  const [blankChecksum, regularFile] = [" ".repeat(8), "0"];
  block.write(name);
  block.write(mode + owner + owner + octal(size, 12) + time + blankChecksum + regularFile, 100);
  block.write("ustar\x0000", 257);
  const checksum = block.reduce((sum, byte) => sum + byte, 0);
  block.write(octal(checksum, 7), 148);
  return block;
}

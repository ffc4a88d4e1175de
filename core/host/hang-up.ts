import { openLibc } from "./libc";

const POLLERR = 0x8;
const POLLHUP = 0x10;

/**
 * Returns a check of whether a pipe has lost its reader, which otherwise only the next write would show. It needs
 * Linux.
 */
export function hangUpCheck(descriptor: number): () => boolean {
  const { libc } = openLibc({ poll: { args: ["ptr", "u64", "i32"], returns: "i32" } });
  return () => {
    // This is a struct pollfd. It asks for no events, because POLLERR and POLLHUP are always reported.
    const entry = Buffer.alloc(8);
    entry.writeInt32LE(descriptor);
    return libc.poll(entry, 1, 0) > 0 && (entry.readInt16LE(6) & (POLLERR | POLLHUP)) !== 0;
  };
}

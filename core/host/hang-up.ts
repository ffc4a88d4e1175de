import { openLibc } from "./libc";

const POLLERR = 0x8;
const POLLHUP = 0x10;

/** Gives a check of whether a pipe has lost its reader, which otherwise only the next write would show. Linux only. */
export function hangUpCheck(descriptor: number): () => boolean {
  const { libc } = openLibc({ poll: { args: ["ptr", "u64", "i32"], returns: "i32" } });
  return () => {
    // A struct pollfd: the descriptor, the events asked for, and those that came. These two come unasked.
    const entry = Buffer.alloc(8);
    entry.writeInt32LE(descriptor);
    return libc.poll(entry, 1, 0) > 0 && (entry.readInt16LE(6) & (POLLERR | POLLHUP)) !== 0;
  };
}

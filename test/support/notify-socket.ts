import { closeSync } from "node:fs";
import { openLibc } from "../../core/host/libc";

const AF_UNIX = 1;
const DATAGRAMS_WITHOUT_BLOCKING = 2 | 0o4000 | 0o2000000;

/** systemd's end of NOTIFY_SOCKET: a path, or an abstract name after an @. */
export function notifySocket(name: string) {
  const { libc, errno } = openLibc({
    socket: { args: ["i32", "i32", "i32"], returns: "i32" },
    bind: { args: ["i32", "ptr", "u32"], returns: "i32" },
    recv: { args: ["i32", "ptr", "usize", "i32"], returns: "i32" },
  });
  const descriptor = libc.socket(AF_UNIX, DATAGRAMS_WITHOUT_BLOCKING, 0);
  const address = Buffer.from(`\x01\0${name.replace(/^@/, "\0")}`);
  if (libc.bind(descriptor, address, address.length) < 0) throw new Error(`cannot bind ${name}: errno ${errno()}`);
  const buffer = Buffer.alloc(4096);
  return {
    /** The messages since the last call. */
    take() {
      const messages: string[] = [];
      for (;;) {
        const size = libc.recv(descriptor, buffer, buffer.length, 0);
        if (size < 0) return messages;
        messages.push(buffer.toString("utf8", 0, size));
      }
    },
    [Symbol.dispose]: () => closeSync(descriptor),
  };
}

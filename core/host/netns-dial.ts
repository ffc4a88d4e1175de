import { closeSync } from "node:fs";
import { constants } from "node:os";
import { backoffMs } from "../lib/backoff";
import { type Clock, sleep } from "../lib/clock";
import { openLibc } from "./libc";
import { createSocketInside, type SandboxProcess } from "./netns";
import { type Sockaddr, socketError } from "./sockaddr";

const [SOCK_STREAM, SOCK_NONBLOCK, SOCK_CLOEXEC] = [1, 0o4000, 0o2000000];
const { EINPROGRESS, EALREADY, EISCONN } = constants.errno;

/**
 * A DirectDial returns the descriptor of a connected socket. It returns undefined when `pid` is not the sandbox's
 * process, or its network may not be entered.
 */
export type DirectDial = (
  sandbox: SandboxProcess | "node",
  address: Sockaddr,
  signal: AbortSignal,
) => Promise<number | undefined>;

/** Dials by making the socket inside the pod's network namespace, or the node's. Throws if this process cannot do that. */
export function createDirectDial(clock: Clock): DirectDial {
  const socketInside = createSocketInside();
  const { libc, errno } = openLibc({ connect: { args: ["int", "ptr", "u32"], returns: "int" } });

  // Connecting again tells how the first try went. Within one machine the second call nearly always knows.
  const connect = async (fd: number, address: Sockaddr, signal: AbortSignal): Promise<void> => {
    for (let tries = 0; ; tries++) {
      signal.throwIfAborted();
      const result = libc.connect(fd, address.bytes, address.bytes.length) === 0 ? EISCONN : errno();
      if (result === EISCONN) return;
      if (result !== EINPROGRESS && result !== EALREADY) throw socketError("connect", result, address);
      if (tries > 0) await sleep(clock, backoffMs(tries, 1, 50), signal);
    }
  };

  return async (sandbox, address, signal) => {
    const fd = socketInside(sandbox, address.family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd === undefined) return undefined;
    try {
      await connect(fd, address, signal);
    } catch (error) {
      closeSync(fd);
      throw error;
    }
    return fd;
  };
}

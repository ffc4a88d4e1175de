import { closeSync, openSync } from "node:fs";
import { constants } from "node:os";
import { backoffMs } from "../lib/backoff";
import { type Clock, sleep } from "../lib/clock";
import { openLibc } from "./libc";
import { isInContainer } from "./processes";
import { type Sockaddr, socketError } from "./sockaddr";

const CLONE_NEWNET = 0x40000000;
const [SOCK_STREAM, SOCK_NONBLOCK, SOCK_CLOEXEC] = [1, 0o4000, 0o2000000];
const { EINPROGRESS, EALREADY, EISCONN } = constants.errno;

/**
 * A DirectDial returns the descriptor of a connected socket. It returns undefined when `pid` is not the sandbox's
 * process, or its network may not be entered.
 */
export type DirectDial = (
  sandbox: { id: string; pid: number },
  address: Sockaddr,
  signal: AbortSignal,
) => Promise<number | undefined>;

/** Dials by making the socket inside the pod's network namespace. Throws if this process cannot do that. */
export function createDirectDial(clock: Clock): DirectDial {
  const { libc, errno } = openLibc({
    setns: { args: ["int", "int"], returns: "int" },
    socket: { args: ["int", "int", "int"], returns: "int" },
    connect: { args: ["int", "ptr", "u32"], returns: "int" },
  });

  // No pod is entered unless the way back is known to work.
  const home = openSync("/proc/thread-self/ns/net", "r");
  if (libc.setns(home, CLONE_NEWNET) !== 0) {
    closeSync(home);
    throw new Error("this process may not change its network namespace");
  }

  const socketInside = (id: string, pid: number, address: Sockaddr): number | undefined => {
    let pod: number;
    try {
      pod = openSync(`/proc/${pid}/ns/net`, "r");
    } catch {
      return undefined;
    }
    try {
      // The PID is checked after the open, so that it cannot pass to another process in between.
      if (!isInContainer(pid, id)) return undefined;
      // Nothing else may run in here: a thread that Bun started now would stay in the pod for good.
      if (libc.setns(pod, CLONE_NEWNET) !== 0) return undefined;
      const fd = libc.socket(address.family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
      const failure = errno();
      // The agent aborts if it cannot return, because all of its traffic would then go through this pod.
      if (libc.setns(home, CLONE_NEWNET) !== 0) process.abort();
      if (fd < 0) throw socketError("socket", failure, address);
      return fd;
    } finally {
      closeSync(pod);
    }
  };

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

  return async ({ id, pid }, address, signal) => {
    const fd = socketInside(id, pid, address);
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

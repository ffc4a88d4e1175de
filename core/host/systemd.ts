import { getSystemErrorName } from "node:util";
import { type Clock, sleep } from "../lib/clock";
import type { Logger } from "../lib/logger";
import { openLibc } from "./libc";

const AF_UNIX = 1;
const SOCK_DGRAM = 2;
const SOCK_NONBLOCK = 0o4000;
const SOCK_CLOEXEC = 0o2000000;
const LONGEST_PATH = 107;
/** The watchdog gets several pings in each timeout, so that one late or lost ping does no harm. */
const PINGS_PER_TIMEOUT = 3;

/** Supervisor is the service manager that started this process, as sd_notify(3) speaks to it. */
export interface Supervisor {
  /**
   * From `ready` until `stopping`, the watchdog is fed as long as the event loop runs. A restart would not fix an
   * engine.
   */
  ready(): void;
  stopping(): void;
}

/** Takes systemd's variables out of the environment, so that no plugin or helper answers in the agent's name. */
export function connectSupervisor(clock: Clock, logger: Logger, env = process.env): Supervisor {
  const { NOTIFY_SOCKET: socket = "", WATCHDOG_USEC, WATCHDOG_PID } = env;
  for (const name of ["NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID"]) delete env[name];
  const watched = !WATCHDOG_PID || Number(WATCHDOG_PID) === process.pid;
  const timeoutMs = watched ? Number(WATCHDOG_USEC) / 1000 : 0;
  const send = datagramSender(socket);
  const stopped = new AbortController();
  let lastProblem: string | undefined;

  function notify(message: string): void {
    const problem = send(message);
    if (problem && problem !== lastProblem) {
      logger.warn(`Cannot notify systemd at ${socket}: ${problem}`, { reason: "NotifyFailed" });
    }
    lastProblem = problem;
  }

  async function feedWatchdog(): Promise<void> {
    while (!stopped.signal.aborted) {
      notify("WATCHDOG=1");
      await sleep(clock, timeoutMs / PINGS_PER_TIMEOUT, stopped.signal);
    }
  }

  return {
    ready() {
      notify("READY=1");
      if (timeoutMs > 0) void feedWatchdog();
    },
    stopping() {
      stopped.abort();
      notify("STOPPING=1");
    },
  };
}

/** Neither Bun nor Node has Unix datagram sockets. The sender never blocks, and returns what went wrong. */
function datagramSender(path: string): (message: string) => string | undefined {
  if (!/^[/@]./.test(path) || Buffer.byteLength(path) > LONGEST_PATH) {
    return () => `NOTIFY_SOCKET must begin with / or @, and have at most ${LONGEST_PATH} bytes`;
  }
  // An abstract name begins with a zero byte, and ends where the address does.
  const address = Buffer.concat([Buffer.from(Uint16Array.of(AF_UNIX).buffer), Buffer.from(path.replace(/^@/, "\0"))]);
  const { libc, errno } = openLibc({
    socket: { args: ["i32", "i32", "i32"], returns: "i32" },
    sendto: { args: ["i32", "ptr", "usize", "i32", "ptr", "u32"], returns: "i64" },
  });
  // The socket is kept open, so that the pings continue when the process has run out of descriptors.
  let descriptor = -1;
  return (message) => {
    const bytes = Buffer.from(message);
    if (descriptor < 0) descriptor = libc.socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    const sent = descriptor >= 0 && libc.sendto(descriptor, bytes, bytes.length, 0, address, address.length) >= 0;
    return sent ? undefined : getSystemErrorName(-errno());
  };
}

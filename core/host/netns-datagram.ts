import { closeSync } from "node:fs";
import { constants } from "node:os";
import { backoffMs } from "../lib/backoff";
import { type Clock, sleep } from "../lib/clock";
import { quietly } from "../lib/errors";
import { openLibc } from "./libc";
import { createSocketInside, type SandboxProcess } from "./netns";
import { type Sockaddr, socketError } from "./sockaddr";

const [SOCK_DGRAM, SOCK_NONBLOCK, SOCK_CLOEXEC] = [2, 0o4000, 0o2000000];
const MOST_BYTES = 4096;

const bind = () => ({
  socketInside: quietly(createSocketInside),
  ...openLibc({
    connect: { args: ["int", "ptr", "u32"], returns: "int" },
    send: { args: ["int", "ptr", "usize", "int"], returns: "int" },
    recv: { args: ["int", "ptr", "usize", "int"], returns: "int" },
  }),
});
let bound: ReturnType<typeof bind> | undefined;

/** Sends one datagram from a pod's network, and returns the answer. It returns undefined if that network may not be entered. */
export async function askFromInside(
  sandbox: SandboxProcess,
  address: Sockaddr,
  datagram: Buffer,
  { clock, signal }: { clock: Clock; signal: AbortSignal },
): Promise<Buffer | undefined> {
  bound ??= bind();
  const { socketInside, libc, errno } = bound;
  const fd = socketInside?.(sandbox, address.family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (fd === undefined) return undefined;
  try {
    if (libc.connect(fd, address.bytes, address.bytes.length) < 0 || libc.send(fd, datagram, datagram.length, 0) < 0)
      throw socketError("send", errno(), address);
    const answer = Buffer.alloc(MOST_BYTES);
    for (let tries = 1; ; tries++) {
      const size = libc.recv(fd, answer, answer.length, 0);
      if (size >= 0) return answer.subarray(0, size);
      const failure = errno();
      if (failure !== constants.errno.EAGAIN) throw socketError("recv", failure, address);
      await sleep(clock, backoffMs(tries, 1, 50), signal);
      signal.throwIfAborted();
    }
  } finally {
    closeSync(fd);
  }
}

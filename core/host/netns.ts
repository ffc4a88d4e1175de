import { closeSync, openSync } from "node:fs";
import { getSystemErrorName } from "node:util";
import { quietly } from "../lib/errors";
import { openLibc } from "./libc";
import { isInContainer } from "./processes";

const CLONE_NEWNET = 0x40000000;

export interface SandboxProcess {
  id: string;
  pid: number;
}

/**
 * A SocketInside makes a socket in a sandbox's network namespace or the node's, with the arguments of socket(2). It returns undefined when
 * `pid` is not the sandbox's process, or its network may not be entered.
 */
export type SocketInside = (
  sandbox: SandboxProcess | "node",
  family: number,
  type: number,
  protocol: number,
) => number | undefined;

/** Returns a descriptor of a sandbox's network namespace, or undefined when `pid` is not the sandbox's process. */
export function openNetworkOf({ id, pid }: SandboxProcess): number | undefined {
  const descriptor = quietly(() => openSync(`/proc/${pid}/ns/net`, "r"));
  // The PID is checked after the open, so that it cannot pass to another process in between.
  if (descriptor === undefined || isInContainer(pid, id)) return descriptor;
  closeSync(descriptor);
  return undefined;
}

/** Throws if this process cannot enter other network namespaces. */
export function createSocketInside(): SocketInside {
  const { libc, errno } = openLibc({
    setns: { args: ["int", "int"], returns: "int" },
    socket: { args: ["int", "int", "int"], returns: "int" },
  });

  // No pod is entered unless the way back is known to work.
  const home = openSync("/proc/thread-self/ns/net", "r");
  if (libc.setns(home, CLONE_NEWNET) !== 0) {
    closeSync(home);
    throw new Error("this process may not change its network namespace");
  }

  return (sandbox, family, type, protocol) => {
    if (sandbox === "node") return checked(libc.socket(family, type, protocol), errno());
    const pod = openNetworkOf(sandbox);
    if (pod === undefined) return undefined;
    try {
      // Nothing else may run in here: a thread that Bun started now would stay in the pod for good.
      if (libc.setns(pod, CLONE_NEWNET) !== 0) return undefined;
      const fd = libc.socket(family, type, protocol);
      const failure = errno();
      // The agent aborts if it cannot return, because all of its traffic would then go through this pod.
      if (libc.setns(home, CLONE_NEWNET) !== 0) process.abort();
      return checked(fd, failure);
    } finally {
      closeSync(pod);
    }
  };
}

function checked(fd: number, errno: number): number {
  if (fd >= 0) return fd;
  const code = getSystemErrorName(-errno);
  throw Object.assign(new Error(`cannot make a socket in the pod's network: ${code}`), { code });
}

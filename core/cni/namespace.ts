import { closeSync, fstatSync, statSync } from "node:fs";
import { openNetworkOf } from "../host/netns";

export interface HeldNamespace extends Disposable {
  path: string;
}

export type OpenNamespace = (sandbox: string, pid: number) => HeldNamespace | undefined;

/**
 * Holds a sandbox's network namespace open, so that `path` leads to it even if the process ends and its number is
 * reused. Undefined when `pid` is not the sandbox's process, or its network is this process's own.
 */
export const openNamespace: OpenNamespace = (sandbox, pid) => {
  const descriptor = openNetworkOf({ id: sandbox, pid });
  if (descriptor === undefined) return undefined;
  if (fstatSync(descriptor).ino !== statSync("/proc/self/ns/net").ino) {
    return { path: `/proc/${process.pid}/fd/${descriptor}`, [Symbol.dispose]: () => closeSync(descriptor) };
  }
  closeSync(descriptor);
  return undefined;
};

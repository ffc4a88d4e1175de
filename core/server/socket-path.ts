import { closeSync, openSync } from "node:fs";
import { basename, dirname } from "node:path";
import { Failure } from "../lib/errors";

// sockaddr_un holds 104 bytes on macOS and 108 on Linux, with a closing zero.
const LONGEST_ADDRESS_BYTES = 103;

export interface ShortSocketPath {
  /** `address` is valid until `release` is called. */
  address: string;
  release(): void;
}

/** A name for the socket at `path` that is short enough to bind or connect to, however deep its folder is. */
export function shortSocketPath(path: string): ShortSocketPath {
  if (Buffer.byteLength(path) <= LONGEST_ADDRESS_BYTES) return { address: path, release() {} };
  const folder = openSync(dirname(path), "r");
  if (process.platform === "linux") {
    return { address: `/proc/self/fd/${folder}/${basename(path)}`, release: () => closeSync(folder) };
  }
  closeSync(folder);
  throw new Failure("usage", `${path} is too long for a socket on this system. Choose a shorter --state-dir.`, {
    flags: ["--state-dir"],
  });
}

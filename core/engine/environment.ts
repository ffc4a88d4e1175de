import { Failure } from "../lib/errors";
import { printable } from "../lib/text";

/** Refuses a variable that the engine would refuse too, because the engine's error would quote the value. */
export function checkVariable(name: string, value: string): void {
  if (!/^[^=\0]+$/.test(name)) throw new Failure("failed", `"${printable(name)}" cannot name an environment variable`);
  if (value.includes("\0"))
    throw new Failure("failed", `the environment variable ${printable(name)} holds a NUL byte: mount it as a file`);
}

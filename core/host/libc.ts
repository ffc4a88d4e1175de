import { dlopen, type FFIFunction, type Library, read } from "bun:ffi";
import { existsSync } from "node:fs";

const MUSL = `/lib/ld-musl-${process.arch === "arm64" ? "aarch64" : "x86_64"}.so.1`;

function open<Functions extends Record<string, FFIFunction>>(functions: Functions): Library<Functions>["symbols"] {
  try {
    return dlopen("libc.so.6", functions).symbols;
  } catch (error) {
    if (!existsSync(MUSL)) throw error;
    return dlopen(MUSL, functions).symbols;
  }
}

/** Binds some of the C library's functions, on Linux. Read `errno` straight after a call that failed. */
export function openLibc<const Functions extends Record<string, FFIFunction>>(
  functions: Functions,
): { libc: Library<Functions>["symbols"]; errno(): number } {
  const address = open({ __errno_location: { args: [], returns: "ptr" } }).__errno_location();
  return { libc: open(functions), errno: () => (address ? read.i32(address) : 0) };
}

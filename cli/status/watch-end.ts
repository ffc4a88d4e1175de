import { interruption } from "../interruption";

/** Aborts on Ctrl-C, and when nobody reads the output any more, as after `| head`. */
export function watchEnd(): AbortSignal {
  const unread = new AbortController();
  process.stdout.once("error", () => unread.abort());
  return AbortSignal.any([interruption(), unread.signal]);
}

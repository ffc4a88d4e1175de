/** Aborts on the first Ctrl-C or SIGTERM, so that the command can end in good order. A second one ends it at once. */
export function interruption(): AbortSignal {
  const controller = new AbortController();
  for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => controller.abort());
  return controller.signal;
}

/** Aborts on Ctrl-C, and when nobody reads the output any more, as after `| head`. */
export function watchEnd(): AbortSignal {
  const unread = new AbortController();
  process.stdout.once("error", () => unread.abort());
  return AbortSignal.any([interruption(), unread.signal]);
}

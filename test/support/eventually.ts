export interface Patience {
  /** Completes "waited 20s for ...". */
  what?: string;
  timeoutMs?: number;
  pollMs?: number;
  /** More to show on failure, such as the agent's log. */
  context?: () => string | Promise<string>;
}

/**
 * Repeats `check` until it stops throwing and returns anything but `false`, `null` or nothing, and gives that value.
 * A check made of `expect` calls belongs in `eventuallyPasses`.
 */
export async function eventually<T>(
  check: () => T | Promise<T>,
  { what = String(check), timeoutMs = 20_000, pollMs = 50, context }: Patience = {},
): Promise<Exclude<T, false | null | undefined>> {
  // Made now, so that its stack shows the caller.
  const failure = new Error();
  const deadline = Date.now() + timeoutMs;
  for (;;) {
    let last: string;
    try {
      const value = await check();
      if (value !== false && value !== null && value !== undefined)
        return value as Exclude<T, false | null | undefined>;
      last = `it gave ${value}`;
    } catch (error) {
      last = error instanceof Error ? error.message : String(error);
    }
    if (Date.now() >= deadline) {
      failure.message = `Waited ${timeoutMs / 1000}s for ${what}\nLast try: ${last}\n${(await context?.()) ?? ""}`;
      throw failure;
    }
    await Bun.sleep(pollMs);
  }
}

/** Repeats the assertions until none throws. */
export async function eventuallyPasses(assertions: () => unknown, patience: Patience = {}) {
  const passes = async () => {
    await assertions();
    return true;
  };
  await eventually(passes, { what: "the assertions to pass", ...patience });
}

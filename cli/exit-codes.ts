import type { FailureKind } from "../core/lib/errors";

export const EXIT_CODES: Record<FailureKind, number> = { failed: 1, "not-found": 1, usage: 2, "no-engine": 3 };

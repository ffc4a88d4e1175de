import { nearest, printable, truncate } from "../lib/text";
import type { Diagnostic } from "../model/manifest";
import { MAX_ERRORS, MAX_NOTES } from "./limits";

export type DiagnosticDraft = Omit<Diagnostic, "origin">;

/** Thrown when reading on would be pointless or costly. */
export class ManifestError extends Error {
  constructor(readonly finding: DiagnosticDraft) {
    super(finding.message);
  }
}

/** What has been found in one file so far. */
export class Diagnostics {
  readonly errors: Diagnostic[] = [];
  readonly notes: Diagnostic[] = [];
  readonly skipped: Diagnostic[] = [];
  #refusals: Diagnostic[] = [];

  constructor(readonly origin: string) {}

  error(finding: DiagnosticDraft): void {
    if (this.errors.length === MAX_ERRORS) throw new ManifestError({ message: "has more errors: fix these first" });
    this.errors.push({ origin: this.origin, ...finding });
  }

  note(finding: DiagnosticDraft): void {
    if (this.notes.length > MAX_NOTES) return;
    const last = this.notes.length === MAX_NOTES;
    this.notes.push({ origin: this.origin, ...(last ? { message: "has more notes than are shown" } : finding) });
  }

  skip(finding: DiagnosticDraft): void {
    this.note(finding);
    if (this.skipped.length < MAX_NOTES) this.skipped.push({ origin: this.origin, ...finding });
  }

  refuse(finding: DiagnosticDraft): void {
    this.#refusals.push({ origin: this.origin, ...finding });
  }

  /** The refusals since the last call, as one. */
  takeRefusal(): Diagnostic | undefined {
    const [first, ...others] = this.#refusals.sort(byLine);
    this.#refusals = [];
    if (!first || others.length === 0) return first;
    const fields = truncate(others.map(({ field }) => field).join(", "), 300);
    return { ...first, message: `${first.message} (also not supported: ${fields})` };
  }
}

export function byLine(a: Diagnostic, b: Diagnostic): number {
  return (a.line ?? Number.MAX_SAFE_INTEGER) - (b.line ?? Number.MAX_SAFE_INTEGER);
}

/** A user's text, fit for a message. Never a Secret's value. */
export function quoted(text: string): string {
  return `"${printable(truncate(text, 80))}"`;
}

export function closest(word: string, candidates: Iterable<string>): string | undefined {
  // The cost of comparing grows with the length, and nothing this long is a slip of the hand.
  return word.length > 100 ? undefined : nearest(word, candidates)[0];
}

/** Ends a message with a suggestion if there is one, and else with `otherwise`. */
export function didYouMean(word: string, candidates: Iterable<string>, otherwise: string): string {
  const near = closest(word, candidates);
  return near === undefined ? otherwise : `Did you mean ${quoted(near)}?`;
}

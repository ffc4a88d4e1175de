import { digest } from "../lib/digest";
import { messageOf } from "../lib/errors";
import type { Logger } from "../lib/logger";
import { Notifier } from "../lib/notifier";
import { skipNote } from "../manifests/advice";
import { type Declaration, type Diagnostic, formatDiagnostic, type Manifest, type OtherFile } from "../model/manifest";
import { newClaimNotes } from "./claim-notes";
import { keptHooks, keptNote } from "./skipped-hooks";

export type ManifestReader = (bytes: Uint8Array, origin: string) => Manifest;

interface Reading {
  /** One of these two tells that the same content comes again. */
  digest?: string;
  rendering?: Manifest;
  declarations?: Declaration[];
  errors: Diagnostic[];
  skipped?: Diagnostic[];
  other?: OtherFile;
}

interface ReadContext {
  /** What the catalog has from it. */
  before: Declaration[] | undefined;
  /** It was found, and not named. */
  inFolder: boolean;
}

export interface SourceWarning extends Pick<Diagnostic, "origin" | "message"> {
  /** For the log. */
  reason: string;
}

/** Reads the manifests that sources bring, and remembers what is wrong with each until it is fixed. */
export class ManifestCache {
  readonly changes = new Notifier();
  readonly #readings = new Map<string, Reading>();
  /** Apart from the readings: such a manifest reads well, and is tried again and again. */
  readonly #storeErrors = new Map<string, Diagnostic>();
  #warnings: Diagnostic[] = [];

  constructor(
    readonly reader: ManifestReader,
    private readonly logger: Logger,
  ) {}

  /** Returns nothing for a manifest with errors. Content that was seen last time is not parsed or reported again. */
  read(origin: string, bytes: Uint8Array, context: ReadContext): Declaration[] | undefined {
    const contentDigest = digest(bytes);
    const last = this.#readings.get(origin);
    if (last?.digest === contentDigest) return last.declarations;
    return this.take(origin, this.reader(bytes, origin), context, contentDigest);
  }

  /** Takes a manifest that has been read or rendered already, and returns nothing if it has errors. */
  take(origin: string, manifest: Manifest, context: ReadContext, contentDigest?: string): Declaration[] | undefined {
    const last = this.#readings.get(origin);
    if (last?.rendering === manifest) return last.declarations;
    const { before = [], inFolder } = context;
    const { other, skippedHooks = [] } = manifest;
    // Skipping one that was a manifest would remove its pods.
    const isSkipped = other && before.length === 0 && inFolder;
    const kept = keptHooks(skippedHooks, before);
    const ownNotes = isSkipped ? [skipNote(other, origin)] : kept.map((hook) => keptNote(hook, origin));
    for (const note of [...manifest.notes, ...ownNotes]) this.note(note);
    for (const message of newClaimNotes(manifest.declarations, before)) this.note({ origin, message });
    const errors = isSkipped ? [] : manifest.errors;
    const declarations = errors.length === 0 ? [...manifest.declarations, ...kept] : undefined;
    const skipped = [...(manifest.skipped ?? []), ...ownNotes];
    this.#record(origin, {
      ...(contentDigest ? { digest: contentDigest } : { rendering: manifest }),
      errors,
      declarations,
      skipped,
      other: isSkipped ? other : undefined,
    });
    return declarations;
  }

  note(note: Diagnostic): void {
    this.logger.info(formatDiagnostic(note), { reason: "ManifestNote" });
  }

  /** What a file is, if it is skipped as no manifest. */
  otherAt(origin: string): OtherFile | undefined {
    return this.#readings.get(origin)?.other;
  }

  /** The files and objects that are left out. */
  skipped(): Diagnostic[] {
    return [...this.#readings.values()].flatMap(({ skipped = [] }) => skipped);
  }

  fail(origin: string, message: string): void {
    this.#record(origin, { errors: [{ origin, message }] });
  }

  /** The catalog could not take what was read, or that it is gone. */
  failToStore(origin: string, cause: unknown): void {
    const error = { origin, message: `cannot store the change: ${messageOf(cause)}. Its pods are left as they are.` };
    if (Bun.deepEquals(error, this.#storeErrors.get(origin))) return;
    this.#storeErrors.set(origin, error);
    this.logger.warn(formatDiagnostic(error), { reason: "StoreFailed" });
    this.changes.notify();
  }

  markStored(origin: string): void {
    if (!this.#storeErrors.delete(origin)) return;
    this.logger.info(`the change to ${origin} is stored now`, { reason: "ManifestLoaded" });
    this.changes.notify();
  }

  forget(origin: string): void {
    this.forgetReading(origin);
    if (this.#storeErrors.delete(origin)) this.changes.notify();
  }

  forgetReading(origin: string): void {
    const hadErrors = this.errorsOf(origin).length > 0;
    this.#readings.delete(origin);
    if (hadErrors) this.changes.notify();
  }

  /** All that there are about followed files. */
  setWarnings(given: SourceWarning[]): void {
    const warnings = given.map(({ origin, message }): Diagnostic => ({ origin, message, severity: "warning" }));
    if (Bun.deepEquals(warnings, this.#warnings)) return;
    const told = new Set(this.#warnings.map(formatDiagnostic));
    for (const { reason, ...warning } of given)
      if (!told.has(formatDiagnostic(warning))) this.logger.warn(formatDiagnostic(warning), { reason });
    this.#warnings = warnings;
    this.changes.notify();
  }

  /** Why it cannot be read. */
  errorsOf(origin: string): Diagnostic[] {
    return this.#readings.get(origin)?.errors ?? [];
  }

  /** Why the catalog does not have it as it is. */
  problemOf(origin: string): Diagnostic | undefined {
    return this.errorsOf(origin)[0] ?? this.#storeErrors.get(origin);
  }

  problems(): Diagnostic[] {
    const readErrors = [...this.#readings.values()].flatMap(({ errors }) => errors);
    return [...readErrors, ...this.#storeErrors.values(), ...this.#warnings];
  }

  #record(origin: string, reading: Reading): void {
    const changed = !Bun.deepEquals(reading.errors, this.errorsOf(origin));
    this.#readings.set(origin, reading);
    if (!changed) return;
    if (reading.errors.length > 0) this.#storeErrors.delete(origin);
    for (const error of reading.errors) this.logger.warn(formatDiagnostic(error), { reason: "ManifestError" });
    if (reading.errors.length === 0) this.logger.info(`${origin} loads again`, { reason: "ManifestLoaded" });
    this.changes.notify();
  }
}

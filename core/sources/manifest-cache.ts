import { digest } from "../lib/digest";
import type { Logger } from "../lib/logger";
import { Notifier } from "../lib/notifier";
import { type Declaration, type Diagnostic, formatDiagnostic, type Manifest } from "../model/manifest";

export type ManifestReader = (bytes: Uint8Array, origin: string) => Manifest;

interface Reading {
  digest?: string;
  declarations?: Declaration[];
  errors: Diagnostic[];
}

/** Reads the manifests that sources bring, and remembers what is wrong with each until it is mended. */
export class ManifestCache {
  readonly changes = new Notifier();
  readonly #readings = new Map<string, Reading>();
  #holds: Diagnostic[] = [];

  constructor(
    private readonly reader: ManifestReader,
    private readonly logger: Logger,
  ) {}

  /** Returns nothing for a manifest with errors. Content that was seen last time is not parsed or reported again. */
  read(origin: string, bytes: Uint8Array): Declaration[] | undefined {
    const contentDigest = digest(bytes);
    const last = this.#readings.get(origin);
    if (last?.digest === contentDigest) return last.declarations;
    const { declarations, notes, errors } = this.reader(bytes, origin);
    for (const note of notes) this.logger.info(formatDiagnostic(note), { reason: "ManifestNote" });
    const reading = { digest: contentDigest, errors, declarations: errors.length === 0 ? declarations : undefined };
    this.#record(origin, reading);
    return reading.declarations;
  }

  fail(origin: string, message: string): void {
    this.#record(origin, { errors: [{ origin, message }] });
  }

  forget(origin: string): void {
    const hadErrors = this.errorsOf(origin).length > 0;
    this.#readings.delete(origin);
    if (hadErrors) this.changes.notify();
  }

  /** All removals that wait for a manifest that cannot be read. */
  setHolds(holds: Diagnostic[]): void {
    if (Bun.deepEquals(holds, this.#holds)) return;
    const told = new Set(this.#holds.map(formatDiagnostic));
    for (const text of holds.map(formatDiagnostic))
      if (!told.has(text)) this.logger.warn(text, { reason: "RemovalHeld" });
    this.#holds = holds;
    this.changes.notify();
  }

  errorsOf(origin: string): Diagnostic[] {
    return this.#readings.get(origin)?.errors ?? [];
  }

  problems(): Diagnostic[] {
    return [...[...this.#readings.values()].flatMap(({ errors }) => errors), ...this.#holds];
  }

  #record(origin: string, reading: Reading): void {
    const changed = !Bun.deepEquals(reading.errors, this.errorsOf(origin));
    this.#readings.set(origin, reading);
    if (!changed) return;
    for (const error of reading.errors) this.logger.warn(formatDiagnostic(error), { reason: "ManifestError" });
    if (reading.errors.length === 0) this.logger.info(`${origin} loads again`, { reason: "ManifestLoaded" });
    this.changes.notify();
  }
}

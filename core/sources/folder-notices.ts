import { MINUTE } from "../lib/clock";
import { adviceFor } from "../manifests/advice";
import type { Declaration, Diagnostic } from "../model/manifest";
import type { Catalog } from "./catalog";
import { type Contents, objectKey } from "./entry";
import type { ManifestCache, SourceWarning } from "./manifest-cache";
import { isUnder, type ManifestFolder } from "./manifest-files";
import { type Move, movesBelow, passedOverNote } from "./sub-folders";

/** A move may be meant to switch a pod off, so it is not held against the folder for ever. */
const MOVE_SHOWN_MS = 60 * MINUTE;

/** What a user should know of a followed path, though all that is in it loads. */
export class FolderNotices {
  #moves: (Move & { at: number })[] = [];

  constructor(
    private readonly folder: ManifestFolder,
    private readonly deps: { catalog: Catalog; manifests: ManifestCache },
  ) {}

  passedOver(): Diagnostic[] {
    const note = this.folder.recursive ? undefined : passedOverNote(this.folder.path);
    return note ? [note] : [];
  }

  /** Call it once the catalog has changed, with what the changed files held before. */
  noteRemovals(before: Contents[], now: number): void {
    if (this.folder.recursive) return;
    const lost = before
      .filter(({ source }) => isUnder(this.folder, source.origin))
      .flatMap(({ declarations }) => declarations.filter((one) => this.#isLost(one)));
    const moves = movesBelow(this.folder.path, lost, this.deps.manifests.reader);
    this.#moves.push(...moves.map((move) => ({ ...move, at: now })));
  }

  warnings(now: number): SourceWarning[] {
    const { catalog, manifests } = this.deps;
    this.#moves = this.#moves.filter(({ declaration, at }) => now - at < MOVE_SHOWN_MS && this.#isLost(declaration));
    const own = catalog.contents.filter(({ source }) => source.kind === "file" && isUnder(this.folder, source.origin));
    const runsNothing = own.every(({ declarations }) => declarations.length === 0);
    const misread = own.flatMap(({ source: { origin } }) => {
      const other = manifests.otherAt(origin);
      return runsNothing && other && other !== "unrelated" ? { origin, message: adviceFor(other, origin) } : [];
    });
    return [
      ...this.#moves.map(({ warning }) => ({ ...warning, reason: "ManifestMoved" })),
      ...misread.map((warning) => ({ ...warning, reason: "ManifestSkipped" })),
    ];
  }

  #isLost(declaration: Declaration): boolean {
    return !this.deps.catalog.entries.has(objectKey(declaration.kind, declaration));
  }
}

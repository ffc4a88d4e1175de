import { messageOf } from "../lib/errors";
import type { Logger } from "../lib/logger";
import { Notifier } from "../lib/notifier";
import { type Diagnostic, formatDiagnostic, type Source, type SourceKind } from "../model/manifest";
import type { SourceView } from "../model/view";
import { FileSource, type FileSourceDeps } from "./file-source";
import { ManifestCache, type ManifestReader } from "./manifest-cache";
import { isUnder } from "./manifest-files";
import type { RenderingsDeps } from "./renderings";
import { sourceViews } from "./source-views";
import { type UrlOptions, UrlSource, urlOrigin } from "./url-source";

export interface Followed extends UrlOptions {
  /** Absolute. */
  paths: string[];
  recursive: boolean;
  reader: ManifestReader;
  renderer?: RenderingsDeps["renderer"];
}

export const NOTHING_FOLLOWED: Followed = {
  paths: [],
  recursive: false,
  urls: [],
  headers: {},
  intervalMs: 0,
  reader: () => ({ declarations: [], notes: [], errors: [] }),
};

/** Returns the followed path or URL that a source is found under, if it is followed. */
export function locationOf({ paths, recursive, urls }: Followed, { kind, origin }: Source): string | undefined {
  if (kind === "file") return paths.find((path) => isUnder({ path, recursive }, origin));
  return kind === "http" && urls.some((url) => urlOrigin(url) === origin) ? origin : undefined;
}

interface SourcesDeps extends Omit<FileSourceDeps, "manifests" | "renderer"> {
  logger: Logger;
}

/** Sources reads the files and URLs that an agent follows, and hands what they declare to its `target`. */
export class Sources {
  /** The problems may have changed. */
  readonly changes = new Notifier();
  readonly #manifests: ManifestCache;
  readonly #files: FileSource;
  readonly #urls: UrlSource;
  #reported = new Set<string>();

  constructor(
    private readonly followed: Followed,
    private readonly deps: SourcesDeps,
  ) {
    this.#manifests = new ManifestCache(followed.reader, deps.logger);
    const shared = { ...deps, manifests: this.#manifests, renderer: followed.renderer };
    this.#files = new FileSource(followed.paths, followed.recursive, shared);
    this.#urls = new UrlSource(followed, shared);
  }

  /** The files are in the catalog when this returns. */
  start(): void {
    this.#manifests.changes.listen(() => this.#announce());
    this.deps.catalog.changes.listen(() => this.#announce());
    this.deps.target.changes.listen(() => this.#announce());
    this.#files.start();
    this.#urls.start();
    this.#announce();
    for (const { location, state, pods } of this.views()) {
      if (state !== "idle" || pods === 0) continue;
      const wayOut = "Remove them with `podwright sync --delete pod/NAME`.";
      this.deps.logger.warn(`${location} is no longer followed; its pods are kept running. ${wayOut}`, {
        reason: "SourceIdle",
      });
    }
  }

  stop(): void {
    this.#files.stop();
    this.#urls.stop();
  }

  catchUp(origins: string[] = []): Promise<void> {
    return this.#files.catchUp(origins);
  }

  /** Returns true once all sources of this kind have been read without an error. */
  seen(kind: SourceKind): boolean {
    return kind === "file" ? this.#files.complete : kind === "http" && this.#urls.complete;
  }

  readErrors(): Diagnostic[] {
    return [...this.#manifests.problems(), ...this.deps.target.problems()];
  }

  /** The objects, files and sub-folders that are left out. */
  skipped(): Diagnostic[] {
    return [...this.#manifests.skipped(), ...this.#files.passedOver()];
  }

  views(): SourceView[] {
    const { paths, urls } = this.followed;
    const following = [...paths, ...urls.map(urlOrigin)].map((location) => ({
      location,
      error: this.#manifests.problemOf(location)?.message,
    }));
    return sourceViews(this.deps.catalog, following, (source) => locationOf(this.followed, source));
  }

  #announce(): void {
    const { store, logger } = this.deps;
    const current = new Set([...this.deps.catalog.problems(), ...this.deps.target.problems()].map(formatDiagnostic));
    for (const problem of current.difference(this.#reported)) logger.warn(problem, { reason: "ManifestError" });
    this.#reported = current;
    try {
      store.putSetting("problems", this.readErrors());
    } catch (error) {
      logger.warn(`cannot store the manifests' problems: ${messageOf(error)}`, { reason: "StoreFailed" });
    }
    this.changes.notify();
  }
}

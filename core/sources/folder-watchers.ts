import { type FSWatcher, statSync, watch } from "node:fs";

/** Raises events for some folders. It only makes changes count sooner: a timer finds them all. */
export class FolderWatchers {
  readonly #watchers = new Map<string, FSWatcher>();

  constructor(private readonly onChange: () => void) {}

  /** With a `fileName`, only that file counts. */
  watchOnly(folders: string[], fileName?: string): void {
    // A watcher goes silent when its folder is made anew.
    const wanted = new Map(
      folders.map((folder) => [`${folder}:${statSync(folder, { throwIfNoEntry: false })?.ino}`, folder]),
    );
    for (const [identity, watcher] of this.#watchers) {
      if (wanted.has(identity)) continue;
      watcher.close();
      this.#watchers.delete(identity);
    }
    for (const [identity, folder] of wanted) {
      if (this.#watchers.has(identity)) continue;
      try {
        const watcher = watch(folder, (_event, name) => {
          if (fileName === undefined || name === fileName) this.onChange();
        });
        watcher.on("error", () => this.#watchers.delete(identity));
        this.#watchers.set(identity, watcher);
      } catch {
        // Out of inotify watches, say.
      }
    }
  }
}

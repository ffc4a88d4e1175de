import { readdirSync, statSync } from "node:fs";
import { digest } from "../lib/digest";
import { codeOf } from "../lib/errors";

const FOLDER = "folder:";
const FILE = "file:";

/** InputFiles remembers the files and folders that a piece of work has looked at, and tells when one has changed. */
export class InputFiles {
  readonly #versions = new Map<string, string>();

  /** Returns what is at a path, and notes it. A path with nothing at it is noted too, since something may come. */
  look(path: string): "file" | "folder" | undefined {
    const version = this.#versions.getOrInsertComputed(path, versionAt);
    return version.startsWith(FILE) ? "file" : version.startsWith(FOLDER) ? "folder" : undefined;
  }

  get files(): string[] {
    return [...this.#versions].flatMap(([path, version]) => (version.startsWith(FILE) ? path : []));
  }

  /** This is the same for two sets of inputs only if they are the same files, unchanged. */
  get digest(): string {
    return digest(JSON.stringify([...this.#versions].filter(([, version]) => version.startsWith(FILE)).sort()));
  }

  /** Looks at all paths again, and tells whether any has changed since the last look. */
  refresh(): boolean {
    const changed = [...this.#versions].flatMap(([path, last]) => {
      const version = versionAt(path);
      return version === last ? [] : [[path, version] as const];
    });
    for (const [path, version] of changed) this.#versions.set(path, version);
    return changed.length > 0;
  }
}

/** A folder changes with the names in it, apart from dot files such as an editor's. */
function versionAt(path: string): string {
  try {
    const stats = statSync(path);
    if (stats.isFile()) return `${FILE}${stats.ino}:${stats.size}:${stats.mtimeMs}:${stats.ctimeMs}`;
    if (!stats.isDirectory()) return "special";
    const names = readdirSync(path).filter((name) => !name.startsWith("."));
    return FOLDER + digest(names.sort().join("/"));
  } catch (error) {
    return codeOf(error) ?? "unreadable";
  }
}

import { existsSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { folderIdentity } from "../host/folder-identity";
import { mountPoints } from "../host/kernel-files";
import type { FollowedFolder, Store } from "../model/store";

/** A user's word that this folder is the one to follow, whatever was there before. */
const MARKER = ".podwright";

export interface Listing {
  /** The followed path, or the folder of a followed file. */
  folder: string;
  /** Those that manifests were found in. */
  subFolders: string[];
  hasManifests: boolean;
  /** The node has something that was read from there. */
  wasRead: boolean;
}

/**
 * Tells a folder whose manifests were removed from one that only stands where they were, as a mount point does while
 * its share is away. It remembers across restarts, since an agent may start before the share is mounted.
 */
export class FollowedFolders {
  readonly #known: Map<string, FollowedFolder>;
  readonly #subFolders = new Map<string, string[]>();
  #unsaved = false;

  constructor(
    paths: string[],
    private readonly store: Pick<Store, "setting" | "putSetting">,
  ) {
    this.#known = new Map(
      Object.entries(store.setting("followedFolders") ?? {}).filter(([path]) => paths.includes(path)),
    );
  }

  /** Throws, with the cause and the way out, if the listing is not of the folder that `path` was read from. */
  confirm(path: string, { folder, subFolders, hasManifests, wasRead }: Listing): void {
    const identity = folderIdentity(folder);
    const last = this.#known.get(path);
    if (last?.identity !== identity) {
      const mounted = mountPoints();
      const doubt = doubtAbout(last, hasManifests, mounted);
      if (doubt && wasRead && !existsSync(join(folder, MARKER))) throw awayError(doubt, folder);
      this.#known.set(path, { ...last, identity, mountPoint: mountPointOf(folder, mounted) });
      this.#unsaved = true;
    }
    if (!Bun.deepEquals(subFolders, this.#subFolders.get(path))) this.#confirmMountsBelow(path, subFolders, wasRead);
    if (this.#unsaved) this.#save();
  }

  /** A share may also be mounted on a sub-folder. */
  #confirmMountsBelow(path: string, subFolders: string[], wasRead: boolean): void {
    const known = this.#known.get(path);
    if (!known || (subFolders.length === 0 && !known.mountsBelow)) return;
    const mounted = mountPoints();
    const away = known.mountsBelow?.find(
      (point) => !mounted.includes(point) && existsSync(point) && !existsSync(join(point, MARKER)),
    );
    if (away && wasRead) throw awayError(`nothing is mounted at ${away}`, away);
    const points = new Set(subFolders.flatMap((subFolder) => mountPointOf(subFolder, mounted) ?? []));
    const below = [...points].filter((point) => point !== known.mountPoint);
    this.#known.set(path, { ...known, mountsBelow: below.length > 0 ? below : undefined });
    this.#subFolders.set(path, subFolders);
    this.#unsaved ||= !Bun.deepEquals(below, known.mountsBelow ?? []);
  }

  #save(): void {
    try {
      this.store.putSetting("followedFolders", Object.fromEntries(this.#known));
      this.#unsaved = false;
    } catch {
      // The next scan tries again.
    }
  }
}

function awayError(doubt: string, folder: string): Error {
  return new Error(
    `is away: ${doubt}. If what is there is meant to take its place, create the file ${join(folder, MARKER)}`,
  );
}

/** The nearest at or above a folder. */
function mountPointOf(folder: string, mounted: string[]): string | undefined {
  const real = join(realpathSync(folder), "/");
  return mounted.filter((point) => real.startsWith(join(point, "/"))).sort((a, b) => b.length - a.length)[0];
}

/** A device's number may change at a reboot, so another identity alone proves nothing. */
function doubtAbout(last: FollowedFolder | undefined, hasManifests: boolean, mounted: string[]): string | undefined {
  if (last?.mountPoint && !mounted.includes(last.mountPoint)) return `nothing is mounted at ${last.mountPoint}`;
  return hasManifests ? undefined : "the folder has no manifest, and may not be the one that they were read from";
}

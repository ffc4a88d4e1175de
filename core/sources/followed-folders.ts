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
  confirm(path: string, { folder, hasManifests, wasRead }: Listing): void {
    const identity = folderIdentity(folder);
    const last = this.#known.get(path);
    if (last?.identity !== identity) {
      const mounted = mountPoints();
      const doubt = doubtAbout(last, hasManifests, mounted);
      const marker = join(folder, MARKER);
      if (doubt && wasRead && !existsSync(marker))
        throw new Error(`is away: ${doubt}. If what is there is meant to take its place, create the file ${marker}`);
      const real = join(realpathSync(folder), "/");
      const above = mounted.filter((point) => real.startsWith(join(point, "/")));
      this.#known.set(path, { identity, mountPoint: above.sort((a, b) => b.length - a.length)[0] });
      this.#unsaved = true;
    }
    if (this.#unsaved) this.#save();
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

/** A device's number may change at a reboot, so another identity alone proves nothing. */
function doubtAbout(last: FollowedFolder | undefined, hasManifests: boolean, mounted: string[]): string | undefined {
  if (last?.mountPoint && !mounted.includes(last.mountPoint)) return `nothing is mounted at ${last.mountPoint}`;
  return hasManifests ? undefined : "the folder has no manifest, and may not be the one that they were read from";
}

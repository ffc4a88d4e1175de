import { lstatSync, readdirSync, realpathSync, renameSync } from "node:fs";
import { dirname, join } from "node:path";
import { isWithin } from "../admission/one-writer";
import { mountsBelow } from "../host/engine-mounts";
import { Failure, ifPresent } from "../lib/errors";
import { fullName, type ObjectName } from "../model/pod";
import type { ClaimData } from "../model/pod-setup";
import type { EngineHost, MountInUse } from "../model/runtime";
import { removeData } from "./removal";
import type { StatePaths } from "./state-paths";

/** No claim has a tilde in its name. The folder stays beside the claims, whose disk may be their own. */
const DELETED = "~deleted-";

/** The folders of the node's own claims. */
export class Claims implements ClaimData {
  readonly #removals = new Map<string, Promise<void>>();

  constructor(
    private readonly paths: StatePaths,
    private readonly runtime: EngineHost,
  ) {}

  list(namespace: string): string[] {
    return claimNamesIn(this.paths, namespace);
  }

  async mountsOf(claim: ObjectName, hasRecord: (podUid: string) => boolean): Promise<MountInUse[]> {
    const path = this.paths.claim(claim);
    const real = ifPresent(() => realpathSync(path));
    if (real === undefined) return [];
    return (await this.runtime.mountsInUse()).filter((mount) => {
      const { hostPath, identity } = mount;
      if (isWithin(hostPath, path) || isWithin(hostPath, real)) return true;
      // Only its record would tell which volume a subPath is a part of.
      const unknown = identity?.namespace === claim.namespace && !hasRecord(identity.podUid);
      return unknown && this.isSubPath(mount);
    });
  }

  isSubPath({ hostPath, identity }: MountInUse): boolean {
    return (
      identity !== undefined &&
      this.paths.allSubPaths(this.paths.container(identity)).some((pins) => isWithin(hostPath, pins))
    );
  }

  async remove(claim: ObjectName): Promise<boolean> {
    const path = this.paths.claim(claim);
    const stats = ifPresent(() => lstatSync(path));
    if (!stats) return false;
    const real = ifPresent(() => realpathSync(path));
    if (real === undefined) return false;
    const [mount] = mountsBelow(real);
    if (stats.isSymbolicLink() || mount !== undefined) {
      if (readdirSync(real).length === 0) return false;
      const why = stats.isSymbolicLink() ? `${path} is a link to ${real}` : `${mount} is a mount point`;
      const kept = `the data of claim ${fullName(claim)} is kept, because ${why}, which podwright did not make`;
      throw new Failure("failed", `${kept}. Empty it yourself.`);
    }
    const deleted = join(dirname(real), DELETED + crypto.randomUUID());
    renameSync(real, deleted);
    await this.#delete(deleted);
    return true;
  }

  async finishRemovals(): Promise<void> {
    for (const namespace of namesIn(this.paths.claims)) {
      const folder = this.paths.claimsOf(namespace);
      for (const name of namesIn(folder))
        if (name.startsWith(DELETED)) await this.#delete(join(realpathSync(folder), name));
    }
  }

  #delete(folder: string): Promise<void> {
    return this.#removals.getOrInsertComputed(folder, () =>
      removeData(folder, this.runtime).finally(() => this.#removals.delete(folder)),
    );
  }
}

/** isEmptyFolder tells whether a folder is missing or empty. One that cannot be entered is not known to be empty. */
export function isEmptyFolder(path: string): boolean {
  try {
    return ifPresent(() => readdirSync(path).length === 0) ?? true;
  } catch {
    return false;
  }
}

export function claimsWithFolders(paths: StatePaths): ObjectName[] {
  return namesIn(paths.claims).flatMap((namespace) =>
    claimNamesIn(paths, namespace).map((name) => ({ namespace, name })),
  );
}

export function claimNamesIn(paths: StatePaths, namespace: string): string[] {
  return namesIn(paths.claimsOf(namespace)).filter((name) => !name.includes("~"));
}

/** Of folders, and of links that may lead to one. */
function namesIn(folder: string): string[] {
  const entries = ifPresent(() => readdirSync(folder, { withFileTypes: true })) ?? [];
  return entries.filter((entry) => !entry.isFile()).map(({ name }) => name);
}

import { accessSync, constants, statSync } from "node:fs";
import { announce, announced } from "../host/announcement";
import { folderIdentity } from "../host/folder-identity";
import type { Cancel } from "../lib/clock";
import { Failure } from "../lib/errors";
import { printable } from "../lib/text";
import type { NodeIdentity } from "../model/store";
import { readStore } from "../store/sqlite-store";

/** Finds other state folders that are the same node on the same engine. Each would take our pods for its orphans. */
export class StateCopies {
  readonly #topic: string;

  constructor(
    private readonly stateDir: string,
    private readonly identity: NodeIdentity,
    engine: string,
  ) {
    this.#topic = `${identity.owner} ${engine}`;
  }

  /** Among places where the node is known to have been. One that cannot be read may be it. */
  among(paths: string[]): string | undefined {
    return [...new Set(paths)].find((path) => this.#isCopy(path) !== false);
  }

  /** One that an agent or a sync works on now. */
  async inUse(): Promise<string | undefined> {
    const path = await announced(this.#topic);
    return path && this.#isCopy(path) ? path : undefined;
  }

  /** Makes ours the one in use, or throws. */
  async exclude(): Promise<Cancel> {
    const release = await announce(this.#topic, this.stateDir);
    const rival = release ? undefined : await this.inUse();
    if (rival) throw this.refusal(rival);
    return release ?? (() => {});
  }

  refusal(copy: string): Failure {
    const other = printable(copy);
    return new Failure(
      "usage",
      `${this.stateDir} and ${other} are copies of node "${this.identity.nodeName}", and would delete each other's pods. To make this one a node of its own, give it another --node-name. To have it take over, stop any agent on ${other} and move that folder away.`,
      { flags: ["--state-dir"] },
    );
  }

  #isCopy(path: string): boolean | undefined {
    try {
      if (!statSync(path, { throwIfNoEntry: false })?.isDirectory()) return false;
      if (folderIdentity(path) === folderIdentity(this.stateDir)) return false;
      accessSync(path, constants.R_OK | constants.X_OK);
      using store = readStore(path);
      return store.setting("identity")?.owner === this.identity.owner;
    } catch {
      return undefined;
    }
  }
}

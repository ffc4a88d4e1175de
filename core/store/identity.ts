import { existsSync, realpathSync } from "node:fs";
import { hostname } from "node:os";
import { digest } from "../lib/digest";
import { flagError } from "../lib/errors";
import type { NodeIdentity, Store } from "../model/store";

const NODE_NAME = /^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$/;

/**
 * The owner label names the state folder as well as the node, so two users of one engine with one host name never take
 * each other's containers for orphans. The label comes out the same after the loss of the database.
 */
export function newIdentity(stateDir: string, given: string | undefined): NodeIdentity {
  const nodeName =
    given?.toLowerCase() ??
    (hostname()
      .toLowerCase()
      .replace(/[^a-z0-9.-]/g, "-")
      .replace(/^[.-]+|[.-]+$/g, "") ||
      "node");
  if (!NODE_NAME.test(nodeName)) {
    throw flagError(
      "--node-name",
      `takes letters, digits, "-" and ".", and begins and ends with a letter or digit, not "${given}"`,
    );
  }
  return { nodeName, owner: nodeName + ownerSuffix(stateDir) };
}

/** A stored identity wins, so neither a new host name nor a moved folder loses the pods. */
export function readIdentity(store: Store, stateDir: string, nodeName: string | undefined): NodeIdentity {
  return store.setting("identity") ?? newIdentity(stateDir, nodeName);
}

/** Tells whether the state folder has the path that the identity was made for. */
export function isFirstPath({ owner }: NodeIdentity, stateDir: string): boolean {
  return owner.endsWith(ownerSuffix(stateDir));
}

function ownerSuffix(stateDir: string): string {
  return `.${digest(existsSync(stateDir) ? realpathSync(stateDir) : stateDir).slice(0, 8)}`;
}

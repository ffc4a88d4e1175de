import { existsSync, realpathSync } from "node:fs";
import { hostname } from "node:os";
import { digest } from "../lib/digest";
import { Failure, flagError } from "../lib/errors";
import type { NodeIdentity, Store } from "../model/store";

const NODE_NAME = /^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$/;

/**
 * The owner label names the state folder as well as the node, so two users of one engine with one host name never take
 * each other's containers for orphans. It comes out the same after the loss of the database.
 */
function newIdentity(stateDir: string, given: string | undefined): NodeIdentity {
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
  const folder = existsSync(stateDir) ? realpathSync(stateDir) : stateDir;
  return { nodeName, owner: `${nodeName}.${digest(folder).slice(0, 8)}` };
}

/** The stored identity holds, so neither a new host name nor a moved folder loses the pods. */
export function readIdentity(store: Store, stateDir: string, nodeName: string | undefined): NodeIdentity {
  return store.setting("identity") ?? newIdentity(stateDir, nodeName);
}

/** Like `readIdentity`, for the process that will change pods: a node may be renamed only while it has none. */
export function claimIdentity(store: Store, stateDir: string, nodeName: string | undefined): NodeIdentity {
  const identity = readIdentity(store, stateDir, nodeName);
  if (nodeName === undefined || nodeName.toLowerCase() === identity.nodeName) return identity;
  if (store.records().length === 0) return newIdentity(stateDir, nodeName);
  throw new Failure(
    "usage",
    `${stateDir} holds the pods of node "${identity.nodeName}", not "${nodeName}". Use that name, or another --state-dir for a second node.`,
    { flags: ["--state-dir"] },
  );
}

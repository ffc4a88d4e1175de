import { mkdirSync } from "node:fs";
import { AttachmentFiles } from "../cni/attachments";
import { folderIdentity } from "../host/folder-identity";
import { readKernelFile } from "../host/kernel-files";
import type { Cancel, Clock } from "../lib/clock";
import { Failure } from "../lib/errors";
import type { Logger } from "../lib/logger";
import { afterLosingFiles } from "../lifecycle/lost-files";
import { sameContainer } from "../model/container-id";
import type { ContainerReader, ContainerSummary, EngineHost } from "../model/runtime";
import { NO_SERVICES } from "../model/service";
import type { NodeIdentity, Store } from "../model/store";
import { eventRecorder } from "../store/event-recorder";
import { isFirstPath, newIdentity } from "../store/identity";
import { StatePaths } from "../volumes/state-paths";
import { StateCopies } from "./state-copies";

const POD_FILE = /^(.+)\/pods\/[0-9a-f-]{36}\//;

interface ClaimDeps {
  stateDir: string;
  kubeletRoot?: string;
  store: Store;
  /** The runtime lists the containers that have the stored identity's owner label. */
  runtime: ContainerReader & EngineHost;
  /** This is the engine's address. */
  engine: string;
  isEngineLocal: boolean;
  clock: Clock;
  logger: Logger;
}

/** Whereabouts says what has happened to a state folder since it was last used. */
interface Whereabouts {
  /** The folder is at another path, or is a copy at the same path. */
  moved: boolean;
  /** This other state folder is the same node on the same engine, so ours is a copy of it. */
  original?: string;
  /** The node's containers are listed only if the folder may have moved or the node is renamed. */
  containers: ContainerSummary[];
  /** The node's containers mount files from these state folders. */
  mounted: string[];
}

/**
 * claimNode decides, and stores, which node a state folder is: it may have been moved, copied or restored since it was
 * last used. No copy of the folder can start until `release` is called.
 */
export async function claimNode(
  deps: ClaimDeps,
  stored: NodeIdentity,
  nodeName: string | undefined,
): Promise<{ identity: NodeIdentity; release: Cancel }> {
  const { stateDir, store, runtime, engine } = deps;
  if (!deps.isEngineLocal && !store.setting("identity")) await refuseSecondNode(deps, nodeName);
  const last = store.setting("home");
  const home = { path: stateDir, podFiles: podFilesIdentity(deps), engine };
  const renamed = nodeName !== undefined && nodeName.toLowerCase() !== stored.nodeName;
  const found = await whereabouts(deps, stored, home.podFiles, renamed);
  if (found.original && !renamed) throw new StateCopies(stateDir, stored, engine).refusal(found.original);
  const identity = renamed ? await renameNode(deps, stored, nodeName, found) : stored;

  using claim = new DisposableStack();
  claim.defer(await new StateCopies(stateDir, identity, engine).exclude());
  if (found.moved && identity.owner === stored.owner && found.mounted.length > 0) {
    const running = found.containers.filter(({ state }) => state === "running");
    const lostFiles = last?.podFiles ? last.podFiles !== home.podFiles : await mountsDeletedFiles(running, runtime);
    if (lostFiles) markLostFiles(deps, running);
  }
  store.putSetting("identity", identity);
  store.putSetting("home", home);
  const held = claim.move();
  return { identity, release: () => held.dispose() };
}

/**
 * A new state folder for another machine's engine is most often meant for the node that is there already, and would run
 * that node's pods a second time. A name of its own shows that a second node is wanted.
 */
async function refuseSecondNode({ stateDir, runtime, engine }: ClaimDeps, nodeName: string | undefined): Promise<void> {
  const others = [...new Set((await runtime.foreignPods()).map((pod) => pod.nodeName ?? pod.owner))].sort();
  if (others.length === 0 || (nodeName !== undefined && !others.includes(nodeName.toLowerCase()))) return;
  // A node that has lost its database finds its own containers, and is not new.
  if ((await runtime.list()).length > 0) return;
  throw new Failure(
    "usage",
    [
      `the engine at ${engine} is on another machine, and runs the pods of node "${others.join('", "')}". ${stateDir} would be a second node there.`,
      "To act on that node, use: podwright --host ssh://USER@SERVER COMMAND",
      "For a second node, give this one a --node-name of its own.",
    ].join("\n"),
  );
}

async function whereabouts(
  { stateDir, store, runtime, engine }: ClaimDeps,
  stored: NodeIdentity,
  podFiles: string | undefined,
  renamed: boolean,
): Promise<Whereabouts> {
  const last = store.setting("home");
  const inPlace = last ? last.path === stateDir && last.podFiles === podFiles : isFirstPath(stored, stateDir);
  const containers = inPlace && !renamed ? [] : await runtime.list();
  const mounted = inPlace ? [] : await mountedStateFolders(runtime);
  // If no `home` is stored, the folder has not moved provided that its containers mount files from it.
  const moved = !inPlace && (last !== undefined || !mounted.includes(stateDir));
  const sharesEngine = last?.engine === engine || containers.length > 0;
  const earlierPaths = [...(last && sharesEngine ? [last.path] : []), ...mounted];
  const original = moved ? new StateCopies(stateDir, stored, engine).among(earlierPaths) : undefined;
  return { moved, original, containers, mounted };
}

/** Returns the identity for another --node-name. A copy becomes a new node, and a folder that has moved keeps its pods. */
async function renameNode(
  deps: ClaimDeps,
  stored: NodeIdentity,
  nodeName: string,
  found: Whereabouts,
): Promise<NodeIdentity> {
  const { stateDir, store, engine } = deps;
  const identity = newIdentity(stateDir, nodeName);
  if (found.original ?? (await new StateCopies(stateDir, stored, engine).inUse())) {
    forgetAddresses(deps);
  } else if (found.containers.length > 0 && store.records().length > 0) {
    if (!found.moved) throw wrongName(stateDir, stored, nodeName);
    // The owner label stays, because a container's labels cannot change and its pod must not run twice.
    return { ...identity, owner: stored.owner };
  } else {
    if (store.setting("services")?.range)
      await (await import("../services/linux/dataplane")).removeServiceRules(stored.owner, deps.clock);
    if (store.setting("policyRules"))
      await (await import("../network-policy/linux/firewall")).removePolicyRules(stored.owner, deps.clock);
  }
  return identity;
}

function podFilesIdentity({ stateDir, kubeletRoot }: ClaimDeps): string | undefined {
  const { pods } = new StatePaths(stateDir, kubeletRoot);
  try {
    mkdirSync(pods, { recursive: true, mode: 0o700 });
    return folderIdentity(pods);
  } catch {
    // The folder cannot be made on a full disk. No pod has files then.
    return undefined;
  }
}

async function mountedStateFolders(runtime: ClaimDeps["runtime"]): Promise<string[]> {
  const ours = (await runtime.mountsInUse()).filter(({ identity }) => identity);
  return ours.flatMap(({ hostPath }) => POD_FILE.exec(hostPath)?.[1] ?? []);
}

/** A copy's pod and Service addresses are the original's, so the new node must neither release them nor answer on them. */
function forgetAddresses({ stateDir, store }: ClaimDeps): void {
  const attachments = new AttachmentFiles(stateDir);
  for (const sandbox of attachments.sandboxes()) attachments.delete(sandbox);
  store.putSetting("services", NO_SERVICES);
}

/** The kernel marks the source of a mount that has been deleted. */
async function mountsDeletedFiles(running: ContainerSummary[], runtime: ClaimDeps["runtime"]): Promise<boolean> {
  for (const { id, identity } of running) {
    const pid = (await runtime.inspect(id))?.pid;
    const mounts = pid ? readKernelFile(`/proc/${pid}/mountinfo`) : "";
    if (mounts.includes(`/pods/${identity.podUid}/hosts//deleted `)) return true;
  }
  return false;
}

function markLostFiles({ store, clock, logger }: ClaimDeps, running: ContainerSummary[]): void {
  const recordEvent = eventRecorder({ store, clock, logger });
  for (const before of store.records()) {
    if (before.stage !== "active" || !running.some(({ id }) => sameContainer(before.sandbox?.id, id))) continue;
    const { record, message } = afterLosingFiles(before);
    store.putRecord(record);
    recordEvent(record.pod, { type: "Warning", reason: "StateFolderMoved", message });
  }
}

function wrongName(stateDir: string, stored: NodeIdentity, given: string): Failure {
  return new Failure(
    "usage",
    `${stateDir} holds the pods of node "${stored.nodeName}", not "${given}". Use that name, or another --state-dir for a second node.`,
    { flags: ["--state-dir"] },
  );
}

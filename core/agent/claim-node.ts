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
  store: Store;
  /** As the stored identity's owner sees it. */
  runtime: ContainerReader & EngineHost;
  /** Where the engine is reached. */
  engine: string;
  clock: Clock;
  logger: Logger;
}

/**
 * Decides, and stores, which node a state folder is: it may have been moved, copied or restored since it was last used.
 * No copy of it can start until `release`.
 */
export async function claimNode(
  deps: ClaimDeps,
  stored: NodeIdentity,
  nodeName: string | undefined,
): Promise<{ identity: NodeIdentity; release: Cancel }> {
  const { stateDir, store, runtime, engine } = deps;
  const last = store.setting("home");
  const home = { path: stateDir, podFiles: podFilesIdentity(stateDir), engine };
  const renamed = nodeName !== undefined && nodeName.toLowerCase() !== stored.nodeName;
  const inPlace = last ? last.path === home.path && last.podFiles === home.podFiles : isFirstPath(stored, stateDir);
  const containers = inPlace && !renamed ? [] : await runtime.list();
  const mounted = inPlace ? [] : await mountedStateFolders(runtime);
  // With no home stored, only its containers can tell that it has been here for long.
  const moved = !inPlace && (last !== undefined || !mounted.includes(stateDir));

  const copies = new StateCopies(stateDir, stored, engine);
  const sharesEngine = last?.engine === engine || containers.length > 0;
  const original = moved ? copies.among([...(last && sharesEngine ? [last.path] : []), ...mounted]) : undefined;
  if (original && !renamed) throw copies.refusal(original);

  let identity = renamed ? newIdentity(stateDir, nodeName) : stored;
  if (renamed && (original ?? (await copies.inUse()))) {
    forgetAddresses(deps);
  } else if (renamed && containers.length > 0 && store.records().length > 0) {
    if (!moved) throw wrongName(stateDir, stored, nodeName);
    // A container's label cannot change, and its pod must not run twice.
    identity = { ...identity, owner: stored.owner };
  } else if (renamed && store.setting("services")?.range) {
    await (await import("../services/linux/dataplane")).removeServiceRules(stored.owner, deps.clock);
  }

  using claim = new DisposableStack();
  claim.defer(await new StateCopies(stateDir, identity, engine).exclude());
  if (moved && identity.owner === stored.owner && mounted.length > 0) {
    const running = containers.filter(({ state }) => state === "running");
    const lostFiles = last?.podFiles ? last.podFiles !== home.podFiles : await mountsDeletedFiles(running, runtime);
    if (lostFiles) markLostFiles(deps, running);
  }
  store.putSetting("identity", identity);
  store.putSetting("home", home);
  const held = claim.move();
  return { identity, release: () => held.dispose() };
}

function podFilesIdentity(stateDir: string): string | undefined {
  const { pods } = new StatePaths(stateDir);
  try {
    mkdirSync(pods, { recursive: true, mode: 0o700 });
    return folderIdentity(pods);
  } catch {
    // On a full disk. No pod has files then.
    return undefined;
  }
}

async function mountedStateFolders(runtime: ClaimDeps["runtime"]): Promise<string[]> {
  const ours = (await runtime.mountsInUse()).filter(({ identity }) => identity);
  return ours.flatMap(({ hostPath }) => POD_FILE.exec(hostPath)?.[1] ?? []);
}

/** They are the original's, which a new node must neither release nor answer for. */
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

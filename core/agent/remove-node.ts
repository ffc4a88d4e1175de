import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { type Clock, SECOND, sleep, systemClock } from "../lib/clock";
import { Failure, ifPresent } from "../lib/errors";
import type { ObjectName } from "../model/pod";
import { claimDeletion, type NodeControl } from "../model/sync";
import type { NodeView, PodView } from "../model/view";
import { removePolicyRules } from "../network-policy/linux/firewall";
import { isPodUid } from "../pods/housekeeping";
import { removeServiceRules } from "../services/linux/dataplane";
import { historyFolder } from "../store/history-files";
import { readIdentity } from "../store/identity";
import { isLocked, tryLock } from "../store/lock";
import { openDurableStore, readStore } from "../store/sqlite-store";
import { createPodSetup } from "../volumes/pod-setup";
import { isShareMount, StatePaths } from "../volumes/state-paths";
import { engineOf, openRuntime } from "./runtime";
import { type NodeOptions, startNode } from "./start-node";

/** A `sync` that works alone gives way within this time. */
const LOCK_WAIT_MS = 5 * SECOND;
const POLL_MS = 100;

export interface Removal {
  graceSeconds?: number;
  /** Those whose data goes. */
  claims: ObjectName[];
  signal: AbortSignal;
  /** Told of the pods that are still there. */
  onProgress(pods: PodView[]): void;
  onNote(text: string): void;
}

export function refuseIfAgentRuns(stateDir: string): void {
  if (isLocked(stateDir, "agent")) throw agentRuns(stateDir);
}

function agentRuns(stateDir: string): Failure {
  const wayOut = "Stop it first: systemctl disable --now podwright, or Ctrl-C where it was started.";
  return new Failure("failed", `an agent is running on ${stateDir}, and would bring its pods back. ${wayOut}`);
}

/**
 * Removes all that a node has made outside its state folder. Returns the pods that are left if the signal aborts first.
 * No agent can start meanwhile. Whatever is cut short, the next call goes on with.
 */
export async function removeNode(options: Omit<NodeOptions, "agentRunning">, removal: Removal): Promise<PodView[]> {
  const { stateDir, logger } = options;
  const clock = systemClock;
  await using cleanUp = new AsyncDisposableStack();
  for (const name of ["agent", "work"] as const) {
    const release = tryLock(stateDir, name, LOCK_WAIT_MS);
    if (!release) throw agentRuns(stateDir);
    cleanUp.defer(release);
  }

  const agent = await startNode({ ...options, agentRunning: false });
  let claimsError: unknown;
  try {
    agent.deleteAll(removal.graceSeconds);
    const left = await awaitNoPods(agent.view, clock, removal);
    if (left.length > 0) return left;
    await agent.idle();
    await deleteClaims(agent.control, removal).catch((error) => {
      claimsError = error;
    });
  } finally {
    await agent.stop();
  }

  const store = openDurableStore(stateDir, { clock, logger });
  cleanUp.defer(() => store.close());
  const { owner } = readIdentity(store, stateDir, options.nodeName);
  for (const key of store.cachedObjectKeys()) store.dropCachedObject(key);
  store.putSetting("problems", []);
  rmSync(historyFolder(stateDir), { recursive: true, force: true });
  await removeServiceRules(owner, clock);
  if (store.setting("policyRules")) await removePolicyRules(owner, clock);
  const runtime = openRuntime(engineOf(options, store), { stateDir, owner, logger });
  // Of pods that had neither a record nor a container any more.
  const setup = createPodSetup({ stateDir, kubeletRoot: store.setting("cri")?.kubeletRoot, runtime });
  for (const uid of await setup.list()) if (isPodUid(uid)) await setup.remove(uid);
  // Last: deleting files without root takes a container from that image.
  if (!(await runtime.removeHelpers()))
    removal.onNote("the sandbox image stays: other containers on this engine use it.");
  if (claimsError) throw claimsError;
  return [];
}

/** Removes a state folder, unless another process works in it or has left manifests, pods, claims or shares there. */
export function removeUnusedStateFolder(stateDir: string): void {
  using locks = new DisposableStack();
  for (const name of ["agent", "work"] as const) {
    const release = tryLock(stateDir, name);
    if (!release) return;
    locks.defer(release);
  }
  const paths = new StatePaths(stateDir);
  const claims = ifPresent(() => readdirSync(paths.claims)) ?? [];
  const hasShares = ifPresent(() => readdirSync(paths.pods))?.some((name) => isShareMount(join(paths.pods, name)));
  if (claims.length === 0 && !hasShares && !hasManifestsOrPods(stateDir)) rmSync(stateDir, { recursive: true });
}

function hasManifestsOrPods(stateDir: string): boolean {
  using store = readStore(stateDir);
  return store.manifests().length > 0 || store.records().length > 0;
}

async function awaitNoPods(view: NodeView, clock: Clock, { signal, onProgress }: Removal): Promise<PodView[]> {
  for (;;) {
    const { pods, engineError } = await view.snapshot();
    if (engineError) throw new Failure("no-engine", engineError);
    onProgress(pods);
    if (pods.length === 0 || signal.aborted) return pods;
    await sleep(clock, POLL_MS, signal);
  }
}

async function deleteClaims(control: NodeControl, { claims, onNote }: Removal): Promise<void> {
  if (claims.length === 0) return;
  for (const note of (await control.sync(claimDeletion(claims))).notes) onNote(note);
}

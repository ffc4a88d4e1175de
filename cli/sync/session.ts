import { agentSocket, prepareStateFolder, syncSocket } from "../../core/host/state-folder";
import { SECOND, sleep, systemClock } from "../../core/lib/clock";
import { Failure } from "../../core/lib/errors";
import type { NodeControl } from "../../core/model/sync";
import type { NodeView } from "../../core/model/view";
import { connectAgent } from "../../core/server/client/client";
import { AgentGone } from "../../core/server/client/failures";
import { standInLogger } from "../agent-log";
import { type NodeSettings, nodeFlags } from "../flags/node";
import { complain } from "../output";
import type { WaitLimit } from "./flags";

const LOCK_POLL_MS = 100;
/** For work that no pod's status shows, such as a ConfigMap's new files. */
const FINISH_MS = 10 * SECOND;

export interface SyncSession {
  node: NodeView & NodeControl;
  /** False when the work is done by this or another sync, and ends with it. */
  agentRunning: boolean;
  /** When an agent takes over, it aborts with `AgentGone`. */
  signal: AbortSignal;
}

/**
 * Runs `work` against the agent, or against a sync that is under way, or does the agent's work in this process. When
 * the other side goes, or an agent starts, it begins again, so `work` must be idempotent.
 */
export async function withSession<T>(
  path: string,
  settings: NodeSettings,
  { signal, cutShort }: Omit<WaitLimit, "begunAt">,
  work: (session: SyncSession) => Promise<T>,
): Promise<T> {
  do {
    try {
      const agent = await connectAgent(agentSocket(path));
      const node = agent ?? (await connectAgent(syncSocket(path)));
      return await (node
        ? work({ node, agentRunning: agent !== undefined, signal })
        : workAlone(path, settings, signal, work));
    } catch (error) {
      if (!(error instanceof AgentGone)) throw error;
    }
    await sleep(systemClock, LOCK_POLL_MS, signal);
  } while (!signal.aborted);
  throw new Failure("failed", `${path} was still busy ${cutShort()}. Try again.`);
}

/** Variables and --config are left out: the agent most likely has the same ones. */
export function warnOfUnused(typed: string[]): void {
  const unused = typed.filter((name) => name in nodeFlags && name !== "validate").map((name) => `--${name}`);
  if (unused.length > 0)
    complain("warning", `the running agent's settings hold. Give ${unused.join(", ")} to \`podwright run\` instead.`);
}

async function workAlone<T>(
  path: string,
  settings: NodeSettings,
  signal: AbortSignal,
  work: (session: SyncSession) => Promise<T>,
): Promise<T> {
  const [{ startNode }, { isLocked, tryLock }] = await Promise.all([
    import("../../core/agent/start-node"),
    import("../../core/store/lock"),
  ]);
  const stateDir = prepareStateFolder(path);
  await using cleanUp = new AsyncDisposableStack();
  const release = isLocked(stateDir, "agent") ? undefined : tryLock(stateDir, "work");
  if (!release) throw new AgentGone();
  cleanUp.defer(release);
  const agent = await startNode({ ...settings, agentRunning: false, stateDir, logger: standInLogger() });
  cleanUp.defer(() => agent.stop());

  const done = new AbortController();
  cleanUp.defer(() => done.abort(new AgentGone()));
  const ours = AbortSignal.any([signal, done.signal]);
  const giveWay = async (): Promise<never> => {
    while (!done.signal.aborted && !isLocked(stateDir, "agent")) await sleep(systemClock, LOCK_POLL_MS, done.signal);
    throw new AgentGone();
  };
  const result = await Promise.race([
    work({ node: { ...agent.view, ...agent.control }, agentRunning: false, signal: ours }),
    giveWay(),
  ]);
  await Promise.race([agent.idle(), sleep(systemClock, FINISH_MS, ours)]);
  return result;
}

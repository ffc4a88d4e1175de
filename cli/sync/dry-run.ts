import { readStoredNode } from "../../core/agent/stored-node";
import { previewSync, readMachine } from "../../core/control/preview";
import { agentSocket } from "../../core/host/state-folder";
import type { SyncRequest, SyncResult } from "../../core/model/sync";
import { connectAgent } from "../../core/server/client/client";
import { AgentGone } from "../../core/server/client/failures";
import { readStore } from "../../core/store/sqlite-store";
import type { NodeSettings } from "../flags/node";

/** dryRun says what a sync would change. It needs no engine and writes nothing. */
export async function dryRun(stateDir: string, request: SyncRequest, settings: NodeSettings): Promise<SyncResult> {
  try {
    const agent = await connectAgent(agentSocket(stateDir));
    if (agent) return await agent.sync(request);
  } catch (error) {
    // The store gives the same answer as an agent that has gone before it could.
    if (!(error instanceof AgentGone)) throw error;
  }
  const store = readStore(stateDir);
  try {
    const node = readStoredNode(store, { ...settings, stateDir });
    return previewSync(node, request, await readMachine(node, request)).result;
  } finally {
    store.close();
  }
}

import { readStoredNode } from "../../core/agent/stored-node";
import { previewSync, readMachine } from "../../core/control/preview";
import { agentSocket } from "../../core/host/state-folder";
import type { SyncRequest, SyncResult } from "../../core/model/sync";
import { connectAgent } from "../../core/server/client/client";
import { readStore } from "../../core/store/sqlite-store";
import type { NodeSettings } from "../flags/node";

/** dryRun says what a sync would change. It needs no engine and writes nothing. */
export async function dryRun(stateDir: string, request: SyncRequest, settings: NodeSettings): Promise<SyncResult> {
  const agent = await connectAgent(agentSocket(stateDir));
  if (agent) return agent.sync(request);
  const store = readStore(stateDir);
  try {
    const node = readStoredNode(store, { ...settings, stateDir });
    return previewSync(node, request, await readMachine(node, request)).result;
  } finally {
    store.close();
  }
}

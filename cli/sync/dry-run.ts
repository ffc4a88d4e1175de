import { agentSocket } from "../../core/host/state-folder";
import type { Policy } from "../../core/model/policy";
import type { SyncRequest, SyncResult } from "../../core/model/sync";
import { connectAgent } from "../../core/server/client/client";
import { Catalog } from "../../core/sources/catalog";
import { planSync } from "../../core/sources/sync-plan";
import { readStore } from "../../core/store/sqlite-store";

/** What a sync would change. It needs no engine and writes nothing. */
export async function dryRun(stateDir: string, request: SyncRequest, policy: Policy): Promise<SyncResult> {
  const agent = await connectAgent(agentSocket(stateDir));
  if (agent) return agent.sync(request);
  const store = readStore(stateDir);
  try {
    return planSync(new Catalog(store, () => false), request, policy);
  } finally {
    store.close();
  }
}

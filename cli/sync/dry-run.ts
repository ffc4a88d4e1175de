import { offlinePlan } from "../../core/agent/offline-plan";
import { offlineReview } from "../../core/agent/offline-review";
import { engineSeemsLocal } from "../../core/agent/runtime";
import { agentSocket } from "../../core/host/state-folder";
import type { SyncRequest, SyncResult } from "../../core/model/sync";
import { connectAgent } from "../../core/server/client/client";
import { readIdentity } from "../../core/store/identity";
import { readStore } from "../../core/store/sqlite-store";
import type { NodeSettings } from "../flags/node";

/** What a sync would change. It needs no engine and writes nothing. */
export async function dryRun(
  stateDir: string,
  request: SyncRequest,
  settings: Pick<NodeSettings, "policy" | "proxy" | "nodeName" | "dockerHost" | "labels">,
): Promise<SyncResult> {
  const agent = await connectAgent(agentSocket(stateDir));
  if (agent) return agent.sync(request);
  const store = readStore(stateDir);
  try {
    const { policy, proxy: flags, labels, dockerHost } = settings;
    const localEngine = engineSeemsLocal(dockerHost, store);
    const { owner, nodeName } = readIdentity(store, stateDir, settings.nodeName);
    const reviewServices = await offlineReview(request, { owner, store, flags, localEngine });
    const plan = await offlinePlan(store, request, { stateDir, nodeName, policy, labels, localEngine });
    return { ...plan, notes: [...plan.notes, ...reviewServices(plan.contents)] };
  } finally {
    store.close();
  }
}

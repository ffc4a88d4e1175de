import { agentSocket, stateFolderPath } from "../core/host/state-folder";
import type { NodeView } from "../core/model/view";
import { connectAgent } from "../core/server/client/client";
import type { CommonFlags } from "./flags/common";

/** Looks at the node through its agent, or directly when none runs. The view holds nothing that needs closing. */
export async function openNode(flags: CommonFlags): Promise<NodeView> {
  const stateDir = stateFolderPath(flags["state-dir"]);
  const agent = await connectAgent(agentSocket(stateDir));
  if (agent) return agent;
  const { offlineView } = await import("../core/agent/offline-view");
  return offlineView({ stateDir, nodeName: flags["node-name"], dockerHost: flags["docker-host"] });
}

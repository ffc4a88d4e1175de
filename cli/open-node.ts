import { agentSocket, stateFolderPath } from "../core/host/state-folder";
import { Failure } from "../core/lib/errors";
import type { NodeView, Snapshot } from "../core/model/view";
import { connectAgent } from "../core/server/client/client";
import { type CommonFlags, engineFlags } from "./flags/common";

/** Looks at the node through its agent, or directly when none runs. The view holds nothing that needs closing. */
export async function openNode(flags: CommonFlags): Promise<NodeView> {
  const stateDir = stateFolderPath(flags["state-dir"]);
  const agent = await connectAgent(agentSocket(stateDir));
  if (agent) return agent;
  const { offlineView } = await import("../core/agent/offline-view");
  return offlineView({ stateDir, nodeName: flags["node-name"], ...engineFlags(flags) });
}

/** Takes a snapshot for a command that cannot work without the engine. */
export async function liveSnapshot(node: Pick<NodeView, "snapshot">): Promise<Snapshot> {
  const snapshot = await node.snapshot();
  if (snapshot.engineError) throw new Failure("no-engine", snapshot.engineError);
  return snapshot;
}

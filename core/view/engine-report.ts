import type { EngineStatus } from "../model/runtime";
import { type EngineOutage, engineOutage, type NodeCondition, type NodeReport } from "../model/view";

/** Adds the engine's own account to a description of the node, and what that means for its readiness. */
export async function withEngineReport<Description extends Pick<NodeReport, "agent" | "conditions">>(
  description: Description,
  runtime: EngineStatus,
  knownOutage: EngineOutage | undefined,
): Promise<Description & Pick<NodeReport, "engine">> {
  // An engine that is known to be frozen is not waited for again.
  const engine = knownOutage ?? (await engineReport(runtime));
  const conditions = description.conditions.map((one) =>
    one.type === "Ready" ? { ...one, ...outage(description, engine) } : one,
  );
  return { ...description, engine, conditions };
}

export function engineReport(runtime: EngineStatus): Promise<NodeReport["engine"]> {
  return Promise.all([runtime.version(), runtime.info()]).then(([version, info]) => ({ version, info }), engineOutage);
}

/** What keeps the node from being ready, whatever its pressure checks say. */
function outage({ agent }: Pick<NodeReport, "agent">, engine: NodeReport["engine"]): Partial<NodeCondition> {
  if ("error" in engine) return { status: "False", reason: "EngineUnreachable", message: engine.error };
  return agent
    ? {}
    : { status: "False", reason: "NoAgent", message: "no agent is running. Start one with `podwright run`." };
}

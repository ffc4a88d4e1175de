import type { Clock } from "../lib/clock";
import { Failure, messageOf } from "../lib/errors";
import { nearest } from "../lib/text";
import type { Runtime } from "../model/runtime";
import type { NodeCondition, NodeReport, NodeState, NodeView, PodLocator } from "../model/view";
import { containerLogs } from "./logs";
import { probeTrial } from "./probe";
import { containerStreams } from "./streams";

/** The view of a node from a process that talks to its engine itself. */
export function localView(state: NodeState, runtime: Runtime, clock: Clock): NodeView {
  const locate: PodLocator = async (name) => {
    const found = await state.pod(name);
    if (found) return found;
    const neighbours = (await state.snapshot()).pods
      .map(({ pod }) => pod.metadata)
      .filter(({ namespace }) => namespace === name.namespace);
    const near = nearest(
      name.name,
      neighbours.map((other) => other.name),
    );
    const hint = near.length > 0 ? ` Did you mean ${near.join(" or ")}?` : "";
    throw new Failure("not-found", `pod "${name.name}" not found in namespace "${name.namespace}".${hint}`);
  };

  async function report(): Promise<NodeReport> {
    const [description, { pods, engineError }] = await Promise.all([state.describe(), state.snapshot()]);
    // An engine that is known to be frozen is not waited for again.
    const engine = engineError
      ? { error: engineError }
      : await Promise.all([runtime.version(), runtime.info()]).then(
          ([version, info]) => ({ version, info }),
          (error) => ({ error: messageOf(error) }),
        );
    return {
      ...description,
      engine,
      conditions: description.conditions.map((one) =>
        one.type === "Ready" ? { ...one, ...outage(description, engine) } : one,
      ),
      podCount: pods.length,
    };
  }

  return {
    snapshot: state.snapshot,
    watch: state.watch,
    events: state.events,
    report,
    logs: containerLogs({ runtime, clock, locate }),
    probe: probeTrial({ runtime, clock, locate }),
    ...containerStreams({ runtime, locate }),
  };
}

/** What keeps the node from being ready, whatever its pressure checks say. */
function outage({ agent }: Pick<NodeReport, "agent">, engine: NodeReport["engine"]): Partial<NodeCondition> {
  if ("error" in engine) return { status: "False", reason: "EngineUnreachable", message: engine.error };
  return agent
    ? {}
    : { status: "False", reason: "NoAgent", message: "no agent is running. Start one with `podwright run`." };
}

import type { Clock } from "../lib/clock";
import { Failure } from "../lib/errors";
import { nearest } from "../lib/text";
import type { Runtime } from "../model/runtime";
import type { NodeReport, NodeState, NodeView, PodLocator } from "../model/view";
import { readEveryUsage } from "../stats/sample";
import { withEngineReport } from "./engine-report";
import { filesOfContainers } from "./files";
import { containerLogs } from "./logs";
import { probeOnce } from "./probe";
import { containerStreams } from "./streams";

/** The view of a node from a process that talks to its engine itself. */
export function localView(
  { describe, maskSecrets, policyObjects, past, ...state }: NodeState,
  runtime: Runtime,
  clock: Clock,
): NodeView {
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
    const [description, { pods, engineError, engineErrorCode }] = await Promise.all([describe(), state.snapshot()]);
    const outage = engineError ? { error: engineError, code: engineErrorCode } : undefined;
    return { ...(await withEngineReport(description, runtime, outage)), podCount: pods.length };
  }

  return {
    ...state,
    report,
    logs: containerLogs({ runtime, clock, locate, maskSecrets, past }),
    history: async () => past?.read() ?? { pods: [], notes: [] },
    probe: probeOnce({ runtime, clock, locate, maskSecrets }),
    reach: async (pod, request) =>
      (await import("./reach")).reach(
        { runtime, clock, locate, snapshot: state.snapshot, policyObjects },
        pod,
        request,
      ),
    usage: (ids) => readEveryUsage(runtime, ids, clock),
    files: filesOfContainers(runtime, locate),
    ...containerStreams({ runtime, locate }),
  };
}

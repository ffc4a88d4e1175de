import { Notifier } from "../lib/notifier";
import { VERSION } from "../lib/version";
import type { NodeStatusReport } from "../model/cluster";
import type { NodeReport } from "../model/view";
import { Pleg } from "../pods/pleg";
import type { Metrics } from "../stats/metrics";
import { describeResources, type NodeProblems } from "../stats/node-conditions";
import { NodePressure } from "../stats/node-pressure";
import type { PodRecords } from "../store/pod-records";
import { withEngineReport } from "../view/engine-report";
import type { AgentOptions } from "./options";

/** NodeMonitor watches the engine and the machine, and describes the node. */
export class NodeMonitor {
  /** The node's conditions, labels or engine may have changed. */
  readonly changes = new Notifier();
  /** One of the containers of the pod with this UID has changed. */
  readonly containerChanges = new Notifier<string>();
  readonly engineReturns = new Notifier();
  readonly pleg: Pleg;
  readonly pressure: NodePressure;
  readonly #agent: NodeReport["agent"];

  constructor(
    private readonly options: AgentOptions,
    private readonly records: PodRecords,
    metrics: Metrics,
  ) {
    const { runtime, clock, logger, policy } = options;
    this.#agent = options.agentRunning ? { version: VERSION, pid: process.pid, startedAt: clock.now() } : undefined;
    this.pressure = new NodePressure(options.readGauges, policy, clock);
    this.pleg = new Pleg(runtime, clock, {
      onChange: (uid) => this.containerChanges.notify(uid),
      onRelist: (durationMs) => metrics.relisted(durationMs),
      onEngine: (error) => {
        if (error) logger.warn(`The engine is away; pods are left as they are: ${error}`, { reason: "EngineAway" });
        else logger.info("The engine is back", { reason: "EngineBack" });
        if (!error) this.engineReturns.notify();
        this.changes.notify();
      },
    });
  }

  problems(): NodeProblems {
    return { ...this.pressure.shortages(), network: this.options.runtime.networkProblem?.() };
  }

  describe(): ReturnType<typeof describeResources> & Pick<NodeReport, "agent"> {
    const { node, policy, devices } = this.options;
    return {
      ...describeResources(node, policy, this.problems(), this.records.all(), devices?.read()),
      agent: this.#agent,
    };
  }

  /** Describes the node for its cluster. */
  async report(): Promise<NodeStatusReport> {
    const { runtime } = this.options;
    const described = await withEngineReport(this.describe(), runtime, this.pleg.outage);
    if ("error" in described.engine) return described;
    return { ...described, images: await runtime.listImages().catch(() => undefined) };
  }
}

import type { Diagnostic } from "../../model/manifest";
import type { Snapshot } from "../../model/view";
import { workloadProblem } from "../../model/workload-problem";
import { claimMetrics } from "./claims";
import type { StateFacts } from "./facts";
import { jobMetrics } from "./jobs";
import { diskMetrics, nodeMetrics } from "./node";
import { podLabels, podMetrics } from "./pods";
import { routeMetrics } from "./routes";
import { formatSeries, info, reasonOf } from "./series";
import { workloadMetrics } from "./workloads";

/**
 * stateMetrics renders what runs on the node and how it fares. The `kube_` series have the names and labels of
 * kube-state-metrics. No series quotes a message, because a message may quote a manifest or a log.
 */
export function stateMetrics(snapshot: Snapshot, facts: StateFacts, isHealthy: boolean): string {
  const { pods, workloads, routes = [], problems } = snapshot;
  return [
    facts.joined ? "" : nodeMetrics(facts, snapshot) + podMetrics(pods),
    workloadMetrics(workloads),
    jobMetrics(workloads, facts.workloads),
    claimMetrics(facts.claims),
    routeMetrics(routes),
    diskMetrics(facts.gauges),
    manifestMetrics(problems),
    formatSeries(workloads, ({ namespace, kind, name }) => ({ namespace, kind, workload: name }), [
      ["podwright_workload_status", "The workload's status word.", ({ condition }) => info({ status: condition })],
      [
        "podwright_workload_problem",
        "What is wrong with the workload.",
        (one) => reasonOf(workloadProblem(one)?.reason),
      ],
    ]),
    formatSeries(pods, podLabels, [
      ["podwright_pod_edit_waiting", "An edit has not replaced the pod yet.", ({ successor }) => successor && 1],
      ["podwright_pod_sync_failing", "The agent cannot act on the pod.", (view) => (view.syncProblem ? 1 : undefined)],
    ]),
    formatSeries([facts.node.node], ({ name }) => ({ node: name }), [
      ["podwright_healthy", "Whether /healthz says ok: the engine answers, and the agent works.", () => isHealthy],
    ]),
  ].join("");
}

function manifestMetrics(problems: Diagnostic[]): string {
  const errors = problems.filter(({ severity }) => severity !== "warning");
  // A URL is cut to its server, because its path may be a secret.
  const bySource = Map.groupBy(errors, ({ origin }) => /^https?:\/\/[^/]*/.exec(origin)?.[0] ?? origin);
  return formatSeries([...bySource], ([source]) => ({ source }), [
    ["podwright_manifest_errors", "The errors that keep a file or URL from being applied.", ([, all]) => all.length],
  ]);
}

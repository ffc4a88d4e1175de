import type { Workload } from "../model/workload";
import { type ControllerInput, type ControllerResult, podSummaries } from "./controller";
import { reconcileCronJob } from "./cron-job";
import { reconcileDeployment } from "./deployment";
import { replacingEnded } from "./ended-pods";
import { reconcileJob } from "./job";
import { deletingScaledClaims } from "./scaled-claims";
import { pendingRestarts, replace, slotOf } from "./slots";
import { reconcileStatefulSet } from "./stateful-set";

/** Which pods a workload wants now. It is pure. With no workload, the pod was written as a Pod. */
export function reconcile(workload: Workload | undefined, input: ControllerInput): ControllerResult {
  switch (workload?.kind) {
    case undefined:
      return reconcilePod(input);
    case "Deployment":
    case "ReplicaSet":
    case "DaemonSet":
      return replacingEnded(input, (seen) => reconcileDeployment(workload, seen));
    case "StatefulSet":
      return replacingEnded(input, (seen) =>
        deletingScaledClaims(workload, seen, reconcileStatefulSet(workload, seen)),
      );
    case "Job":
      return reconcileJob(workload.spec, input);
    case "CronJob":
      return reconcileCronJob(workload, input);
  }
}

/** It is replaced only when it is edited or restarted. */
function reconcilePod({ pods: written, records, state }: ControllerInput): ControllerResult {
  const pods = written.map((pod) => replace(slotOf(pod, records, state.restarts)));
  const counts = { replicas: 1, ready: 0, upToDate: 1, available: 0 };
  return {
    pods,
    state: { restarts: pendingRestarts(state, records) },
    status: { condition: "Running", ...counts, pods: podSummaries(pods) },
  };
}

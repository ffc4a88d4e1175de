import type { ReplicatedSpec, ReplicatedWorkload } from "../model/workload";
import { checkRange } from "./checks/rules";
import type { Field } from "./field";

type RolloutFields = Pick<
  ReplicatedSpec,
  "strategy" | "updateStrategy" | "minReadySeconds" | "progressDeadlineSeconds"
>;

export function checkRollout(spec: Field<RolloutFields>, kind: ReplicatedWorkload["kind"]): void {
  const strategy = spec.get(kind === "Deployment" ? "strategy" : "updateStrategy");
  const rolling = strategy.get("rollingUpdate");
  const { type } = strategy.value ?? {};
  const { maxSurge, maxUnavailable } = rolling.value ?? {};
  const { minReadySeconds, progressDeadlineSeconds } = spec.value ?? {};
  if (rolling.present && kind !== "DaemonSet" && (type ?? "RollingUpdate") !== "RollingUpdate") {
    rolling.error(`does not go with type: ${type}. Remove it`);
  }
  checkAmount(rolling.get("maxSurge"), kind === "DaemonSet");
  checkAmount(rolling.get("maxUnavailable"), true);
  if (kind !== "StatefulSet" && isZero(maxUnavailable) && isZero(maxSurge ?? (kind === "DaemonSet" ? 0 : 1))) {
    rolling.get("maxUnavailable").error("cannot be 0 while maxSurge is 0: no pod could be replaced. Raise one of them");
  }
  checkRange(rolling.get("partition"), 0);
  checkRange(spec.get("minReadySeconds"), 0);
  if (progressDeadlineSeconds !== undefined && progressDeadlineSeconds <= (minReadySeconds ?? 0)) {
    spec.get("progressDeadlineSeconds").error(`must be more than minReadySeconds, which is ${minReadySeconds ?? 0}`);
  }
}

function isZero(amount: number | string | undefined): boolean {
  return amount !== undefined && Number.parseInt(String(amount), 10) === 0;
}

function checkAmount(field: Field<number | string>, atMostAll: boolean): void {
  const { value = 0 } = field;
  if (typeof value === "number" ? value < 0 : !/^\d{1,9}%$/.test(value)) {
    field.error('must be a whole number of 0 or more, or a share such as "25%"');
  } else if (atMostAll && typeof value === "string" && Number.parseInt(value, 10) > 100) {
    field.error("must be at most 100%");
  }
}

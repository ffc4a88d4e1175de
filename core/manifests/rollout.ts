import type { ReplicatedWorkload, RolloutSpec } from "../model/workload";
import { checkRange } from "./checks/rules";
import type { Field } from "./field";

type RollingUpdate = Pick<RolloutSpec, "maxSurge" | "maxUnavailable" | "partition">;

interface Strategy {
  type?: string;
  rollingUpdate?: RollingUpdate;
}

/** The fields that the four kinds have between them. The schema has turned down those of another kind. */
interface Written extends Omit<RolloutSpec, "strategy" | "podManagementPolicy"> {
  podManagementPolicy?: string;
  strategy?: Strategy;
  updateStrategy?: Strategy;
}

export function readRollout(spec: Field<Written>, kind: ReplicatedWorkload["kind"]): RolloutSpec {
  const strategy = spec.get(kind === "Deployment" ? "strategy" : "updateStrategy");
  const rolling = strategy.get("rollingUpdate");
  const { type } = strategy.value ?? {};
  const { maxSurge, maxUnavailable, partition } = rolling.value ?? {};
  const { minReadySeconds, progressDeadlineSeconds, paused, podManagementPolicy } = spec.value ?? {};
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
  return {
    // The schema has checked the words.
    strategy: type as RolloutSpec["strategy"],
    maxSurge,
    maxUnavailable,
    partition,
    minReadySeconds,
    progressDeadlineSeconds,
    paused,
    podManagementPolicy: podManagementPolicy as RolloutSpec["podManagementPolicy"],
  };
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

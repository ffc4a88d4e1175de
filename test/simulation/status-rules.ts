// What a real API server does with a pod's status: how it applies a patch, and which changes it refuses.
import type { Pod, PodStatus } from "../../core/model/pod";

const LISTS = {
  containerStatuses: "containers",
  initContainerStatuses: "initContainers",
  ephemeralContainerStatuses: "ephemeralContainers",
};

export function patched(status: PodStatus = {}, patch): PodStatus {
  const { conditions: changes = [], "$setElementOrder/conditions": _, ...fields } = JSON.parse(JSON.stringify(patch));
  const kept = (status.conditions ?? []).filter(({ type }) => !changes.some((change) => change.type === type));
  const merged = { ...status, ...fields, conditions: [...kept, ...changes] };
  const withoutDirectives = (_, value) =>
    Array.isArray(value) ? value.filter((item) => !item.$patch) : (value ?? undefined);
  return JSON.parse(JSON.stringify(merged, withoutDirectives));
}

/** The first container that leaves the terminated state although its restart policy does not allow that. */
export function forbiddenTransition(
  { spec }: Pod,
  before: PodStatus = {},
  after: PodStatus = {},
  lists = Object.keys(LISTS),
): string | undefined {
  for (const list of lists) {
    for (const { name, state } of before[list] ?? []) {
      const next = after[list]?.find((one) => one.name === name);
      if (!state.terminated || !next || next.state.terminated) continue;
      const own = spec[LISTS[list]].find((one) => one.name === name).restartPolicy;
      const policy = list === "ephemeralContainerStatuses" ? "Never" : (own ?? spec.restartPolicy);
      if (policy === "Never" || (policy === "OnFailure" && state.terminated.exitCode === 0))
        return `${name} may not be transitioned to non-terminated state`;
    }
  }
  return undefined;
}

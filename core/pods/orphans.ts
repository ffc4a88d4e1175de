import { type ContainerIdentity, SANDBOX_NAME } from "../model/container-config";
import type { DesiredPod } from "../model/record";
import type { ContainerSummary } from "../model/runtime";

/** Pods known only from their containers' labels: enough to name them and to stop them gracefully. */
export function podsFromLabels(summaries: ContainerSummary[]): DesiredPod[] {
  const groups = Map.groupBy(
    summaries.map(({ identity }) => identity),
    ({ podUid }) => podUid,
  );
  return [...groups.values()].flatMap((identities) => (identities[0] ? [podFrom(identities[0], identities)] : []));
}

function podFrom(first: ContainerIdentity, identities: ContainerIdentity[]): DesiredPod {
  const { podUid: uid, podName: name, namespace, source: kind, graceSeconds } = first;
  const names = new Set(identities.map(({ container }) => container).filter((container) => container !== SANDBOX_NAME));
  const spec = {
    containers: [...names].map((container) => ({ name: container })),
    terminationGracePeriodSeconds: graceSeconds,
  };
  return {
    pod: { apiVersion: "v1", kind: "Pod", metadata: { uid, name, namespace }, spec },
    source: { kind, origin: "its containers' labels" },
  };
}

import { type ContainerIdentity, SANDBOX_NAME } from "../model/container-config";
import type { DesiredPod } from "../model/record";
import type { ContainerSummary } from "../model/runtime";

const ORIGIN = "its containers' labels";

export interface Orphan extends DesiredPod {
  /**
   * None of the pod's containers ever started, so removing it loses nothing. An engine leaves such containers when it
   * completes a create after the pod has gone.
   */
  neverStarted: boolean;
}

/**
 * Returns our pods that have containers and no record, as after the loss of the database. The containers' labels are
 * enough to name the pods and to stop them gracefully.
 */
export function orphansAmong(summaries: ContainerSummary[], isKnown: (uid: string) => boolean): Orphan[] {
  const unknown = summaries.filter(({ identity }) => !isKnown(identity.podUid));
  return [...Map.groupBy(unknown, ({ identity }) => identity.podUid).values()].flatMap((group) => {
    const identities = group.map(({ identity }) => identity);
    const neverStarted = group.every(({ state }) => state === "created");
    return identities[0] ? [{ ...podFrom(identities[0], identities), neverStarted }] : [];
  });
}

/** isFromLabels tells whether a pod's spec was made up from its containers' labels, and so names no volumes. */
export function isFromLabels({ source }: Pick<DesiredPod, "source">): boolean {
  return source.origin === ORIGIN;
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
    source: { kind, origin: ORIGIN },
  };
}

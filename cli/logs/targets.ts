import { Failure } from "../../core/lib/errors";
import { allContainers } from "../../core/model/pod";
import type { ContainerRef, PodView, Snapshot } from "../../core/model/view";
import { findContainer, findPod, podsOfWorkload, workloadsNamed } from "../pod-names";

export interface LogTarget extends ContainerRef {
  view: PodView;
}

export interface Selection {
  namespace: string;
  /** A name as it was typed, or a test of labels. */
  pods: string | ((labels: Record<string, string>) => boolean);
  container?: string;
  allContainers: boolean;
}

/** Finds the chosen containers in a snapshot, or throws a `not-found` Failure. */
export type SelectTargets = (snapshot: Snapshot) => LogTarget[];

export function targetSelector(selection: Selection, onNotice: (text: string) => void): SelectTargets {
  const { namespace, pods, container } = selection;
  /** A workload's name stays with the pod that it first stood for, while a pod has that name. */
  let chosen: string | undefined;

  function podsIn(snapshot: Snapshot): PodView[] {
    if (typeof pods === "string") {
      const stays = snapshot.pods.some(
        ({ pod }) => pod.metadata.namespace === namespace && pod.metadata.name === chosen,
      );
      const view = findPod(snapshot, namespace, stays ? `pod/${chosen}` : pods, onNotice);
      chosen = view.pod.metadata.name;
      return [view];
    }
    const matches = snapshot.pods.filter(
      ({ pod: { metadata } }) => metadata.namespace === namespace && pods(metadata.labels ?? {}),
    );
    if (matches.length === 0)
      throw new Failure("not-found", `no pod in namespace "${namespace}" matches the selector.`);
    const withContainer = matches.filter(({ pod }) => allContainers(pod).some(({ name }) => name === container));
    return withContainer.length > 0 ? withContainer : matches;
  }

  return (snapshot) =>
    podsIn(snapshot).flatMap((view) => {
      const containers = selection.allContainers
        ? allContainers(view.pod)
        : [findContainer(view.pod, container, onNotice)];
      return containers.map(({ name }) => ({ namespace, name: view.pod.metadata.name, container: name, view }));
    });
}

export function refOf({ namespace, name, container }: ContainerRef): ContainerRef {
  return { namespace, name, container };
}

/** Labels a container as `kubectl logs --prefix` does. */
export function containerLabel({ name, container }: ContainerRef): string {
  return `pod/${name}/${container}`;
}

/**
 * If the selection is `KIND/NAME` of a workload that has rollouts, this returns a test for whether that workload and
 * its pods are gone.
 */
export function rollingWorkloadEnd(
  { namespace, pods }: Selection,
  snapshot: Snapshot,
): ((later: Snapshot) => boolean) | undefined {
  if (typeof pods !== "string" || !pods.includes("/")) return undefined;
  const [workload] = workloadsNamed(snapshot, namespace, pods);
  if (!workload || workload.job || workload.schedule) return undefined;
  return (later) => workloadsNamed(later, namespace, pods).length + podsOfWorkload(later, workload).length === 0;
}

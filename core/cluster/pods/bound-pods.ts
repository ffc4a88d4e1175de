import { Notifier } from "../../lib/notifier";
import type { BoundPods, KubeClient } from "../../model/cluster";
import { fullName, type ObjectName, type Pod } from "../../model/pod";

/** BoundPodSource follows the pods that the API server has bound to this node. */
export class BoundPodSource implements BoundPods {
  readonly changes = new Notifier<ObjectName>();
  readonly #pods = new Map<string, Pod>();
  #seen = false;

  /** `known` names the pods that an earlier agent had, so that the first list can show them to be gone. */
  follow(client: KubeClient, nodeName: string, known: ObjectName[], signal: AbortSignal): Promise<void> {
    return client.follow<Pod>({
      path: "/api/v1/pods",
      fieldSelector: `spec.nodeName=${nodeName}`,
      signal,
      onList: (pods) => {
        const before = [...(this.#seen ? [] : known), ...this.all().map(({ metadata }) => metadata)];
        this.#pods.clear();
        for (const pod of pods) this.#keep(pod);
        this.#seen = true;
        for (const name of [...before, ...pods.map(({ metadata }) => metadata)]) this.changes.notify(name);
      },
      onEvent: (type, pod) => {
        this.#keep(pod);
        // A forced deletion may come as one event. Its grace period is announced before the pod goes.
        this.changes.notify(pod.metadata);
        if (type !== "DELETED") return;
        this.#pods.delete(fullName(pod.metadata));
        this.changes.notify(pod.metadata);
      },
      // The node reporter logs an outage, so it is not logged here too.
      onError() {},
    });
  }

  get seen(): boolean {
    return this.#seen;
  }

  get(name: ObjectName): Pod | undefined {
    return this.#pods.get(fullName(name));
  }

  all(): Pod[] {
    return [...this.#pods.values()];
  }

  #keep(pod: Pod): void {
    // The items of a list come without their kind.
    const metadata = { ...pod.metadata, managedFields: undefined };
    this.#pods.set(fullName(metadata), { ...pod, apiVersion: "v1", kind: "Pod", metadata });
  }
}

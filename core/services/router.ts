import type { Service } from "../model/manifest";
import { fullName } from "../model/pod";
import type { PodRecord } from "../model/record";
import type { OwnName, PodNetwork, RoutingTable, ServiceRoute } from "../model/routing-table";
import type { ServicesState } from "../model/service";
import type { EndpointObjects } from "./outside-endpoints";
import { ownNameOf, type RoutedPod, routedPod, serviceRoute } from "./routing";
import { selectorsAmong } from "./selection";

type Routes = Pick<RoutingTable, "services" | "ownNames" | "pods">;

/** A Routed is one Service with the pods that it selects, by UID. `route` is absent after one of them has changed. */
interface Routed {
  service: Service;
  pods: Map<string, RoutedPod>;
  route?: ServiceRoute;
}

/**
 * A Router keeps the routes for one set of Services and addresses. A pod's change touches only the Services that select it.
 */
export class Router {
  readonly #services: Routed[];
  readonly #selecting: (pod: RoutedPod["pod"]) => Routed[];
  /** The keys are UIDs. */
  readonly #pods = new Map<string, RoutedPod & { ownName?: OwnName }>();
  /** These are absent after a pod has come, gone or got another sandbox. A change of readiness leaves them. */
  #lists: Pick<Routes, "ownNames" | "pods"> | undefined;

  constructor(
    services: Service[],
    readonly state: ServicesState,
    private readonly objects: EndpointObjects,
    private readonly isAlive: (pod: PodNetwork) => boolean,
  ) {
    this.#services = services
      .filter(({ metadata }) => state.allocations[fullName(metadata)]?.address)
      .map((service) => ({ service, pods: new Map() }));
    this.#selecting = selectorsAmong(this.#services);
  }

  /** `record` is absent if the pod has gone. */
  update(uid: string, record: PodRecord | undefined): void {
    const [before, latest] = [this.#pods.get(uid), routedPod(record)];
    const after = latest && this.isAlive(latest.network) ? latest : undefined;
    const { pod } = after ?? before ?? {};
    if (!pod) return;
    const selecting = this.#selecting(pod);
    if (before && after && Bun.deepEquals(before.network, after.network)) after.network = before.network;
    else this.#lists = undefined;
    const services = selecting.map(({ service }) => service);
    if (after) this.#pods.set(uid, { ...after, ownName: ownNameOf(after, services, this.state) });
    else this.#pods.delete(uid);
    for (const routed of selecting) {
      if (after) routed.pods.set(uid, after);
      else routed.pods.delete(uid);
      routed.route = undefined;
    }
  }

  /** Takes out the pods whose sandboxes have ended, though their records do not say so yet. */
  dropEnded(): void {
    for (const [uid, { network }] of this.#pods) if (!this.isAlive(network)) this.update(uid, undefined);
  }

  routes(): Routes {
    for (const one of this.#services)
      one.route ??= serviceRoute(one.service, this.state, [...one.pods.values()], this.objects);
    this.#lists ??= {
      ownNames: [...this.#pods.values()].flatMap(({ ownName }) => ownName ?? []),
      pods: [...this.#pods.values()].map(({ network }) => network),
    };
    return {
      ...this.#lists,
      services: this.#services.map(({ route }) => route).filter((route) => route !== undefined),
    };
  }
}

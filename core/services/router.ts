import type { Service } from "../model/manifest";
import type { PodRecord } from "../model/record";
import type { OwnName, PodNetwork, RoutingTable, ServiceRoute } from "../model/routing-table";
import type { ServicesState } from "../model/service";
import type { EndpointObjects } from "./outside-endpoints";
import { ownNames, type RoutedPod, routedPod, serviceRoute } from "./routing";
import { selectionAmong } from "./selection";

type Routes = Pick<RoutingTable, "services" | "ownNames" | "pods">;

/**
 * A Router computes the routes for one set of Services and addresses. It recomputes only those whose pods have changed.
 */
export class Router {
  readonly #routed = new WeakMap<PodRecord, RoutedPod | undefined>();
  /** This has each pod from the last call of `routes`, with its OwnNames. */
  readonly #pods = new Map<RoutedPod, OwnName[]>();
  readonly #routes = new Map<Service, ServiceRoute | undefined>();

  constructor(
    private readonly services: Service[],
    readonly state: ServicesState,
    private readonly objects: EndpointObjects,
  ) {}

  routes(records: PodRecord[], isAlive: (pod: PodNetwork) => boolean): Routes {
    const { services, state } = this;
    const pods = records
      .map((record) => this.#routed.getOrInsertComputed(record, routedPod))
      .filter((pod): pod is RoutedPod => pod !== undefined && isAlive(pod.network));
    const present = new Set(pods);
    const come = pods.filter((pod) => !this.#pods.has(pod));
    const gone = [...this.#pods.keys()].filter((pod) => !present.has(pod));

    const names = Map.groupBy(ownNames(services, state, come), ({ pod }) => pod);
    for (const pod of gone) this.#pods.delete(pod);
    for (const pod of come) this.#pods.set(pod, names.get(pod.network) ?? []);

    const [changedOf, podsOf] = [selectionAmong([...come, ...gone]), selectionAmong(pods)];
    for (const service of services) {
      if (this.#routes.has(service) && changedOf(service).length === 0) continue;
      this.#routes.set(service, serviceRoute(service, state, podsOf(service), this.objects));
    }
    return {
      services: [...this.#routes.values()].filter((route) => route !== undefined),
      ownNames: pods.flatMap((pod) => this.#pods.get(pod) ?? []),
      pods: pods.map(({ network }) => network),
    };
  }
}

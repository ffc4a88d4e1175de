import type { ServicePort } from "kubernetes-types/core/v1";
import type { Service } from "../model/manifest";
import { fullName, type Pod } from "../model/pod";
import type { PodRecord } from "../model/record";
import type { PodNetwork } from "../model/routing-table";
import { protocolOf, resolveTarget, selectorOf, targetPortOf } from "../model/service";
import { outsideBackends } from "../services/outside-endpoints";
import { type RoutedPod, routedPod } from "../services/routing";
import { selectionAmong } from "../services/selection";
import type { RecordChange } from "../store/pod-records";
import type { Backend, RouteObjects } from "./plan";

export interface Server {
  /** This is `IP:PORT`. */
  address: string;
  ready: boolean;
  /** An address from an EndpointSlice has no pod. */
  pod?: Pod;
  network?: PodNetwork;
  port: number;
}

interface Selected {
  service: Service;
  selects(pod: Pod): boolean;
  /** The keys are UIDs. */
  pods: Map<string, RoutedPod>;
}

/** Backends knows the pods behind the Services that routes lead to. One pod's change costs no look at the others. */
export class Backends {
  readonly #selected = new Map<string, Selected>();

  constructor(
    private readonly backends: Backend[],
    private readonly objects: RouteObjects,
    records: PodRecord[],
    private readonly isAlive: (pod: RoutedPod) => boolean,
  ) {
    const named = new Set(backends.map(({ service }) => fullName(service)));
    const podsOf = selectionAmong(records.flatMap((record) => routedPod(record) ?? []));
    for (const service of objects.all("Service").filter(({ metadata }) => named.has(fullName(metadata)))) {
      const pods = new Map(podsOf(service).map((pod) => [pod.network.uid, pod]));
      this.#selected.set(fullName(service.metadata), { service, selects: selectorOf(service), pods });
    }
    this.dropDead();
  }

  /** Forgets the pods whose sandboxes have ended, though their records do not say so yet. It returns whether there were any. */
  dropDead(): boolean {
    const selections = [...this.#selected.values()].map(({ pods }) => pods);
    const all = new Map(selections.flatMap((pods) => [...pods]));
    const dead = [...all].filter(([, pod]) => !this.isAlive(pod));
    for (const pods of selections) for (const [uid] of dead) pods.delete(uid);
    return dead.length > 0;
  }

  /** Returns whether a backend's pods have changed. */
  recordChanged({ before, after }: RecordChange): boolean {
    const [was, is] = [routedPod(before), routedPod(after)];
    if (Bun.deepEquals(was, is)) return false;
    let changed = false;
    for (const { selects, pods } of this.#selected.values()) {
      const left = was !== undefined && pods.delete(was.network.uid);
      const joins = is !== undefined && selects(is.pod);
      if (joins) pods.set(is.network.uid, is);
      changed ||= left || joins;
    }
    return changed;
  }

  /** The servers are sorted, so that the same pods always give the same file. */
  serversOf(backend: Backend): Server[] {
    const selected = this.#selected.get(fullName(backend.service));
    if (!selected) return [];
    const { service, pods } = selected;
    const port = servicePort(service, backend);
    const outside = port ? outsideBackends(service, port, this.objects) : [];
    if (outside.length > 0) return outside.map(({ ip, port }) => ({ address: `${ip}:${port}`, port, ready: true }));
    return [...pods.values()]
      .flatMap((pod) => {
        const port = pod.state !== "stopping" && targetPort(service, backend, pod.pod);
        const ready = pod.state === "ready" || (service.spec?.publishNotReadyAddresses ?? false);
        return port ? { address: `${pod.network.ip}:${port}`, port, ready, pod: pod.pod, network: pod.network } : [];
      })
      .sort((a, b) => (a.address < b.address ? -1 : 1));
  }

  /** Returns the pod's ports that routes lead to. */
  portsOf(pod: Pod): number[] {
    return this.backends.flatMap((backend) => {
      const selected = this.#selected.get(fullName(backend.service));
      return (selected?.selects(pod) && targetPort(selected.service, backend, pod)) || [];
    });
  }
}

function servicePort({ spec }: Service, backend: Backend): ServicePort | undefined {
  return spec?.ports?.find((one) => one.port === backend.port && protocolOf(one) === "TCP");
}

function targetPort(service: Service, backend: Backend, pod: Pod): number | undefined {
  const port = servicePort(service, backend);
  return port && resolveTarget(pod, targetPortOf(port), "TCP");
}

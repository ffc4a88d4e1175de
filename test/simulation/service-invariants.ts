import type { Declaration } from "../../core/model/manifest";
import { isReady, type Pod } from "../../core/model/pod";
import type { PodRecord } from "../../core/model/record";
import type { RecordChange } from "../../core/store/pod-records";
import { type Command, keyOf, lasts, type Objects, ordinalOf, ownerOf } from "./app-model";
import type { Machine } from "./machine";
import { podTag } from "./trace";

const serves = ({ deletion, status }: PodRecord): boolean => !deletion && isReady(status);
const tagOf = ({ metadata }: Pod): string => podTag(metadata.name, metadata.uid);
const selects = ({ namespace, object }: Declaration, podNamespace: string, labels?: Record<string, string>): boolean =>
  namespace === podNamespace && object.spec.selector.role === labels?.role;
const selectsPod = (service: Declaration, { metadata }: Pod): boolean =>
  selects(service, metadata.namespace, metadata.labels);

/** ServiceInvariants checks where the kernel sends each Service's connections, and that no edit leaves one without a pod. */
export class ServiceInvariants {
  /** The user has deleted these pods' app, or scaled them away. They need not wait for others. */
  readonly #dismissed = new Set<string>();
  #isCheckDue = false;

  constructor(
    private readonly machine: Machine,
    private readonly objects: () => Objects,
  ) {
    machine.recordChanges.listen((change) => this.#recordChanged(change));
  }

  stored({ mode }: Command, before: Objects, after: Objects): void {
    for (const { pod } of this.#records()) {
      const [was, is] = [before, after].map((objects) => this.#controllerOf(pod, objects)?.object.spec.replicas);
      const isScaledAway = ordinalOf(pod) < was && ordinalOf(pod) >= is;
      const isDeleted = mode === "delete" && ((was && !is) || (before.has(ownerOf(pod)) && !after.has(ownerOf(pod))));
      if (isScaledAway || isDeleted) this.#dismissed.add(pod.metadata.uid);
    }
    this.#checkRoutesSoon();
  }

  #records(): PodRecord[] {
    return this.machine.records?.all() ?? [];
  }

  #services(): Declaration[] {
    return [...this.objects().values()].filter(({ kind }) => kind === "Service");
  }

  /** A workload of another kind takes over the pods of the one whose name it has. */
  #controllerOf(pod: Pod, objects: Objects): Declaration | undefined {
    const name = ownerOf(pod).replace(/^(deployment|statefulset)\//, "");
    return objects.get(ownerOf(pod)) ?? objects.get(`deployment/${name}`) ?? objects.get(`statefulset/${name}`);
  }

  #recordChanged({ before, after }: RecordChange): void {
    this.#checkRoutesSoon();
    if (!after) this.#dismissed.delete(before.pod.metadata.uid);
    if (!before || !serves(before) || !after?.deletion) return;
    const { pod } = after;
    // A pod of a StatefulSet, and one that writes to a claim, must end before its successor starts.
    const mayLeaveGap = pod.spec.volumes || this.#controllerOf(pod, this.objects())?.kind === "StatefulSet";
    if (mayLeaveGap || this.#dismissed.has(pod.metadata.uid)) return;
    for (const service of this.#services().filter((one) => selectsPod(one, pod))) {
      const isWanted = [...this.objects().values()].some(
        (one) => lasts(one) && selects(service, one.namespace, one.object.spec.template.metadata.labels),
      );
      if (isWanted && !this.#records().some((other) => serves(other) && selectsPod(service, other.pod)))
        this.machine.trace.fail(`${tagOf(pod)} is stopped, which leaves ${keyOf(service)} with no ready pod`);
    }
  }

  /** The fake kernel takes no time, so the routes are due before the clock moves. */
  #checkRoutesSoon(): void {
    if (this.#isCheckDue) return;
    this.#isCheckDue = true;
    this.machine.clock.after(0, () => {
      this.#isCheckDue = false;
      const problem = this.machine.running && this.#wrongRoute();
      if (problem) this.machine.trace.fail(problem);
    });
  }

  #wrongRoute(): string | undefined {
    const { dataplane, engine } = this.machine;
    const routes = new Map(dataplane.table?.services.map((route) => [route.name, route]));
    const addresses = new Set(engine.fake.running().map(({ identity, ip }) => `${identity.podUid} ${ip}`));
    for (const service of this.#services()) {
      const name = `${service.namespace}/${service.name}`;
      const backends = routes.get(name)?.ports[0].backends.map(({ pod }) => `${pod.uid} ${pod.ip}`);
      if (!backends) return `${keyOf(service)} has no route`;
      routes.delete(name);
      const ready = this.#records().filter((record) => serves(record) && selectsPod(service, record.pod));
      const expected = ready.map(({ pod, status }) => `${pod.metadata.uid} ${status.podIP}`);
      const wrong = backends.find((backend) => !expected.includes(backend));
      if (wrong) return `${keyOf(service)} leads to ${wrong}, which is no ready pod of its own`;
      const missing = expected.find((backend) => addresses.has(backend) && !backends.includes(backend));
      if (missing) return `${keyOf(service)} does not lead to its ready pod ${missing}`;
    }
    return routes.size > 0 ? `the route of ${[...routes.keys()]} is left behind` : undefined;
  }
}

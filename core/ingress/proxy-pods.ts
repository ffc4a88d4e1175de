import { isReady } from "../model/pod";
import { anyRunning, type PodRecord } from "../model/record";
import { FRONT_DOOR, isProxy } from "../model/route";
import { objectKey } from "../sources/entry";
import type { PodRecords } from "../store/pod-records";
import { SYSTEM_NAMESPACE } from "../system/objects";
import type { WorkloadManager } from "../workloads/manager";
import type { ProxyPod } from "./certificates/certificates";
import { proxyContainerOf } from "./part";

export const PROXY = { namespace: SYSTEM_NAMESPACE, name: FRONT_DOOR };
export const PROXY_KEY = objectKey("Deployment", PROXY);

export interface ProxyPodsDeps {
  records: Pick<PodRecords, "all" | "get" | "changes">;
  workloads: Pick<WorkloadManager, "view" | "restart">;
  /** It resolves when the Services' rules follow the records, with whether ports 80 and 443 are open. */
  arePortsOpen(): Promise<boolean>;
}

/** ProxyPods tells `Certificates` which proxies there are, and which one an authority's challenge would reach. */
export class ProxyPods {
  readonly #uids: Set<string>;
  #reachable: string | undefined;

  constructor(private readonly deps: ProxyPodsDeps) {
    this.#uids = new Set(
      deps.records
        .all()
        .filter(isProxy)
        .map(({ pod }) => pod.metadata.uid),
    );
    deps.records.changes.listen(({ before, after }) => {
      if (after && isProxy(after)) this.#uids.add(after.pod.metadata.uid);
      else if (!after) this.#uids.delete(before?.pod.metadata.uid ?? "");
    });
  }

  list(): ProxyPod[] {
    const settled = this.#reachable && this.#sole() === this.#reachable ? this.#reachable : undefined;
    return this.#records().map((record) => {
      const { uid } = record.pod.metadata;
      return { uid, container: proxyContainerOf(record), isSettled: uid === settled };
    });
  }

  /** check waits for the rules that lead to a proxy which is newly alone and ready. It returns whether there is one. */
  async check(): Promise<boolean> {
    // A listener of the records must not ask the workloads.
    await Promise.resolve();
    const sole = this.#sole();
    if (sole === this.#reachable) return false;
    this.#reachable = undefined;
    if (sole === undefined || !(await this.deps.arePortsOpen()) || sole !== this.#sole()) return false;
    this.#reachable = sole;
    return true;
  }

  replace(): void {
    this.deps.workloads.restart([{ key: PROXY_KEY }]);
  }

  #records(): PodRecord[] {
    return [...this.#uids].flatMap((uid) => this.deps.records.get(uid) ?? []);
  }

  /** #sole returns the UID of the one proxy that runs, if it is ready and no rollout is under way. */
  #sole(): string | undefined {
    const [record, ...others] = this.#records().filter(anyRunning);
    if (!record || others.length > 0 || !isReady(record.status)) return undefined;
    const { uid } = record.pod.metadata;
    const wanted = this.deps.workloads.view(PROXY_KEY)?.pods ?? [];
    return wanted.length > 0 && wanted.every((pod) => pod.uid === uid && pod.upToDate) ? uid : undefined;
  }
}

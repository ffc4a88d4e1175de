import { Notifier } from "../lib/notifier";
import { type ClusterLink, isMirror } from "../model/cluster";
import type { SourceKind } from "../model/manifest";
import { allContainerStatuses, type ObjectName, type Pod } from "../model/pod";
import { type DesiredPod, reportedIn } from "../model/record";
import type { AdoptedPods } from "./adopted-pods";

/** The pods that manifests want now, under the names that they were written with. */
export interface LocalPods {
  readonly changes: Notifier<ObjectName>;
  pod(name: ObjectName): DesiredPod | undefined;
  pods(): DesiredPod[];
}

export interface DesiredOptions {
  local: LocalPods;
  /** Whether files, or URLs, have been read whole. */
  seen(kind: SourceKind): boolean;
  cluster?: Pick<ClusterLink, "bound" | "unsupported">;
  /** On a node of a cluster, manifest pods are called NAME-NODE, as their mirrors must be. */
  nameSuffix: string;
  adopted?: AdoptedPods;
}

/** Every pod that should be on this node, from manifests and from the API server, under the name that it runs as. */
export class DesiredPods {
  readonly changes = new Notifier<ObjectName>();

  constructor(private readonly options: DesiredOptions) {
    options.local.changes.listen((name) => this.changes.notify(this.runningName(name)));
    options.cluster?.bound.changes.listen((name) => this.changes.notify(name));
  }

  get(name: ObjectName): DesiredPod | undefined {
    const written = this.writtenName(name);
    const local = written && this.options.local.pod(written);
    if (local) return this.#renamed(local);
    const bound = this.options.cluster?.bound.get(name);
    return bound && !isMirror(bound) ? this.#fromApi(bound) : undefined;
  }

  all(): DesiredPod[] {
    const { local, cluster } = this.options;
    const bound = (cluster?.bound.all() ?? []).filter((pod) => !isMirror(pod));
    return [...local.pods().map((desired) => this.#renamed(desired)), ...bound.map((pod) => this.#fromApi(pod))];
  }

  /** Returns true once all sources of this kind have been read. Until then, a pod that is absent may still be wanted. */
  seen(kind: SourceKind): boolean {
    return kind === "api" ? (this.options.cluster?.bound.seen ?? false) : this.options.seen(kind);
  }

  runningName({ namespace, name }: ObjectName): ObjectName {
    return { namespace, name: name + this.options.nameSuffix };
  }

  writtenName({ namespace, name }: ObjectName): ObjectName | undefined {
    const { nameSuffix } = this.options;
    return name.endsWith(nameSuffix) ? { namespace, name: name.slice(0, name.length - nameSuffix.length) } : undefined;
  }

  #renamed(desired: DesiredPod): DesiredPod {
    if (this.options.nameSuffix === "") return desired;
    const { pod } = desired;
    const renamed = { ...desired, pod: { ...pod, metadata: { ...pod.metadata, ...this.runningName(pod.metadata) } } };
    return this.options.adopted?.apply(renamed) ?? renamed;
  }

  #fromApi(bound: Pod): DesiredPod {
    const { status, ...rest } = bound;
    // What changes with every write to the pod stays out of its record.
    const { resourceVersion: _, deletionTimestamp, deletionGracePeriodSeconds, ...metadata } = bound.metadata;
    const pod = { ...rest, metadata };
    const { phase, reason, message, conditions = [] } = status ?? {};
    const gates = pod.spec.readinessGates?.map(({ conditionType: type }) => ({
      type,
      status: conditions.find((condition) => condition.type === type)?.status,
    }));
    return {
      pod,
      source: { kind: "api", origin: "the API server" },
      unsupported: this.options.cluster?.unsupported(pod),
      gates,
      reported: reportedIn(status),
      reportedSizes: allContainerStatuses(status).flatMap(({ name, resources }) =>
        resources ? { name, resources } : [],
      ),
      ended: phase === "Succeeded" || phase === "Failed" ? { phase, reason, message } : undefined,
      deletionGraceSeconds: deletionTimestamp ? (deletionGracePeriodSeconds ?? 0) : undefined,
    };
  }
}

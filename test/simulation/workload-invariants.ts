import { type Clock, SECOND } from "../../core/lib/clock";
import { SANDBOX_NAME } from "../../core/model/container-config";
import type { Declaration } from "../../core/model/manifest";
import { isReady, type Pod, WORKLOAD_ANNOTATION } from "../../core/model/pod";
import { holdsName, type PodRecord } from "../../core/model/record";
import type { StoredManifest } from "../../core/model/store";
import { keyOf as catalogKeyOf } from "../../core/sources/entry";
import type { RecordChange } from "../../core/store/pod-records";
import type { FakeContainer } from "../support/fake-container";
import { keyOf, ordinalOf as ordinalOfPod, ownerOf, podSpecOf } from "./app-model";
import { containerTag, podTag, type Trace } from "./trace";

/** A pod that has been ready for this long is available under any settings that the simulation uses. */
const SURELY_AVAILABLE_MS = 5 * SECOND;

const workloadOf = ({ pod }: PodRecord) => pod.metadata.annotations?.[WORKLOAD_ANNOTATION];
const ordinalOf = ({ pod }: PodRecord) => ordinalOfPod(pod);
/** A Deployment takes over the pods of a StatefulSet with its name, and the other way round. */
const familyOf = ({ pod }: PodRecord) => ownerOf(pod).replace(/^(deployment|statefulset)\//, "");
const versionOf = (key: string, { subdomain }: Pod["spec"]) => `${key} ${subdomain}`;
const serves = (record: PodRecord) => !record.deletion && isReady(record.status);

/** Holds the controllers to their manifests, with arithmetic of its own. */
export class WorkloadInvariants {
  /** The runs that may not begin again: a Job's by UID, with its version, and a schedule's by name. */
  readonly #spent = new Map<string, string | undefined>();
  /** The pods that were within `replicas` at some time. Scaling down may take them whatever the others do. */
  readonly #replicas = new Set<string>();
  #declarations: Declaration[] = [];
  #prefixes: Record<string, string> = {};
  readonly #readySince = new Map<string, number>();

  constructor(
    private readonly clock: Clock,
    private readonly trace: Trace,
  ) {}

  changed({ before, after }: RecordChange, all: PodRecord[]): void {
    const record = after ?? before;
    const label = workloadOf(record);
    if (!label) return;
    const { uid, name } = record.pod.metadata;
    const fail = (message: string) => this.trace.fail(`${podTag(name, uid)} ${message}`);
    const workload = this.#declarations.find(
      (one) => keyOf(one) === ownerOf(record.pod) && this.#names(one, name),
    )?.object;
    const siblings = all.filter((other) => familyOf(other) === familyOf(record) && other.pod.metadata.uid !== uid);
    // A failed pod's next try has the same name.
    const isOver = !after && !all.some(({ pod }) => pod.metadata.name === name && pod.metadata.uid !== uid);
    if (isOver && label.startsWith("cronjob") && !name.includes("run")) this.#spent.set(name, undefined);
    if (!after) this.#replicas.delete(uid);
    if (!after || !workload) return;
    const { kind, spec } = workload;
    const replicas = spec.replicas ?? 1;
    const starts = after.stage === "active" && before?.stage === "waiting" && !after.sandbox;

    if (kind === "CronJob") {
      const rival = starts && spec.concurrencyPolicy !== "Allow" && siblings.find(holdsName);
      if (rival) fail(`starts beside ${rival.pod.metadata.name}`);
      return;
    }
    if (kind === "Job") return;
    for (const one of [after, ...siblings]) if (ordinalOf(one) < replicas) this.#replicas.add(one.pod.metadata.uid);
    const readyMs = this.clock.now() - (this.#readySince.get(uid) ?? this.clock.now());
    if (!serves(after)) this.#readySince.delete(uid);
    else if (!this.#readySince.has(uid)) this.#readySince.set(uid, this.clock.now());

    if (spec.strategy?.type === "Recreate") return;
    const takenDown = before && serves(before) && after.deletion && readyMs >= SURELY_AVAILABLE_MS;
    const scaledAway = ordinalOf(after) >= replicas && (this.#replicas.has(uid) || spec.paused);
    const floor = replicas - (kind === "StatefulSet" ? 1 : spec.strategy?.rollingUpdate?.maxUnavailable);
    const left = siblings.filter(serves).length;
    if (takenDown && !scaledAway && left < floor)
      fail(`is stopped, which leaves ${left} ready of the ${floor} that must be`);
  }

  /** A workload that comes back beside a namesake gets another prefix, and does not adopt its earlier pods. */
  #names(workload: Declaration, podName: string): boolean {
    const prefix = this.#prefixes[catalogKeyOf(workload)];
    return prefix === undefined || podName.startsWith(`${prefix}-`);
  }

  stored({ pod, outcome, deletion }: PodRecord): void {
    const { metadata } = pod;
    const label = metadata.annotations?.[WORKLOAD_ANNOTATION];
    if (label?.startsWith("job") && outcome?.phase === "Succeeded" && !deletion)
      this.#spent.set(metadata.uid, versionOf(ownerOf(pod), pod.spec));
    if (label?.startsWith("cronjob") && outcome && !metadata.name.includes("run"))
      this.#spent.set(outcome.phase === "Succeeded" ? metadata.name : metadata.uid, undefined);
  }

  manifestsStored(manifests: StoredManifest[]): void {
    const jobs = () =>
      this.#declarations.filter(({ kind }) => kind === "Job").map((one) => versionOf(keyOf(one), podSpecOf(one)));
    const before = jobs();
    this.#declarations = manifests.flatMap(({ declarations }) => declarations);
    this.#prefixes = Object.assign({}, ...manifests.map(({ podPrefixes }) => podPrefixes));
    // A Job that was deleted or replaced may run anew when it is put back.
    const added = jobs().filter((version) => !before.includes(version));
    for (const [uid, version] of this.#spent) if (added.includes(version)) this.#spent.delete(uid);
  }

  /** The agent asks for a container. */
  creates({ identity }: Pick<FakeContainer, "identity">): void {
    if (identity.container === SANDBOX_NAME) return;
    if (this.#spent.has(identity.podUid) || this.#spent.has(identity.podName)) {
      this.trace.fail(`${containerTag(identity)} runs an index or a scheduled time again`);
    }
  }
}

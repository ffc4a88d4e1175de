import { BoundPodSource } from "../../core/cluster/pods/bound-pods";
import { statusPatch } from "../../core/cluster/pods/status-patch";
import { type Clock, SECOND, timestamp } from "../../core/lib/clock";
import { Notifier } from "../../core/lib/notifier";
import type { ApiFollower, ClusterLink, KubeClient } from "../../core/model/cluster";
import { isFinished, type Pod } from "../../core/model/pod";
import type { PodRecords } from "../../core/store/pod-records";
import type { Life } from "./life";
import type { Random } from "./random";
import { forbiddenTransition, patched } from "./status-rules";
import { podTag, type Trace } from "./trace";

const NO_OBJECTS = { configMap: () => undefined, secret: () => undefined, claim: () => undefined };

/** The pods bound to the node. It also plays the status writer: it validates statuses and completes deletions. */
export class ApiServer {
  readonly pods = new Map<string, Pod>();
  #link: { life: Life; follower: ApiFollower<Pod>; records: PodRecords; watching: boolean } | undefined;
  #readsSoon: Life | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly random: Random,
    private readonly trace: Trace,
  ) {}

  join(life: Life, records: PodRecords): ClusterLink {
    const bound = new BoundPodSource();
    const follow = async (follower: ApiFollower<Pod>) => {
      this.#link = { life, follower, records, watching: true };
    };
    const known = records.all().map(({ pod }) => pod.metadata);
    bound.follow({ follow } as KubeClient, "node", known, life.signal);
    this.interrupt();
    records.changes.listen(({ after }) => {
      if (after?.source.kind !== "api") return;
      // However short-lived a status is, it may be the one that gets written.
      const pod = this.pods.get(after.pod.metadata.name);
      if (pod && life.alive && this.#link?.watching && this.random.chance(0.5)) this.#writeStatus(pod);
      this.#readStatusesSoon(life);
    });
    return {
      bound,
      objects: { changes: new Notifier(), track() {}, untrack() {}, async loaded() {}, lookupFor: () => NO_OBJECTS },
      unsupported: () => undefined,
      labels: () => ({}),
      extendedResources: () => ({}),
      connection: () => ({ server: "simulated" }),
    };
  }

  /** The node hears nothing for a while, and then lists. */
  interrupt(): void {
    const link = this.#link;
    if (!link?.watching) return;
    link.watching = false;
    link.life.clock.after(this.random.duration(40 * SECOND), () => {
      this.trace.note("agent", "lists its API pods");
      link.watching = true;
      link.follower.onList([...this.pods.values()]);
      this.#readStatusesSoon(link.life);
    });
  }

  put(pod: Pod): void {
    const type = this.pods.has(pod.metadata.name) ? "MODIFIED" : "ADDED";
    this.pods.set(pod.metadata.name, pod);
    this.#send(type, pod);
  }

  /** With no grace period the pod goes at once. */
  delete(pod: Pod, seconds: number): void {
    if (seconds > (pod.metadata.deletionGracePeriodSeconds ?? seconds)) return;
    const deletionTimestamp = timestamp(this.clock.now() + seconds * SECOND);
    const deleted = { ...pod, metadata: { ...pod.metadata, deletionTimestamp, deletionGracePeriodSeconds: seconds } };
    if (seconds > 0) {
      this.put(deleted);
    } else {
      this.pods.delete(pod.metadata.name);
      this.#send("DELETED", deleted);
    }
  }

  #send(type: "ADDED" | "MODIFIED" | "DELETED", pod: Pod): void {
    if (this.#link?.watching && this.#link.life.alive) this.#link.follower.onEvent(type, pod);
  }

  #writeStatus(pod: Pod): Pod {
    const { name, uid } = pod.metadata;
    const record = this.#link?.records.get(uid);
    const patch = record && statusPatch(record, pod.status);
    if (!patch) return pod;
    const written = { ...pod, status: patched(pod.status, patch) };
    const refusal = forbiddenTransition(pod, pod.status, written.status);
    if (refusal) this.trace.fail(`the API server refuses the status of ${podTag(name, uid)}: ${refusal}`);
    this.pods.set(name, written);
    return written;
  }

  #readStatusesSoon(life: Life): void {
    if (this.#readsSoon === life) return;
    this.#readsSoon = life;
    life.clock.after(this.random.duration(5 * SECOND), () => {
      this.#readsSoon = undefined;
      for (const stored of [...this.pods.values()]) {
        if (!life.alive || !this.#link?.watching) return;
        const pod = this.#writeStatus(stored);
        const { name, uid, deletionTimestamp } = pod.metadata;
        const { status, stage } = this.#link.records.get(uid) ?? {};
        if (deletionTimestamp && stage === "stopped" && isFinished(status)) {
          this.trace.note("agent", `completes the deletion of ${podTag(name, uid)}`);
          this.delete(pod, 0);
        } else {
          this.#send("MODIFIED", pod);
        }
      }
    });
  }
}

import { BoundPodSource } from "../../core/cluster/pods/bound-pods";
import { type Clock, SECOND, timestamp } from "../../core/lib/clock";
import { Notifier } from "../../core/lib/notifier";
import type { ApiFollower, ClusterLink, KubeClient } from "../../core/model/cluster";
import { isFinished, type Pod } from "../../core/model/pod";
import type { PodRecords } from "../../core/store/pod-records";
import type { Life } from "./life";
import type { Random } from "./random";
import { podTag, type Trace } from "./trace";

const NO_OBJECTS = { configMap: () => undefined, secret: () => undefined, claim: () => undefined };

/** The pods bound to the node. It also plays the status writer: it learns final phases and completes deletions. */
export class ApiServer {
  readonly pods = new Map<string, Pod>();
  #link: { life: Life; follower: ApiFollower<Pod>; records: PodRecords; watching: boolean } | undefined;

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
      if (after?.source.kind === "api" && isFinished(after.status)) this.#readStatusesSoon(life);
    });
    return {
      bound,
      objects: { changes: new Notifier(), track() {}, untrack() {}, async loaded() {}, lookupFor: () => NO_OBJECTS },
      unsupported: () => undefined,
      labels: () => ({}),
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

  #readStatusesSoon(life: Life): void {
    life.clock.after(this.random.duration(5 * SECOND), () => {
      if (!this.#link?.watching) return;
      for (const pod of [...this.pods.values()]) {
        const { name, uid, deletionTimestamp } = pod.metadata;
        const { status, stage } = this.#link.records.get(uid) ?? {};
        if (!life.alive || !isFinished(status)) continue;
        if (deletionTimestamp && stage === "stopped") {
          this.trace.note("agent", `completes the deletion of ${podTag(name, uid)}`);
          this.delete(pod, 0);
        } else if (!pod.status) {
          this.put({ ...pod, status: { phase: status?.phase, reason: status?.reason, message: status?.message } });
        }
      }
    });
  }
}

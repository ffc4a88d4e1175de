import { type Clock, SECOND, sleep } from "../../lib/clock";
import { messageOf } from "../../lib/errors";
import type { Logger } from "../../lib/logger";
import { Notifier } from "../../lib/notifier";
import { ApiError, type ClusterObjects, isApiError, type KubeClient } from "../../model/cluster";
import type { ObjectLookup } from "../../model/manifest";
import { fullName, type Pod } from "../../model/pod";
import type { Obstacle } from "../../model/pod-setup";
import type { Store } from "../../model/store";
import { obstacleFrom, sandboxError } from "../../podspec/setup-errors";
import {
  claimNeed,
  dataNeed,
  describeNeed,
  type Need,
  pullSecretNeeds,
  requiredNeeds,
  serviceNeeds,
  tokenNeed,
} from "./dependencies";
import { type Answer, type Answers, runFeed } from "./watchers";

/** How long a new pod's worker waits for a first answer before its status says what it is waiting for. */
const PATIENCE_MS = 2 * SECOND;

export interface ClusterObjectsOptions {
  client: KubeClient;
  store: Pick<Store, "records" | "heard" | "heardKeys" | "putHeard" | "dropHeard">;
  clock: Clock;
  logger: Logger;
  nodeName: string;
  signal: AbortSignal;
}

/** One need, and what is known of it. */
interface Subject {
  need: Need;
  podUids: Set<string>;
  /** Undefined until it is heard. It outlasts any error. */
  answer: Answer | undefined;
  /** Of the last try. */
  error?: unknown;
  unsaved?: boolean;
  /** Aborts when a pod should wait no longer for the first answer. */
  waiting: AbortController;
  waited: Promise<void>;
  feeding: AbortController;
}

export function clusterObjects(options: ClusterObjectsOptions): ClusterObjects {
  return new ObjectCache(options);
}

class ObjectCache implements ClusterObjects {
  readonly changes = new Notifier<string>();
  readonly #subjects = new Map<string, Subject>();
  readonly #byPod = new Map<string, Set<Subject>>();

  constructor(private readonly options: ClusterObjectsOptions) {
    const { store, signal } = options;
    // An agent may have been killed between a pod's end and the removal of what it needed.
    const live = store
      .records()
      .filter(({ source, stage }) => source.kind === "api" && stage !== "stopped" && stage !== "purging");
    const needed = new Set(live.flatMap(({ pod }) => needsOf(pod).map(({ key }) => key)));
    for (const key of store.heardKeys()) if (!needed.has(key)) this.#write(() => store.dropHeard(key));
    signal.addEventListener("abort", () => this.#subjects.forEach(stop));
  }

  track(pod: Pod): void {
    const { uid } = pod.metadata;
    if (this.#byPod.has(uid) || this.options.signal.aborted) return;
    const subjects = new Set(needsOf(pod).map((need) => this.#subjects.get(need.key) ?? this.#open(need, pod)));
    this.#byPod.set(uid, subjects);
    for (const { podUids } of subjects) podUids.add(uid);
  }

  untrack(podUid: string): void {
    for (const subject of this.#byPod.get(podUid) ?? []) {
      subject.podUids.delete(podUid);
      if (subject.podUids.size > 0) continue;
      stop(subject);
      this.#subjects.delete(subject.need.key);
      this.#write(() => this.options.store.dropHeard(subject.need.key));
    }
    this.#byPod.delete(podUid);
  }

  async loaded(pod: Pod): Promise<Obstacle | undefined> {
    await Promise.all([...(this.#byPod.get(pod.metadata.uid) ?? [])].map(({ waited }) => waited));
    return obstacleFrom(() => {
      for (const need of requiredNeeds(pod)) this.#answer(need);
    });
  }

  lookupFor(pod: Pod): ObjectLookup {
    return {
      configMap: ({ namespace, name }) =>
        this.#answer<"ConfigMap">(dataNeed("ConfigMap", namespace, name)) ?? undefined,
      secret: ({ namespace, name }) => {
        const need = dataNeed("Secret", namespace, name);
        const unheard = this.#subjects.get(need.key)?.answer === undefined;
        if (unheard && !requiredNeeds(pod).some(({ key }) => key === need.key)) return undefined;
        return this.#answer<"Secret">(need) ?? undefined;
      },
      claim: () => undefined,
      claimedVolume: (name) => this.#answer<"claim">(claimNeed(pod, name)),
      token: (projection) => this.#answer<"token">(tokenNeed(pod, projection)).text,
      linkedServices: () => serviceNeeds(pod).flatMap((need) => this.#answer<"Services">(need)),
    };
  }

  #answer<Kind extends Need["kind"]>(need: Need): Answers[Kind] {
    const { answer, error } = this.#subjects.get(need.key) ?? {};
    if (answer !== undefined) return answer as Answers[Kind];
    const cause = error === undefined ? "the API server has not answered yet" : messageOf(error);
    throw sandboxError(`cannot get ${describeNeed(need)}: ${cause}`);
  }

  #open(need: Need, pod: Pod): Subject {
    const { client, clock, nodeName, store } = this.options;
    const waiting = new AbortController();
    const subject: Subject = {
      need,
      podUids: new Set(),
      answer: store.heard(need.key) as Answer | undefined,
      waiting,
      waited: sleep(clock, PATIENCE_MS, waiting.signal),
      feeding: new AbortController(),
    };
    this.#subjects.set(need.key, subject);
    void subject.waited.then(() => waiting.abort());
    const { signal } = subject.feeding;
    void runFeed(need, pod, {
      ...{ client, clock, nodeName, signal, stored: subject.answer },
      onAnswer: (answer) => signal.aborted || this.#heard(subject, answer),
      onError: (error) => signal.aborted || this.#failed(subject, pod, error),
    });
    return subject;
  }

  #heard(subject: Subject, answer: Answer): void {
    const { need, answer: before } = subject;
    const changed = !Bun.deepEquals(before, answer);
    subject.answer = answer;
    subject.error = undefined;
    subject.waiting.abort();
    if (changed || subject.unsaved) subject.unsaved = !this.#write(() => this.options.store.putHeard(need.key, answer));
    // Variables are read when a container is created, so only a pod that lacked the list need hear of it.
    if (!changed || (need.kind === "Services" && before !== undefined)) return;
    this.#announce(subject);
  }

  #announce({ podUids }: Subject): void {
    for (const uid of [...podUids]) this.changes.notify(uid);
  }

  #failed(subject: Subject, pod: Pod, error: unknown): void {
    const { need, answer } = subject;
    // A pod with no answer shows why in its status, and an outage is told of once for the node.
    if (answer !== undefined && error instanceof ApiError && !(subject.error instanceof ApiError)) {
      const message = `cannot refresh ${describeNeed(need)}, and keeps the last one: ${error.message}`;
      const owner = need.kind === "token" ? { pod: fullName(pod.metadata) } : { namespace: need.namespace };
      this.options.logger.warn(message, { ...owner, reason: "FailedRefresh" });
    }
    const hasNewCause = subject.waiting.signal.aborted && messageOf(subject.error) !== messageOf(error);
    subject.error = error;
    if (answer === undefined && hasNewCause) this.#announce(subject);
    // The authorizer learns of a pod a moment after its node does.
    if (!isApiError(error, 403)) subject.waiting.abort();
  }

  #write(change: () => void): boolean {
    try {
      change();
      return true;
    } catch (error) {
      const message = `cannot store what pods need from the API server, and carries on from memory: ${messageOf(error)}`;
      this.options.logger.warn(message, { reason: "StoreFailed" });
      return false;
    }
  }
}

function needsOf(pod: Pod): Need[] {
  return [...requiredNeeds(pod), ...pullSecretNeeds(pod)];
}

function stop({ feeding, waiting }: Subject): void {
  feeding.abort();
  waiting.abort();
}

import { SECOND, sleep } from "../../lib/clock";
import { messageOf } from "../../lib/errors";
import { Notifier } from "../../lib/notifier";
import { ApiError, type ClusterObjects, isApiError } from "../../model/cluster";
import type { ObjectLookup } from "../../model/manifest";
import { fullName, type Pod } from "../../model/pod";
import type { WaitingReason } from "../../model/pod-setup";
import { hasStopped } from "../../model/record";
import { traitsOf } from "../../model/source-traits";
import type { Store } from "../../model/store";
import { sandboxError, waitingReasonFrom } from "../../podspec/setup-errors";
import type { ClusterDeps } from "../deps";
import {
  claimDependency,
  type Dependency,
  dataDependency,
  describeDependency,
  pullSecretDependencies,
  requiredDependencies,
  runtimeClassDependency,
  serviceDependencies,
  tokenDependency,
} from "./dependencies";
import { type Answer, type Answers, runWatcher } from "./watchers";

/** A new pod's worker waits this long for a first answer before its status says what it is waiting for. */
const PATIENCE_MS = 2 * SECOND;

export interface ClusterObjectsOptions extends ClusterDeps {
  store: Pick<Store, "records" | "cachedObject" | "cachedObjectKeys" | "putCachedObject" | "dropCachedObject">;
}

/** A CacheEntry is one dependency, and what is known of it. */
interface CacheEntry {
  dependency: Dependency;
  podUids: Set<string>;
  /** The answer is undefined until the first one comes. A later error does not clear it. */
  answer: Answer | undefined;
  /** The last request failed with this error. */
  error?: unknown;
  unsaved?: boolean;
  /** This aborts when a pod should wait no longer for the first answer. */
  waiting: AbortController;
  waited: Promise<void>;
  watching: AbortController;
}

export class ObjectCache implements ClusterObjects {
  readonly changes = new Notifier<string>();
  readonly #entries = new Map<string, CacheEntry>();
  readonly #byPod = new Map<string, Set<CacheEntry>>();

  constructor(private readonly options: ClusterObjectsOptions) {
    const { store, signal } = options;
    // An agent may have been killed between a pod's end and the removal of what it needed.
    const live = store.records().filter((record) => traitsOf(record).objects === "cluster" && !hasStopped(record));
    const needed = new Set(live.flatMap(({ pod }) => dependenciesOf(pod).map(({ key }) => key)));
    for (const key of store.cachedObjectKeys()) if (!needed.has(key)) this.#write(() => store.dropCachedObject(key));
    signal.addEventListener("abort", () => this.#entries.forEach(stop));
  }

  track(pod: Pod): void {
    const { uid } = pod.metadata;
    if (this.options.signal.aborted) return;
    const entries = this.#byPod.getOrInsert(uid, new Set());
    for (const dependency of dependenciesOf(pod))
      entries.add(this.#entries.get(dependency.key) ?? this.#open(dependency, pod));
    for (const { podUids } of entries) podUids.add(uid);
  }

  untrack(podUid: string): void {
    for (const entry of this.#byPod.get(podUid) ?? []) {
      entry.podUids.delete(podUid);
      if (entry.podUids.size > 0) continue;
      stop(entry);
      this.#entries.delete(entry.dependency.key);
      this.#write(() => this.options.store.dropCachedObject(entry.dependency.key));
    }
    this.#byPod.delete(podUid);
  }

  async loaded(pod: Pod): Promise<WaitingReason | undefined> {
    await Promise.all([...(this.#byPod.get(pod.metadata.uid) ?? [])].map(({ waited }) => waited));
    return waitingReasonFrom(() => {
      for (const dependency of requiredDependencies(pod)) this.#answer(dependency);
    });
  }

  lookupFor(pod: Pod): ObjectLookup {
    return {
      configMap: ({ namespace, name }) =>
        this.#answer<"ConfigMap">(dataDependency("ConfigMap", namespace, name)) ?? undefined,
      secret: ({ namespace, name }) => {
        const dependency = dataDependency("Secret", namespace, name);
        const uncached = this.#entries.get(dependency.key)?.answer === undefined;
        if (uncached && !requiredDependencies(pod).some(({ key }) => key === dependency.key)) return undefined;
        return this.#answer<"Secret">(dependency) ?? undefined;
      },
      claim: () => undefined,
      claimedVolume: (name) => this.#answer<"claim">(claimDependency(pod, name)),
      token: (projection) => this.#answer<"token">(tokenDependency(pod, projection)).text,
      runtimeHandler: () => {
        const dependency = runtimeClassDependency(pod);
        return dependency && this.#answer<"RuntimeClass">(dependency).handler;
      },
      linkedServices: () => serviceDependencies(pod).flatMap((dependency) => this.#answer<"Services">(dependency)),
    };
  }

  #answer<Kind extends Dependency["kind"]>(dependency: Dependency): Answers[Kind] {
    const { answer, error } = this.#entries.get(dependency.key) ?? {};
    if (answer !== undefined) return answer as Answers[Kind];
    const cause = error === undefined ? "the API server has not answered yet" : messageOf(error);
    throw sandboxError(`cannot get ${describeDependency(dependency)}: ${cause}`);
  }

  #open(dependency: Dependency, pod: Pod): CacheEntry {
    const { client, clock, loops, nodeName, store } = this.options;
    const waiting = new AbortController();
    const entry: CacheEntry = {
      dependency,
      podUids: new Set(),
      answer: store.cachedObject(dependency.key) as Answer | undefined,
      waiting,
      waited: sleep(clock, PATIENCE_MS, waiting.signal),
      watching: new AbortController(),
    };
    this.#entries.set(dependency.key, entry);
    void entry.waited.then(() => waiting.abort());
    const { signal } = entry.watching;
    loops.keep(`follows ${describeDependency(dependency)}`, signal, () =>
      runWatcher(dependency, pod, {
        ...{ client, clock, nodeName, signal, stored: entry.answer },
        onAnswer: (answer) => signal.aborted || this.#answered(entry, answer),
        onError: (error) => signal.aborted || this.#failed(entry, pod, error),
      }),
    );
    return entry;
  }

  #answered(entry: CacheEntry, answer: Answer): void {
    const { dependency, answer: before } = entry;
    const changed = !Bun.deepEquals(before, answer);
    entry.answer = answer;
    entry.error = undefined;
    entry.waiting.abort();
    if (changed || entry.unsaved)
      entry.unsaved = !this.#write(() => this.options.store.putCachedObject(dependency.key, answer));
    // Services' variables are read when a container is created, so only a pod that still lacked the list is notified.
    if (!changed || (dependency.kind === "Services" && before !== undefined)) return;
    this.#announce(entry);
  }

  #announce({ podUids }: CacheEntry): void {
    for (const uid of [...podUids]) this.changes.notify(uid);
  }

  #failed(entry: CacheEntry, pod: Pod, error: unknown): void {
    const { dependency, answer } = entry;
    // Only a refused refresh is logged. A pod with no answer shows why in its status, and the node reports an outage.
    if (answer !== undefined && error instanceof ApiError && !(entry.error instanceof ApiError)) {
      const message = `cannot refresh ${describeDependency(dependency)}, and keeps the last one: ${error.message}`;
      const owner = dependency.kind === "token" ? { pod: fullName(pod.metadata) } : { namespace: dependency.namespace };
      this.options.logger.warn(message, { ...owner, reason: "FailedRefresh" });
    }
    const hasNewCause = entry.waiting.signal.aborted && messageOf(entry.error) !== messageOf(error);
    entry.error = error;
    if (answer === undefined && hasNewCause) this.#announce(entry);
    // A 403 or 404 does not end the wait. The authorizer and admission learn of a pod a moment after its node does, and
    // its ephemeral claims come later.
    if (!isApiError(error, 403, 404)) entry.waiting.abort();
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

function dependenciesOf(pod: Pod): Dependency[] {
  return [...requiredDependencies(pod), ...pullSecretDependencies(pod)];
}

function stop({ watching, waiting }: CacheEntry): void {
  watching.abort();
  waiting.abort();
}

import { Failure } from "../../../core/lib/errors";
import type { Logger } from "../../../core/lib/logger";
import { Loops } from "../../../core/lib/loops";
import { Notifier } from "../../../core/lib/notifier";
import { type ApiCall, ApiError, type ApiFollower, type BoundPods, type KubeClient } from "../../../core/model/cluster";
import { fullName, type ObjectName, type Pod, type PodSpec } from "../../../core/model/pod";
import { newRecord, type PodRecord } from "../../../core/model/record";
import type { Store } from "../../../core/model/store";
import { PodRecords } from "../../../core/store/pod-records";
import { FakeClock } from "../../support/fake-clock";

/** Records each call as it would go over the wire, and answers as the test says. */
export class ScriptedApi implements KubeClient {
  readonly server = "https://api.test";
  calls: ApiCall[] = [];
  answer: (call: ApiCall) => unknown = () => ({});
  follower!: ApiFollower<unknown>;

  async request<T>({ signal: _, ...call }: ApiCall) {
    const sent = JSON.parse(JSON.stringify(call));
    this.calls.push(sent);
    return (await this.answer(sent)) as T;
  }

  async follow<T>(follower: ApiFollower<T>) {
    this.follower = follower;
  }

  /** The calls since the last time. */
  take() {
    return this.calls.splice(0);
  }
}

export function away(): never {
  throw new Failure("failed", "connection refused");
}

export function refuse(status: number): never {
  throw new ApiError(status, `status ${status}`);
}

export class FakeBound implements BoundPods {
  seen = true;
  readonly changes = new Notifier<ObjectName>();
  readonly #pods = new Map<string, Pod>();

  get(name: ObjectName) {
    return this.#pods.get(fullName(name));
  }

  all() {
    return [...this.#pods.values()];
  }

  put(pod: Pod) {
    this.#pods.set(fullName(pod.metadata), pod);
    this.changes.notify(pod.metadata);
  }

  drop({ metadata }: Pod) {
    this.#pods.delete(fullName(metadata));
    this.changes.notify(metadata);
  }
}

export function clusterWorld() {
  const log: string[] = [];
  const write: Logger["info"] = (message, fields) => log.push(`${fields?.reason}: ${message}`);
  const logger = { info: write, warn: write };
  const store = { records: () => [], putRecord() {}, deleteRecord() {} } as unknown as Store;
  const stop = new AbortController();
  const clock = new FakeClock();
  return {
    ...{ client: new ScriptedApi(), clock, loops: new Loops(clock, logger), bound: new FakeBound(), nodeName: "edge" },
    ...{ log, logger, records: new PodRecords(store, logger), stop, signal: stop.signal },
    reasons: () => log.map((line) => line.split(":")[0]),
  };
}

export function podOf(name: string, metadata: Partial<Pod["metadata"]> = {}, spec: Partial<PodSpec> = {}): Pod {
  return {
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name, namespace: "default", uid: `uid-${name}`, resourceVersion: "1", ...metadata },
    spec: { containers: [{ name: "main" }], ...spec },
  };
}

export function recordOf(pod: Pod, kind: "api" | "file", more: Partial<PodRecord> = {}): PodRecord {
  return { ...newRecord({ pod, source: { kind, origin: "test" } }, 0), stage: "active", ...more };
}

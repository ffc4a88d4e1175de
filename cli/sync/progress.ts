import { SECOND } from "../../core/lib/clock";
import { printable } from "../../core/lib/text";
import type { PodEvent } from "../../core/model/event";
import { allContainerStatuses, fullName } from "../../core/model/pod";
import type { SyncChange } from "../../core/model/sync";
import type { NodeView, PodView } from "../../core/model/view";
import type { WorkloadStatus } from "../../core/model/workload";
import { say } from "../output";
import { fitTo } from "../status/fit";
import { due, roughBytes } from "../status/wording";
import { type ChangeResult, viewsOf } from "./assess";
import type { Goal } from "./goal";

const PULL_LINE_MS = SECOND;

/** Tells on stderr what happens to the pods and workloads that a command waits for. Each thing is said once. */
export class ProgressPrinter {
  readonly #begun = Date.now();
  readonly #said = new Set<string>();
  readonly #pullSaidAt = new Map<string, number>();
  /** A surge pod is still told of when its workload no longer wants it. */
  readonly #names = new Set<string>();
  readonly #rollouts = new Map<SyncChange, string>();

  /** Of the `system` changes it tells only pulls and back-offs, which explain a wait. */
  async show(node: Pick<NodeView, "events">, results: ChangeResult[], system: SyncChange[] = []): Promise<void> {
    for (const { change, members = [] } of results.filter((result) => !system.includes(result.change)))
      for (const { name } of change.kind === "Pod" ? [change] : members) this.#names.add(fullName({ ...change, name }));
    for (const event of await node.events()) {
      const ours = this.#names.has(fullName({ namespace: event.namespace, name: event.podName }));
      if (ours && event.lastAt >= this.#begun && isNews(event)) this.#say(event.podName, event.message, event.podUid);
    }
    for (const result of results) {
      for (const view of viewsOf(result)) this.#showPod(view, result.goal);
      if (!system.includes(result.change)) this.#showWorkload(result);
      const service = result.lingerer?.lingering?.service;
      if (service) this.#say(result.change.name, `Runs on until Service ${service} has an available new pod`);
    }
  }

  #showWorkload({ change, status, goalState }: ChangeResult): void {
    const text = status && goalState === "waiting" ? describeProgress(status) : undefined;
    if (!text || text === this.#rollouts.get(change)) return;
    this.#rollouts.set(change, text);
    say(fitTo(process.stderr, `  ${change.kind.toLowerCase()}/${change.name}: ${printable(text)}`));
  }

  #showPod(view: PodView, goal: Goal): void {
    const { name: pod, uid } = view.pod.metadata;
    for (const [image, { doneBytes, totalBytes }] of Object.entries(view.pulls)) {
      if (totalBytes === 0 || Date.now() - (this.#pullSaidAt.get(image) ?? 0) < PULL_LINE_MS) continue;
      this.#pullSaidAt.set(image, Date.now());
      const share = `${Math.floor((100 * doneBytes) / totalBytes)}% of ${roughBytes(totalBytes)}`;
      this.#say(pod, `Pulling image "${image}": ${share}`);
    }
    for (const { name, restartCount, state } of allContainerStatuses(view.pod.status)) {
      const at = view.retryAt[name];
      if (at === undefined || state?.waiting?.reason !== "CrashLoopBackOff") continue;
      const topic = `Restart ${restartCount + 1} of ${name}`;
      this.#say(pod, `${topic} is due ${due(at, Date.now())}`, uid, topic);
    }
    if (goal !== "ready") return;
    for (const { type, container, last, nextAt } of view.probes) {
      const seconds = Math.round(((nextAt ?? 0) - Date.now()) / SECOND);
      if (type === "liveness" || last || seconds < 2) continue;
      this.#say(pod, `The first ${type} probe of ${container} is due in ${seconds}s`, uid, `${type} ${container}`);
    }
  }

  #say(pod: string, text: string, uid = "", topic = text): void {
    const key = `${uid} ${pod} ${topic}`;
    if (this.#said.has(key)) return;
    this.#said.add(key);
    say(fitTo(process.stderr, `  ${pod}: ${printable(text)}`));
  }
}

export function isNews({ type, reason, code }: Pick<PodEvent, "type" | "reason" | "code">): boolean {
  // The end of a container that was told to stop is no fault, though its code 143 is called an Error.
  if (reason === "Exited") return type === "Warning";
  return !["Created", "Ready", "Deleting", "BackOff"].includes(reason) && code !== "image-present";
}

function describeProgress(status: WorkloadStatus): string | undefined {
  const { condition, message, replicas, upToDate, available, pods, job } = status;
  if (job) return replicas > 1 ? `${job.succeeded} of ${replicas} completions` : undefined;
  if (condition === "Stalled") return `stalled earlier, and goes on if this clears: ${message}`;
  if (replicas <= 1 && pods.length <= 1) return undefined;
  return `${upToDate} of ${replicas} up to date, ${Math.min(available, replicas)} available`;
}

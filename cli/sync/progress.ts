import { SECOND } from "../../core/lib/clock";
import { printable } from "../../core/lib/text";
import type { PodEvent } from "../../core/model/event";
import { allContainerStatuses, fullName } from "../../core/model/pod";
import { formatBytes } from "../../core/model/quantity";
import type { SyncChange } from "../../core/model/sync";
import type { NodeView, Snapshot } from "../../core/model/view";
import { say } from "../output";
import { fitTo } from "../status/fit";
import { due } from "../status/wording";
import { type Goal, viewOf } from "./goal";

const PULL_LINE_MS = SECOND;

/** Tells on stderr what happens to the pods that a sync waits for. Each thing is said once. */
export class ProgressPrinter {
  readonly #begun = Date.now();
  readonly #said = new Set<string>();
  readonly #pullSaidAt = new Map<string, number>();

  constructor(private readonly goal: Goal) {}

  async show(node: Pick<NodeView, "events">, snapshot: Snapshot, changes: SyncChange[]): Promise<void> {
    const names = new Set(changes.map(fullName));
    for (const event of await node.events()) {
      const ours = names.has(fullName({ namespace: event.namespace, name: event.podName }));
      if (ours && event.lastAt >= this.#begun && isNews(event)) this.#say(event.podName, event.message, event.podUid);
    }
    for (const change of changes) {
      const view = viewOf(snapshot, change);
      for (const [image, { doneBytes, totalBytes }] of Object.entries(view?.pulls ?? {})) {
        if (totalBytes === 0 || Date.now() - (this.#pullSaidAt.get(image) ?? 0) < PULL_LINE_MS) continue;
        this.#pullSaidAt.set(image, Date.now());
        const share = `${Math.floor((100 * doneBytes) / totalBytes)}% of ${formatBytes(totalBytes)}`;
        this.#say(change.name, `Pulling image "${image}": ${share}`);
      }
      for (const { name, restartCount, state } of allContainerStatuses(view?.pod.status)) {
        const at = view?.retryAt[name];
        if (at === undefined || state?.waiting?.reason !== "CrashLoopBackOff") continue;
        const topic = `Restart ${restartCount + 1} of ${name}`;
        this.#say(change.name, `${topic} is due ${due(at, Date.now())}`, change.uid, topic);
      }
      if (this.goal !== "ready") continue;
      for (const { type, container, last, nextAt } of view?.probes ?? []) {
        const seconds = Math.round(((nextAt ?? 0) - Date.now()) / SECOND);
        if (type === "liveness" || last || seconds < 2) continue;
        this.#say(
          change.name,
          `The first ${type} probe of ${container} is due in ${seconds}s`,
          change.uid,
          `${type} ${container}`,
        );
      }
    }
  }

  #say(pod: string, text: string, uid = "", topic = text): void {
    const key = `${uid} ${pod} ${topic}`;
    if (this.#said.has(key)) return;
    this.#said.add(key);
    say(fitTo(process.stderr, `  ${pod}: ${printable(text)}`));
  }
}

function isNews({ reason, code }: PodEvent): boolean {
  return !["Created", "Ready", "Deleting", "BackOff"].includes(reason) && code !== "image-present";
}

import { SECOND } from "../../core/lib/clock";
import { printable } from "../../core/lib/text";
import type { PodEvent } from "../../core/model/event";
import { fullName } from "../../core/model/pod";
import { formatBytes } from "../../core/model/quantity";
import type { SyncChange } from "../../core/model/sync";
import type { NodeView, Snapshot } from "../../core/model/view";
import { say } from "../output";
import { viewOf } from "./verdict";

const PULL_LINE_MS = SECOND;

/** Tells on stderr what happens to the pods that a sync waits for. Each thing is said once. */
export class Progress {
  readonly #begun = Date.now();
  readonly #said = new Set<string>();
  readonly #pullSaidAt = new Map<string, number>();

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
    say(`  ${pod}: ${printable(text)}`);
  }
}

function isNews({ reason, message }: PodEvent): boolean {
  return !["Created", "Ready", "Deleting"].includes(reason) && !message.endsWith("already present on machine");
}

import type { ObjectName } from "../model/pod";
import { objectKey } from "./entry";

/**
 * Scope says which workloads and pods this process may act on. An agent acts on all of them. A `sync` or `restart` with
 * no agent acts only on those that it names, and `status` and a dry run on none. Pods have their written names here.
 */
export class Scope {
  readonly #keys = new Set<string>();

  constructor(readonly agentRunning: boolean) {}

  includes(kind: string, name: ObjectName): boolean {
    return this.agentRunning || this.#keys.has(objectKey(kind, name));
  }

  add(kind: string, name: ObjectName): void {
    if (!this.agentRunning) this.#keys.add(objectKey(kind, name));
  }
}

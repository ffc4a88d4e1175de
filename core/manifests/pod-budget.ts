import { formatBytes } from "../model/quantity";
import { ManifestError } from "./diagnostics";
import type { Field } from "./field";
import { MAX_EXPANDED_BYTES, MAX_PODS } from "./limits";

/** What a file's pods have used of its limits. */
export class PodBudget {
  #pods = 0;
  #bytes = 0;

  /** Call it before making the pods. */
  spend(count: number, template: unknown, { line, path }: Field): void {
    this.#pods += count;
    this.#bytes += count * JSON.stringify(template ?? null).length;
    if (this.#pods <= MAX_PODS && this.#bytes <= MAX_EXPANDED_BYTES) return;
    const limit = this.#pods > MAX_PODS ? `${MAX_PODS} pods` : `${formatBytes(MAX_EXPANDED_BYTES)}B of pods`;
    const message = `takes the file past the limit of ${limit}. Ask for fewer`;
    throw new ManifestError({ line, field: path || undefined, message });
  }
}

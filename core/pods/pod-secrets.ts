import { containersWithEphemeral } from "../model/pod";
import { type Mask, maskSecrets, secretValuesOf } from "../podspec/secret-mask";
import type { PodHandle } from "./worker-context";

/** The Secret values that one pod may know: today's, and those that each container was created with. */
export class PodSecrets {
  readonly #given = new Map<string, string[]>();

  constructor(private readonly pod: Pick<PodHandle, "record" | "objects">) {}

  readonly mask: Mask = (text) => text && maskSecrets(text, [this.#current(), ...this.#given.values()].flat());

  /** A container keeps its variables when the Secret is edited or deleted. */
  giveTo(container: string): void {
    this.#given.set(container, this.#current());
  }

  /** For containers that an earlier agent created. */
  adopt(): void {
    for (const { name } of containersWithEphemeral(this.pod.record.pod)) if (!this.#given.has(name)) this.giveTo(name);
  }

  #current(): string[] {
    return secretValuesOf(this.pod.record.pod, this.pod.objects);
  }
}

import { containersWithEphemeral } from "../model/pod";
import { type Mask, maskSecrets, secretValuesOf } from "../podspec/secret-mask";
import type { PodHandle } from "./worker-context";

/**
 * PodSecrets masks the Secret values that one pod may know: the current ones, and those that each container was given.
 */
export class PodSecrets {
  readonly #given = new Map<string, string[]>();

  constructor(private readonly pod: Pick<PodHandle, "record" | "objects">) {}

  readonly mask: Mask = (text) => text && maskSecrets(text, [this.#current(), ...this.#given.values()].flat());

  /** Remembers the values that a new container gets, because it keeps them when the Secret is edited or deleted. */
  giveTo(container: string): void {
    this.#given.set(container, this.#current());
  }

  /** Assumes that each container that this process did not create was given the Secrets' current values. */
  assumeCurrentGiven(): void {
    for (const { name } of containersWithEphemeral(this.pod.record.pod)) if (!this.#given.has(name)) this.giveTo(name);
  }

  #current(): string[] {
    return secretValuesOf(this.pod.record.pod, this.pod.objects);
  }
}

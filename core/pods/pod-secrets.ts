import type { ObjectLookup } from "../model/manifest";
import { holdsName, type PodRecord } from "../model/record";
import type { Store } from "../model/store";
import { type Mask, maskSecrets, secretValuesOf, tokensOf } from "../podspec/secret-mask";
import type { PodHandle } from "./worker-context";

/** Each list of a SecretHistory keeps this many characters, so that a Secret that rotates often cannot fill the disk. */
const LONGEST_LIST = 2 * 2 ** 20;

/** A SecretHistory lists the Secret values that a pod has had, in base64 and oldest first. */
interface SecretHistory {
  /** Containers were created with these values. They have a list of their own, so that no rotation displaces them. */
  atCreation: string[];
  later: string[];
}

type Cipher = Pick<Store, "seal" | "unseal">;

function historyOf({ sealedSecrets }: PodRecord, cipher: Cipher): SecretHistory {
  const stored = sealedSecrets === undefined ? undefined : (cipher.unseal(sealedSecrets) as SecretHistory | undefined);
  return stored ?? { atCreation: [], later: [] };
}

function withNewest(values: string[], added: string[]): string[] {
  let length = 0;
  const fits = (value: string): boolean => {
    length += value.length;
    return length <= LONGEST_LIST || added.includes(value);
  };
  return [...new Set([...values, ...added].reverse())].filter(fits).reverse();
}

/** PodSecrets masks every Secret value that one pod has or has had. Earlier values are kept in its record, encrypted. */
export class PodSecrets {
  #history: SecretHistory;
  #sealed: { history: SecretHistory; text: string | undefined };
  /** Each container was created with these tokens. They expire, so they are not stored. */
  readonly #tokens = new Map<string, string[]>();

  constructor(
    private readonly pod: Pick<PodHandle, "record"> & { objects: Pick<ObjectLookup, "secret" | "token"> },
    private readonly cipher: Cipher,
  ) {
    this.#history = historyOf(pod.record, cipher);
    this.#sealed = { history: this.#history, text: pod.record.sealedSecrets };
  }

  readonly mask: Mask = (text) => {
    if (!text) return text;
    const { record, objects } = this.pod;
    const tokens = [tokensOf(record.pod, objects), ...this.#tokens.values()].flat();
    return maskSecrets(text, [...this.#current(), ...this.#history.atCreation, ...this.#history.later, ...tokens]);
  };

  /**
   * Remembers the values that a new container gets. Those `fromFiles` count as secret, since an init container often
   * fetches credentials. It returns true if the record lacks some of them.
   */
  giveTo(container: string, fromFiles: string[] = []): boolean {
    this.#tokens.set(container, tokensOf(this.pod.record.pod, this.pod.objects));
    return this.#add(
      "atCreation",
      fromFiles.map((value) => Buffer.from(value).toString("base64")),
    );
  }

  /** Remembers the current values, which a pod that runs may read from its files. It returns true if some are new. */
  remember(): boolean {
    return holdsName(this.pod.record) && this.#add(this.#history.atCreation.length > 0 ? "later" : "atCreation");
  }

  /** Returns the text for the record's `sealedSecrets`. */
  sealed(): string | undefined {
    try {
      if (this.#sealed.history !== this.#history)
        this.#sealed = { history: this.#history, text: this.cipher.seal(this.#history) };
    } catch {
      // The key cannot be written, as on a full disk. The values are masked from memory, and the next call tries again.
    }
    return this.#sealed.text;
  }

  #add(list: keyof SecretHistory, others: string[] = []): boolean {
    const { atCreation, [list]: values } = this.#history;
    const current = [...this.#current(), ...others];
    if (current.every((value) => atCreation.includes(value) || values.includes(value))) return false;
    const added = list === "later" ? current.filter((value) => !atCreation.includes(value)) : current;
    this.#history = { ...this.#history, [list]: withNewest(values, added) };
    return true;
  }

  #current(): string[] {
    return secretValuesOf(this.pod.record.pod, this.pod.objects);
  }
}

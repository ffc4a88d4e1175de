import type { Clock } from "../lib/clock";
import { messageOf } from "../lib/errors";
import type { Logger } from "../lib/logger";
import { parseReference } from "../model/image-reference";
import type { ImageDetails, ImageSource, ImageStore, PullRequest } from "../model/runtime";
import type { PulledImage, Store } from "../model/store";

export interface PulledImagesOptions {
  runtime: ImageStore;
  store: Pick<Store, "setting" | "putSetting">;
  clock: Clock;
  logger: Logger;
}

/**
 * PulledImages wraps the runtime for the fetcher. It remembers the images that podwright pulled, and when it last
 * needed each. In any doubt an image is not remembered, and so is never collected.
 */
export class PulledImages implements ImageSource {
  readonly #images: Map<string, PulledImage>;

  constructor(private readonly options: PulledImagesOptions) {
    this.#images = new Map(options.store.setting("pulledImages")?.map((image) => [image.id, image]));
  }

  /** Returns the images, least recently used first. */
  all(): PulledImage[] {
    return [...this.#images.values()].sort((a, b) => a.lastUsedAt - b.lastUsedAt);
  }

  async image(reference: string): Promise<ImageDetails | undefined> {
    const image = await this.options.runtime.image(reference);
    if (!image || !this.#images.has(image.id)) return image;
    this.markUsed([image.id]);
    // An image that we pulled came from a registry, though not every engine can tell that.
    return { ...image, fromRegistry: true };
  }

  async pull(reference: string, request: PullRequest): Promise<void> {
    const { runtime, clock } = this.options;
    // A listing that fails stops no pull.
    const listing = this.forgetMissing().catch(() => undefined);
    const [idsBefore, before] = await Promise.all([listing, runtime.image(reference)]);
    await runtime.pull(reference, request);
    const pulled = await runtime.image(reference);
    if (!pulled || !idsBefore) return;
    // A tag that existed and was not ours stays its owner's, even if the pull has moved it.
    if (before && !this.#images.get(before.id)?.references.some((ours) => sameName(ours, reference))) return;
    const known = this.#images.get(pulled.id);
    if (!known && idsBefore.has(pulled.id)) return;
    const references = [...new Set([...(known?.references ?? []), reference])];
    this.#images.set(pulled.id, { id: pulled.id, references, lastUsedAt: clock.now() });
    this.#save();
  }

  markUsed(ids: Iterable<string>): void {
    const ours = [...ids].flatMap((id) => this.#images.get(id) ?? []);
    for (const image of ours) image.lastUsedAt = this.options.clock.now();
    if (ours.length > 0) this.#save();
  }

  forget(id: string): void {
    if (this.#images.delete(id)) this.#save();
  }

  /**
   * Forgets the images that have gone, so that one that someone else brings back is not ours. It returns the engine's
   * image IDs.
   */
  async forgetMissing(): Promise<Set<string>> {
    // The known images are read first, because a pull that ends during the listing may not be in the list.
    const known = [...this.#images.keys()];
    const present = new Set((await this.options.runtime.listImages()).map(({ id }) => id));
    for (const id of known) if (!present.has(id)) this.forget(id);
    return present;
  }

  /** A full disk must stop neither a pod nor the collection that would free it. */
  #save(): void {
    try {
      this.options.store.putSetting("pulledImages", this.all());
    } catch (error) {
      this.options.logger.warn(`The list of pulled images is not saved: ${messageOf(error)}`, {
        reason: "StoreFailed",
      });
    }
  }
}

function sameName(a: string, b: string): boolean {
  const [left, right] = [parseReference(a), parseReference(b)];
  return "canonical" in left && "canonical" in right && left.canonical === right.canonical;
}

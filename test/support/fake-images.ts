import { digest } from "../../core/lib/digest";
import type { ImageDetails } from "../../core/model/runtime";

/** The images of a fake runtime. References are compared as written. */
export class FakeImages {
  /** What a registry would serve. */
  readonly pullable = new Set<string>();
  readonly #local = new Map<string, ImageDetails>();

  add(reference: string, details: Partial<ImageDetails> = {}): ImageDetails {
    const image = { id: `sha256:${digest(reference)}`, user: "", fromRegistry: false, ...details };
    this.#local.set(reference, image);
    return image;
  }

  remove(reference: string): void {
    this.#local.delete(reference);
  }

  ids(): string[] {
    return [...new Set([...this.#local.values()].map(({ id }) => id))];
  }

  /** An image with no tag is added under its ID. */
  namesOf(id: string): string[] {
    return [...this.#local].filter(([, image]) => image.id === id).map(([reference]) => reference);
  }

  /** By reference or by ID. */
  get(reference: string): ImageDetails | undefined {
    return this.#local.get(reference) ?? [...this.#local.values()].find(({ id }) => id === reference);
  }
}

import { type Clock, MINUTE, SECOND, sleep } from "../lib/clock";
import { isFailure, messageOf } from "../lib/errors";
import type { Logger } from "../lib/logger";
import { parseReference } from "../model/image-reference";
import { containersWithEphemeral, type Pod } from "../model/pod";
import type { ImageCollection } from "../model/policy";
import type { ImageStore } from "../model/runtime";
import { imageVolumesOf } from "../podspec/volumes";
import type { PulledImages } from "./pulled-images";

/** The first round waits this long, so that the sources can first say which pods are wanted. */
const FIRST_ROUND_MS = 5 * SECOND;
const ROUND_MS = MINUTE;

export interface CollectorOptions extends ImageCollection {
  pulled: PulledImages;
  runtime: ImageStore;
  /** Returns how full the images' file system is, or undefined when it cannot be measured. */
  usedPercent(): number | undefined;
  clock: Clock;
  logger: Logger;
}

export interface ImageNeeds {
  /** Returns every pod that is on the node or should be. */
  pods(): Pod[];
  /** Returns the IDs of other images that must stay, such as those that a rollback would use. */
  spared(): string[];
}

type IDFinder = () => Promise<Set<string>>;

/** ImageCollector frees a filling disk of images that podwright pulled and no longer needs. */
export class ImageCollector {
  #complaint: string | undefined;

  constructor(private readonly options: CollectorOptions) {}

  async run(needs: ImageNeeds, signal: AbortSignal): Promise<void> {
    const { clock, logger } = this.options;
    for (let delay = FIRST_ROUND_MS; ; delay = ROUND_MS) {
      await sleep(clock, delay, signal);
      if (signal.aborted) return;
      const complaint = await this.#round(needs, signal).catch((error) =>
        isFailure(error, "no-engine") ? this.#complaint : messageOf(error),
      );
      if (complaint && complaint !== this.#complaint) logger.warn(complaint, { reason: "ImageGCFailed" });
      this.#complaint = complaint;
    }
  }

  /** Removes every image that may go, however full the disk is. An image that cannot be removed is left. */
  async reclaim(needs: ImageNeeds, signal: AbortSignal): Promise<void> {
    await this.#removeDownTo(0, await this.#markNeeded(needs), signal);
  }

  /** Runs one round of collection, and returns a message if it could not free enough. */
  async #round(needs: ImageNeeds, signal: AbortSignal): Promise<string | undefined> {
    const { usedPercent, highPercent, lowPercent } = this.options;
    const neededIDs = await this.#markNeeded(needs);
    const used = usedPercent();
    if (used === undefined) return "No image is collected: the engine's data folder cannot be measured";
    if (used < highPercent) return undefined;
    const failure = await this.#removeDownTo(lowPercent, neededIDs, signal);
    if (failure || signal.aborted || (usedPercent() ?? 0) < highPercent) return failure;
    return `The engine's disk is over ${highPercent}% full, and no more of the images that podwright pulled can go`;
  }

  /** Notes that the needed images are in use now, and returns the function that lists them. */
  async #markNeeded(needs: ImageNeeds): Promise<IDFinder> {
    const { pulled } = this.options;
    const neededIDs = this.#idFinder(needs);
    await pulled.forgetMissing();
    pulled.markUsed(await neededIDs());
    return neededIDs;
  }

  /** Removes unused images until the disk is only `percent` full. If it stays fuller, the first failure is returned. */
  async #removeDownTo(percent: number, neededIDs: IDFinder, signal: AbortSignal): Promise<string | undefined> {
    const { pulled, runtime, clock, logger, usedPercent, minimumAgeMs } = this.options;
    let failure: string | undefined;
    for (const image of pulled.all()) {
      // The needed images are listed again for each image, because a pod may have come meanwhile.
      if ((await neededIDs()).has(image.id) || clock.now() - image.lastUsedAt < minimumAgeMs) continue;
      if (signal.aborted || (usedPercent() ?? 0) <= percent) return undefined;
      const name = image.references.join(", ");
      try {
        if (!(await runtime.removeImage(image.id, image.references))) continue;
        pulled.forget(image.id);
        logger.info(`Removed the unused image ${name}`, { reason: "ImageRemoved" });
      } catch (error) {
        if (isFailure(error, "no-engine")) throw error;
        failure ??= `Cannot remove the image ${name}: ${messageOf(error)}`;
      }
    }
    return failure;
  }

  /**
   * Returns a function that lists the IDs of the pods' images, and looks each name up once. IDs are compared because a
   * pod may name an image differently than the pull did.
   */
  #idFinder(needs: ImageNeeds): IDFinder {
    const found = new Map<string, string | undefined>();
    return async () => {
      const users = needs.pods().flatMap((pod) => [...containersWithEphemeral(pod), ...imageVolumesOf(pod)]);
      for (const { image: name = "" } of users) {
        if (found.has(name)) continue;
        const reference = parseReference(name);
        found.set(name, "exact" in reference ? (await this.options.runtime.image(reference.exact))?.id : undefined);
      }
      return new Set([...needs.spared(), ...found.values()].filter((id) => id !== undefined));
    };
  }
}

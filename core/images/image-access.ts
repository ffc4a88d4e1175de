import { messageOf } from "../lib/errors";
import type { Logger } from "../lib/logger";
import type { ImageReference } from "../model/image-reference";
import type { ImageStore, RegistryCredentials } from "../model/runtime";
import type { ImageAccessState, LoginPull, Store } from "../model/store";

const EVERY_POD = "*";
/** Only this many logins are remembered for an image. An older one has to pull again. */
const MAX_LOGINS = 100;

export interface ImageAccessOptions {
  runtime: Pick<ImageStore, "image" | "listImages">;
  store: Pick<Store, "setting" | "putSetting" | "keyedDigest">;
  logger: Logger;
}

/**
 * ImageAccess remembers which images were pulled with a pod's own login, and which logins the registry has accepted for
 * them. Every pod may use the other images: those that were loaded, or pulled anonymously or with the node's login.
 */
export class ImageAccess {
  readonly #state: ImageAccessState;
  /** These pulls are under way. The other stored ones were cut off, and may have brought their image. */
  readonly #running = new Set<LoginPull>();

  constructor(private readonly options: ImageAccessOptions) {
    this.#state = options.store.setting("imageAccess") ?? { restricted: {}, pulls: [] };
  }

  /** Tells whether a pod with these logins may use the image with this ID, under this name, without a pull. */
  async allows(image: ImageReference, id: string, logins: RegistryCredentials[]): Promise<boolean> {
    await this.#restrictArrivals();
    const repositories = this.#state.restricted[id];
    if (!repositories) return true;
    const accepted = repositories[repositoryOf(image)] ?? [];
    return [undefined, ...logins].some((login) => accepted.some((one) => one === this.#markOf(login)));
  }

  /** Runs a pull, and records its success. `podLogin` is absent if the pull is anonymous or has the node's login. */
  async track(
    image: ImageReference,
    podLogin: RegistryCredentials | undefined,
    pull: () => Promise<void>,
  ): Promise<void> {
    await (podLogin ? this.#pullRestricted(image, pull) : pull());
    await this.#restrictArrivals();
    if (Object.keys(this.#state.restricted).length === 0) return;
    await this.#forgetMissing();
    const pulled = await this.options.runtime.image(image.exact);
    const [repositories, mark] = [pulled && this.#state.restricted[pulled.id], this.#markOf(podLogin)];
    const accepted = repositories?.[repositoryOf(image)] ?? [];
    if (!repositories || !mark || accepted.includes(mark) || accepted.includes(EVERY_POD)) return;
    repositories[repositoryOf(image)] = [...accepted, mark].slice(-MAX_LOGINS);
    this.#save();
  }

  /** The pull is stored before it begins, so that neither another pod nor a crash finds its image unrestricted. */
  async #pullRestricted({ exact }: ImageReference, pull: () => Promise<void>): Promise<void> {
    await this.#restrictArrivals();
    const begun = { reference: exact, earlierID: (await this.options.runtime.image(exact))?.id };
    this.#running.add(begun);
    this.#state.pulls.push(begun);
    this.#save();
    await pull().finally(() => this.#running.delete(begun));
  }

  /** Restricts the images that the stored pulls have brought, and drops the pulls that have ended. */
  async #restrictArrivals(): Promise<void> {
    const state = this.#state;
    for (const pull of [...state.pulls]) {
      const hasEnded = !this.#running.has(pull);
      const id = (await this.options.runtime.image(pull.reference))?.id;
      const isNew = id !== undefined && id !== pull.earlierID && !state.restricted[id];
      if (isNew) state.restricted[id] = {};
      if (hasEnded) state.pulls = state.pulls.filter((other) => other !== pull);
      if (isNew || hasEnded) this.#save();
    }
  }

  async #forgetMissing(): Promise<void> {
    // The known images are read first, because a pull that ends during the listing may not be in the list.
    const known = Object.keys(this.#state.restricted);
    const present = await this.options.runtime.listImages().catch(() => undefined);
    const missing = present ? known.filter((id) => !present.some((image) => image.id === id)) : [];
    for (const id of missing) delete this.#state.restricted[id];
    if (missing.length > 0) this.#save();
  }

  /** Returns what is stored for a login, or nothing while the store has no key. */
  #markOf(login: RegistryCredentials | undefined): string | undefined {
    if (!login) return EVERY_POD;
    return this.options.store.keyedDigest(JSON.stringify([login.username, login.password, login.identityToken]));
  }

  /** A full disk stops no pod. The state still holds in memory, and the next write has all of it. */
  #save(): void {
    try {
      this.options.store.putSetting("imageAccess", this.#state);
    } catch (error) {
      this.options.logger.warn(`The list of private images is not saved: ${messageOf(error)}`, {
        reason: "StoreFailed",
      });
    }
  }
}

function repositoryOf({ registry, repository }: ImageReference): string {
  return `${registry}/${repository}`;
}

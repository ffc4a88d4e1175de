import type { NodeView } from "../../core/model/view";

type Opener<View> = (use: (view: View) => Promise<void>) => Promise<void>;

interface Lease<View> {
  view: Promise<View>;
  users: number;
  release(): void;
}

/**
 * One view for many connections, over a time in which an agent may start, stop or restart. When something cannot be
 * done with the view, it is tried once more with a new one. The old one closes with its last user.
 */
export class SharedView<View = NodeView> {
  readonly #open: Opener<View>;
  #current: Lease<View> | undefined;

  constructor(open: Opener<View>) {
    this.#open = open;
  }

  /** Only `begin` is tried again. The view stays open until `use` is done. */
  async run<T>(begin: (view: View) => Promise<T>, use: (begun: T) => Promise<void>): Promise<void> {
    for (let attempt = 1; ; attempt++) {
      this.#current ??= this.#lease();
      const lease = this.#current;
      let begun = false;
      lease.users++;
      try {
        const value = await begin(await lease.view);
        begun = true;
        return await use(value);
      } catch (error) {
        if (begun || attempt > 1) throw error;
        if (this.#current === lease) this.#current = undefined;
      } finally {
        if (--lease.users === 0 && lease !== this.#current) lease.release();
      }
    }
  }

  close(): void {
    if (this.#current?.users === 0) this.#current.release();
    this.#current = undefined;
  }

  #lease(): Lease<View> {
    const opened = Promise.withResolvers<View>();
    const released = Promise.withResolvers<void>();
    this.#open((view) => {
      opened.resolve(view);
      return released.promise;
    }).catch(opened.reject);
    return { view: opened.promise, users: 0, release: released.resolve };
  }
}

import type { NodeView } from "../../core/model/view";

/** One view for many connections, over a time in which an agent may start, stop or restart. */
export class SharedView<View = NodeView> {
  #current: Promise<View> | undefined;

  constructor(private readonly open: () => Promise<View>) {}

  /** What fails is tried once more, with a new view. */
  async run<T>(use: (view: View) => Promise<T>): Promise<T> {
    for (let attempt = 1; ; attempt++) {
      this.#current ??= this.open();
      const view = this.#current;
      try {
        return await use(await view);
      } catch (error) {
        if (attempt > 1) throw error;
        if (this.#current === view) this.#current = undefined;
      }
    }
  }
}

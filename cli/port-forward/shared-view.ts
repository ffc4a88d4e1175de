import type { NodeView } from "../../core/model/view";

/** Shares one NodeView among many connections, and opens another when an agent has started, stopped or restarted. */
export class SharedView<View = NodeView> {
  #current: Promise<View> | undefined;

  constructor(private readonly open: () => Promise<View>) {}

  /** Calls `use` with the view. If that fails, it tries once more with a new view. */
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

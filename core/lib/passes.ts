/** Passes runs one piece of work again and again, one turn at a time. The work must not reject. */
export class Passes {
  #latest: Promise<void> = Promise.resolve();
  #queued = false;

  constructor(private readonly pass: () => Promise<void>) {}

  /** Asks for a pass. All requests that come before it begins share that one pass. */
  request(): Promise<void> {
    if (this.#queued) return this.#latest;
    this.#queued = true;
    return this.between(() => {
      this.#queued = false;
      return this.pass();
    });
  }

  /** Runs other work when no pass is under way. */
  between(work: () => Promise<void>): Promise<void> {
    this.#latest = this.#latest.then(work);
    return this.#latest;
  }

  /** Resolves when the last pass that was asked for has ended. */
  settled(): Promise<void> {
    return this.#latest;
  }
}

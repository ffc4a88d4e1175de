/** Lets a fixed number of jobs run at once. Those that wait go by their rank, lowest first, then as they came. */
export class Semaphore {
  readonly #waiting: { rank: number; begin(): void }[] = [];

  constructor(private free: number) {}

  async take<T>(job: () => Promise<T>, rank = 0): Promise<T> {
    if (this.free > 0) this.free--;
    else await this.#wait(rank);
    try {
      return await job();
    } finally {
      const next = this.#waiting.shift();
      if (next) next.begin();
      else this.free++;
    }
  }

  #wait(rank: number): Promise<void> {
    const place = this.#waiting.findLastIndex((other) => other.rank <= rank) + 1;
    return new Promise((begin) => this.#waiting.splice(place, 0, { rank, begin }));
  }
}

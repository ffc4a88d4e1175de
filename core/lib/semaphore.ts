/**
 * A Semaphore lets a fixed number of jobs run at once. Waiting jobs go by rank, lowest first, then in order of arrival.
 */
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

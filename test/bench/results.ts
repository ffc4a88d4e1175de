import { complain } from "../../cli/output";
import { messageOf } from "../../core/lib/errors";
import type { Measure } from "./measures";

export interface Cell {
  /** In the order that they were taken. */
  samples: number[];
  failures: string[];
}

export type Recorder = (measure: Measure, value: number) => void;

/** The samples of one table. */
export class Results {
  readonly cells: { [M in Measure]?: Record<string, Cell> } = {};
  readonly columns = new Set<string>();

  /** Runs one measurement, and never rejects. Each of `expected` that it does not record gets a failure instead. */
  async measure(column: string, expected: Measure[], work: (record: Recorder) => Promise<void>): Promise<void> {
    this.columns.add(column);
    const missing = new Set(expected);
    try {
      await work((measure, value) => {
        if (!Number.isFinite(value)) throw new Error(`${measure} came out as ${value}`);
        missing.delete(measure);
        this.#cell(measure, column).samples.push(value);
      });
      this.fail(column, [...missing], "it was not measured");
    } catch (error) {
      complain("warning", `${column}: ${messageOf(error)}`);
      // With none missing, it broke off in a later sample or in its clean-up, which casts doubt on them all.
      this.fail(column, missing.size > 0 ? [...missing] : expected, messageOf(error));
    }
  }

  fail(column: string, measures: Measure[], why: string): void {
    for (const measure of measures) this.#cell(measure, column).failures.push(why);
  }

  get failed(): boolean {
    return Object.values(this.cells).some((row) => Object.values(row).some(({ failures }) => failures.length > 0));
  }

  #cell(measure: Measure, column: string): Cell {
    const row = this.cells[measure] ?? {};
    const cell = row[column] ?? { samples: [], failures: [] };
    this.cells[measure] = Object.assign(row, { [column]: cell });
    return cell;
  }
}

export function median(samples: number[]): number {
  const sorted = samples.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] ?? Number.NaN) + (sorted[Math.ceil(middle)] ?? Number.NaN)) / 2;
}

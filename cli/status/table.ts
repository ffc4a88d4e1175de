import { printable } from "../../core/lib/text";
import type { Paint, Style } from "../output";

export type Cell = string | { text: string; style: Style | undefined };

const GAP = 3;

/** Lines up cells as kubectl does. It remembers its widths, so that rows printed later fit under earlier ones. */
export class Columns {
  readonly #widths: number[] = [];

  constructor(private readonly paint: Paint) {}

  format(rows: Cell[][]): string[] {
    const plain = rows.map((row) => row.map((cell) => printable(typeof cell === "string" ? cell : cell.text)));
    for (const row of plain) {
      for (const [index, text] of row.entries()) {
        this.#widths[index] = Math.max(this.#widths[index] ?? 0, Bun.stringWidth(text));
      }
    }
    return plain.map((row, line) =>
      row
        .map((text, index) => {
          const cell = rows[line]?.[index];
          const shown = typeof cell === "object" && cell.style ? this.paint(cell.style, text) : text;
          return shown + " ".repeat((this.#widths[index] ?? 0) - Bun.stringWidth(text) + GAP);
        })
        .join("")
        .trimEnd(),
    );
  }
}

export interface Row {
  /** Identifies the object in this row from one page to the next. */
  key: string;
  /** For `-o name`: `pod/web`. */
  name?: string;
  /** Changes when the object does, but not when only its age does. */
  version: string;
  cells: Cell[];
  /** What to print when the thing is gone, if anything. */
  deletedCells?: Cell[];
}

export interface Table {
  header: string[];
  rows: Row[];
  /** On a narrow terminal, either these columns are dropped in this order, or each row is printed as a block. */
  narrow?: { without: string[] } | "blocks";
}

/** Lays out a table. With no width, as for a pipe, it keeps every column. */
export function formatTable({ header, rows, narrow }: Table, paint: Paint, width = Number.POSITIVE_INFINITY): string[] {
  if (rows.length === 0) return [];
  const all = [header, ...rows.map(({ cells }) => cells)];
  const fits = (lines: string[]): boolean => lines.every((line) => Bun.stringWidth(line) <= width);
  let lines = new Columns(paint).format(all);
  if (!narrow || fits(lines)) return lines;
  if (narrow === "blocks") {
    const fieldsOf = ({ cells }: Row): LabelledValue[] => header.map((label, index) => [label, cells[index]]);
    return rows.flatMap((row) => ["", ...formatFields(fieldsOf(row), paint)]).slice(1);
  }
  for (let count = 1; count <= narrow.without.length && !fits(lines); count++) {
    const dropped = narrow.without.slice(0, count);
    lines = new Columns(paint).format(
      all.map((row) => row.filter((_, index) => !dropped.includes(header[index] ?? ""))),
    );
  }
  return lines;
}

export type LabelledValue = [label: string, value: Cell | undefined];

/** `Label:   value` lines. Those without a value are left out. */
export function formatFields(fields: LabelledValue[], paint: Paint): string[] {
  return new Columns(paint).format(fields.flatMap(([label, value]) => (value ? [[label && `${label}:`, value]] : [])));
}

/** One field with a line for each value. */
export function listField(label: string, values: Cell[]): LabelledValue[] {
  return values.map((value, index) => [index === 0 ? label : "", value]);
}

export function indent(lines: string[]): string[] {
  return lines.map((line) => `  ${line}`);
}

export function section(title: string, lines: string[], paint: Paint): string[] {
  return lines.length === 0 ? [] : ["", paint("bold", `${title}:`), ...indent(lines)];
}

import { printable } from "../../core/lib/text";
import type { Paint, Style } from "../output";

export type Cell = string | { text: string; style: Style | undefined };

const GAP = 3;
const MARGIN = "  ";

/** Lines up cells as kubectl does. It remembers its widths, so that rows printed later fit under earlier ones. */
export class Columns {
  readonly #widths: number[] = [];

  constructor(private readonly paint: Paint) {}

  format(rows: Cell[][]): string[] {
    const plain = rows.map((row) => row.map(textOf));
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
  /** On a narrow terminal, either these columns may be dropped in this order, or each row is printed as a block. */
  narrow?: { without: string[] } | "blocks";
  /** The last column has sentences. They are wrapped when they are printed, so they need not fit. */
  endsInProse?: boolean;
}

/** A Layout says which columns of a table are shown, by their indexes, and where. */
export type Layout = { above: number[]; beside: number[] } | "blocks";

/** These columns say what a row is about, and their cells can be as long as a user likes. */
const NAME_COLUMNS = ["NAMESPACE", "POD", "NAME", "CONTAINER"];

/** Lays out a table. With no width, as for a pipe, it keeps every column. */
export function formatTable(table: Table, paint: Paint, width?: number): string[] {
  const { header, rows } = table;
  if (rows.length === 0) return [];
  const cells = rows.map((row) => row.cells);
  return formatRows(cells, { header, headed: true, layout: layoutFor(table, width) }, new Columns(paint), paint);
}

/**
 * layoutFor returns the first layout that fits: all columns, then fewer, then the same again with each row's names on
 * a line above it, and last a block for each row. No cell is ever cut.
 */
export function layoutFor({ header, rows, narrow, endsInProse }: Table, width: number | undefined): Layout {
  const all = [...header.keys()];
  const whole = { above: [], beside: all };
  if (width === undefined) return whole;
  const widths = header.map((label, index) =>
    rows.reduce((widest, { cells }) => Math.max(widest, Bun.stringWidth(textOf(cells[index]))), label.length),
  );
  const fits = ({ above, beside }: Exclude<Layout, "blocks">): boolean => {
    const fixed = endsInProse ? beside.slice(0, -1) : beside;
    const margin = above.length > 0 ? MARGIN.length : 0;
    return fixed.reduce((sum, index) => sum + (widths[index] ?? 0) + GAP, margin - (endsInProse ? 0 : GAP)) <= width;
  };
  if (narrow === "blocks") return fits(whole) ? whole : narrow;
  const without = narrow?.without ?? [];
  const names = all.filter((index) => NAME_COLUMNS.includes(header[index] ?? ""));
  const layouts = [[], names].flatMap((above) =>
    Array.from({ length: without.length + 1 }, (_, count) => {
      const dropped = without.slice(0, count);
      return { above, beside: all.filter((index) => !above.includes(index) && !dropped.includes(header[index] ?? "")) };
    }),
  );
  return layouts.find(fits) ?? "blocks";
}

/** Prints rows in a layout. A watch passes the same `columns` again, so that later rows fit under earlier ones. */
export function formatRows(
  rows: Cell[][],
  { header, headed, layout }: { header: string[]; headed: boolean; layout: Layout },
  columns: Columns,
  paint: Paint,
): string[] {
  if (layout === "blocks") {
    const fieldsOf = (cells: Cell[]): LabelledValue[] => header.map((label, index) => [label, cells[index]]);
    return rows.flatMap((cells) => ["", ...formatFields(fieldsOf(cells), paint)]).slice(headed ? 1 : 0);
  }
  const all = headed ? [header, ...rows] : rows;
  // The rows of `-o name` have no header, and so no layout that names their columns.
  const lines = columns.format(header.length === 0 ? all : all.map((row) => layout.beside.map((at) => row[at] ?? "")));
  if (layout.above.length === 0) return lines;
  return all.flatMap((row, line) => [layout.above.map((at) => textOf(row[at])).join(" "), MARGIN + lines[line]]);
}

function textOf(cell: Cell = ""): string {
  return printable(typeof cell === "string" ? cell : cell.text);
}

/** Returns the width that is left for a section's lines. */
export function inSection(width: number | undefined): number | undefined {
  return width && width - MARGIN.length;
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
  return lines.map((line) => MARGIN + line);
}

export function section(title: string, lines: string[], paint: Paint): string[] {
  return lines.length === 0 ? [] : ["", paint("bold", `${title}:`), ...indent(lines)];
}

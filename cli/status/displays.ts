import { printableLines } from "../../core/lib/text";
import { complain, outputs, type Paint, painterFor, print } from "../output";
import { fitTo, widthOf } from "./fit";
import type { Notice, Page } from "./query";
import { type DataFormat, serialize } from "./serialize";
import { Columns, formatRows, type Layout, layoutFor, type Row, section } from "./table";

/** Where a watch shows each new page. */
export interface Display {
  show(page: Page): Promise<void> | void;
  close?(): void;
}

const ENTER_SCREEN = "\x1b[?1049h\x1b[?25l";
const LEAVE_SCREEN = "\x1b[?25h\x1b[?1049l";
const HOME = "\x1b[H";
const ERASE_LINE = "\x1b[2K";
const ERASE_BELOW = "\x1b[J";

export async function printPage(page: Page, format: DataFormat | undefined): Promise<void> {
  const { stdout } = process;
  const text = format
    ? await serialize(page.data, format)
    : fitTo(stdout, pageLines(page, painterFor(stdout)).join("\n"));
  if (text) print(text);
  for (const { text } of format ? page.problems : []) complain("warning", text);
  for (const { label, text } of page.notices) complain(label, text);
}

function pageLines({ lines, problems }: Page, paint: Paint): string[] {
  const failed = problems.flatMap(({ text, isWarning }) => (isWarning ? [] : paint("red", text)));
  const warnings = problems.flatMap(({ text, isWarning }) => (isWarning ? paint("yellow", text) : []));
  const sections = [
    ...section("Manifests that failed to load", failed, paint),
    ...section("Warnings", warnings, paint),
  ];
  return [...lines, ...sections.slice(lines.length === 0 ? 1 : 0)];
}

export function canRedraw(): boolean {
  return process.stdout.isTTY && process.env.TERM !== "dumb";
}

/** Redraws on the terminal's second screen, and leaves the last page behind when it is closed. */
export function screenDisplay(): Display {
  const { stdout } = process;
  const paint = painterFor(stdout);
  let lines: string[] | undefined;
  let drawn = "";
  const draw = (): void => {
    const [columns, rows] = [stdout.columns || 80, stdout.rows || 24];
    const all = Bun.wrapAnsi(fitTo(stdout, (lines ?? []).join("\n")), columns, { hard: true, trim: false }).split("\n");
    const fitting = all.length < rows ? all : [...all.slice(0, rows - 2), paint("dim", "… more below")];
    const frame = `${HOME}${fitting.map((line) => `${ERASE_LINE}${line}\n`).join("")}${ERASE_BELOW}`;
    if (frame !== drawn) outputs.write(stdout, frame);
    drawn = frame;
  };
  const onResize = (): void => {
    drawn = "";
    draw();
  };
  return {
    show(page) {
      if (!lines) outputs.write(stdout.on("resize", onResize), ENTER_SCREEN);
      const text = pageLines(page, paint);
      const notices = page.notices.map(({ label, text }) => `${paint("bold", `${label}:`)} ${printableLines(text)}`);
      lines = [...text, ...(text.length > 0 && notices.length > 0 ? [""] : []), ...notices];
      draw();
    },
    close() {
      if (lines) outputs.write(stdout.off("resize", onResize), `${LEAVE_SCREEN}${fitTo(stdout, lines.join("\n"))}\n`);
    },
  };
}

/** Prints what has changed since the page before, like `kubectl get --watch`. */
export function streamDisplay(format: DataFormat | undefined): Display {
  const changes = format ? itemChanges(format) : rowChanges();
  let told = new Set<string>();
  return {
    async show(page) {
      const lines = await changes(page);
      if (lines.length > 0) print(format ? lines.join("\n") : fitTo(process.stdout, lines.join("\n")));
      const notices = [...page.problems.map(({ text }) => ({ label: "warning" as const, text })), ...page.notices];
      for (const notice of notices) if (!told.has(keyOf(notice))) complain(notice.label, notice.text);
      told = new Set(notices.map(keyOf));
    },
  };
}

function keyOf({ key, text }: Notice): string {
  return key ?? text;
}

function rowChanges(): (page: Page) => string[] {
  const paint = painterFor(process.stdout);
  let columns = new Columns(paint);
  let before = new Map<string, Row>();
  let headedAs: Layout | undefined;
  let header: string[] = [];
  let lastData = "";
  return ({ table, lines, data }) => {
    if (!table && lines.length > 0) {
      const changed = JSON.stringify(data) !== lastData;
      lastData = JSON.stringify(data);
      return changed ? [...lines, ""] : [];
    }
    const rows = table?.rows ?? [];
    const now = new Map(rows.map((row) => [row.key, row]));
    const gone = [...before.values()].flatMap(({ key, deletedCells }) =>
      deletedCells && !now.has(key) ? [deletedCells] : [],
    );
    const changed = rows.filter(({ key, version }) => before.get(key)?.version !== version).map(({ cells }) => cells);
    before = now;
    if (gone.length + changed.length === 0) return [];
    header = table?.header ?? header;
    const layout = table && changed.length > 0 ? layoutFor(table, widthOf(process.stdout)) : (headedAs ?? "blocks");
    // On a terminal a long name may call for another layout, which gets a header of its own.
    const isNew = !Bun.deepEquals(layout, headedAs);
    if (isNew) columns = new Columns(paint);
    headedAs = layout;
    return formatRows([...gone, ...changed], { header, headed: isNew && header.length > 0, layout }, columns, paint);
  };
}

function itemChanges(format: DataFormat): (page: Page) => Promise<string[]> {
  let before = new Map<string, string>();
  return async ({ items }) => {
    const now = new Map([...items].map(([key, item]) => [key, JSON.stringify(item)]));
    const changed = [...items].filter(([key]) => before.get(key) !== now.get(key));
    before = now;
    const texts = await Promise.all(changed.map(([, item]) => serialize(item, format)));
    return format === "yaml" ? texts.map((text) => `---\n${text}`) : texts;
  };
}

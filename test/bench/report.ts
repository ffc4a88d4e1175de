import { formatDuration } from "../../core/lib/duration";
import { printable, truncate } from "../../core/lib/text";
import type { Machine } from "./machine";
import { MEASURES, type Measure } from "./measures";
import type { Options } from "./options";
import { type Cell, median, type Results } from "./results";
import { judge, type Target, type Verdict } from "./targets";

const LONGEST_FAILURE = 600;

export interface Table {
  title: string;
  /** What N stands for in its rows. */
  pods: number;
  results: Results;
  targets: Target[];
}

export interface Run {
  startedAt: Date;
  machine: Machine;
  options: Options;
  tables: Table[];
  finished: boolean;
}

export function asJson(run: Run): string {
  const tables = run.tables.map((table) => ({
    title: table.title,
    pods: table.pods,
    rows: rowsOf(table).map(([measure, cells]) => ({ measure, title: titleOf(measure, table), cells })),
    targets: verdictsOf(table),
  }));
  return `${JSON.stringify({ ...run, tables }, null, 2)}\n`;
}

export function asMarkdown({ startedAt, machine, options, tables, finished }: Run): string {
  const took = formatDuration(Date.now() - startedAt.getTime());
  const versions = Object.entries(machine.versions).map(([program, version]) => `${program} ${version}`);
  return [
    `${machine.hardware}; ${machine.system}. Load average at the start: ${machine.load.toFixed(2)}.`,
    `${versions.join(", ")}.`,
    `${startedAt.toISOString().slice(0, 10)}, ${finished ? "in" : "**interrupted** after"} ${took}. ` +
      `Rounds: ${options.rounds}. CPU window: ${formatDuration(options.windowMs)}. ` +
      "A figure with a range is a median; one without is a single sample.",
    ...tables.flatMap(describe),
  ].join("\n\n");
}

function describe(table: Table): string[] {
  const columns = [...table.results.columns];
  const rows = rowsOf(table);
  const verdicts = verdictsOf(table);
  const failures = new Set(
    rows.flatMap(([, cells]) =>
      Object.entries(cells).flatMap(([column, { failures }]) =>
        failures.map((why) => `- ${column} failed: ${printable(truncate(why, LONGEST_FAILURE))}`),
      ),
    ),
  );
  const figures = rows.map(([measure, cells]) => [titleOf(measure, table), ...columns.map((at) => show(cells[at]))]);
  const judged = verdicts.map(({ measure, column, relation, bound, against, ratio, outcome }) => [
    titleOf(measure, table).replace(/, [^,]*$/, ""),
    column,
    against
      ? `${relation} ${bound} × ${against.measure === measure ? against.column : MEASURES[against.measure].split(",")[0]}`
      : `${relation} ${bound}`,
    ratio?.toFixed(2) ?? "",
    outcome === "met" ? outcome : `**${outcome}**`,
  ]);
  const met = verdicts.filter(({ outcome }) => outcome === "met").length;
  const unjudged = table.targets.length - verdicts.length;
  return [
    `### ${table.title}`,
    grid(["", ...columns], figures),
    judged.length > 0 ? grid(["Target", "Of", "Bound", "Result", ""], judged) : "",
    table.targets.length > 0
      ? `Targets met: ${met} of ${verdicts.length}.${unjudged > 0 ? ` Not in this run: ${unjudged}.` : ""}`
      : "",
    [...failures].join("\n"),
  ].filter(Boolean);
}

function rowsOf({ results }: Table): [Measure, Record<string, Cell>][] {
  return (Object.keys(MEASURES) as Measure[]).flatMap((measure) => {
    const cells = results.cells[measure];
    return cells ? [[measure, cells] as [Measure, Record<string, Cell>]] : [];
  });
}

function verdictsOf({ targets, results }: Table): Verdict[] {
  const order = Object.keys(MEASURES);
  return targets
    .flatMap((target) => judge(target, results) ?? [])
    .sort((a, b) => order.indexOf(a.measure) - order.indexOf(b.measure));
}

function titleOf(measure: Measure, { pods }: Table): string {
  return MEASURES[measure].replace(/\bN\b/, String(pods));
}

function show(cell: Cell | undefined): string {
  if (!cell) return "";
  const { samples, failures } = cell;
  if (samples.length === 0) return "**failed**";
  const range = samples.length > 1 ? ` (${figure(Math.min(...samples))}–${figure(Math.max(...samples))})` : "";
  return `${figure(median(samples))}${range}${failures.length > 0 ? `, **${failures.length} failed**` : ""}`;
}

function figure(value: number): string {
  return String(Math.abs(value) >= 100 ? Math.round(value) : Number(value.toPrecision(3)));
}

function grid(header: string[], rows: string[][]): string {
  const line = (cells: string[]): string => `| ${cells.join(" | ")} |`;
  return [line(header), `|---|${"--:|".repeat(header.length - 1)}`, ...rows.map(line)].join("\n");
}

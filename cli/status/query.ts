import { Failure } from "../../core/lib/errors";
import { nearest, printable } from "../../core/lib/text";
import type { NodeView, Snapshot } from "../../core/model/view";
import type { Paint } from "../output";
import type { Selector } from "../selector";
import { formatTable, type Table } from "./table";
import type { Topic } from "./topics";

/** What the user asked `status` for. */
export interface Query {
  topic: Exclude<Topic, "claims">;
  names: string[];
  /** Absent for all namespaces. */
  namespace: string | undefined;
  selector: Selector | undefined;
  wide: boolean;
  /** `-o name`. */
  namesOnly?: boolean;
  /** In JSON or YAML a workload's name stands for one of its pods. */
  asData?: boolean;
}

/** A Selection is a Query without its topic. */
export type Selection = Omit<Query, "topic">;

export interface Notice {
  label: "error" | "warning" | "note";
  text: string;
  /** A watch prints the notice again only when `key` changes, so a countdown in `text` does not repeat it. */
  key?: string;
}

/** One answer to a query, in each of the forms that it can be shown in. */
export interface Page {
  lines: string[];
  /** A watch compares tables to print only the rows that changed. */
  table?: Table;
  /** For `-o json` and `-o yaml`: the whole, and the parts that a watch prints as they change. */
  data: unknown;
  items: Map<string, unknown>;
  problems: { text: string; isWarning: boolean }[];
  notices: Notice[];
}

export type Content = Omit<Page, "problems" | "notices"> & Partial<Pick<Page, "notices">>;

export interface PageContext {
  node: Pick<NodeView, "events" | "report" | "probe" | "stale" | "usage" | "inventory" | "history">;
  snapshot: Snapshot;
  now: number;
  paint: Paint;
  /** The terminal's width. It is absent for a pipe. */
  width?: number;
}

/** With `-o name`, reduces the table's rows to `KIND/NAME` and drops its header. */
export function onlyNames({ namesOnly }: Selection, content: Content): Content {
  if (!namesOnly) return content;
  const rows = (content.table?.rows ?? []).map(({ key, version, name = "" }) => ({ key, version, cells: [name] }));
  return { ...content, lines: rows.map(({ cells }) => printable(cells.join(""))), table: { header: [], rows } };
}

/** chooseNamed returns the things that the query names, or all if it names none. An unknown name is `not-found`. */
export function chooseNamed<Thing extends { name: string }>(
  query: Selection,
  present: Thing[],
  { noun, listedBy }: { noun: string; listedBy: string },
): Thing[] {
  const known = present.map(({ name }) => name);
  const missing = query.names.find((typed) => !known.includes(typed));
  if (missing === undefined)
    return present.filter(({ name }) => query.names.length === 0 || query.names.includes(name));
  const near = nearest(missing, known);
  const hint = near.length > 0 ? ` Did you mean ${near.join(" or ")}?` : "";
  throw new Failure("not-found", `no ${noun} "${missing}"${scopeOf(query)}.${hint} \`${listedBy}\` lists them.`);
}

export function listing(
  query: Selection,
  noun: string,
  things: unknown[],
  table: Table,
  { paint, width }: Pick<PageContext, "paint" | "width">,
): Content {
  const items = new Map(table.rows.map(({ key }, index) => [key, things[index]]));
  const notices: Notice[] = things.length === 0 ? [{ label: "note", text: `no ${noun}${scopeOf(query)}.` }] : [];
  return { lines: formatTable(table, paint, width), table, data: { items: things }, items, notices };
}

export function inScope(query: Selection, namespace: string): boolean {
  return query.namespace === undefined || query.namespace === namespace;
}

export function scopeOf({ namespace }: Selection): string {
  return namespace === undefined ? "" : ` in namespace ${namespace}`;
}

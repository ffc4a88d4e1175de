import { plural } from "../../core/lib/text";
import type { ObjectEntry } from "../../core/model/inventory";
import { list } from "../pod-names";
import { healthCell } from "./app-health";
import { type AppView, addressText, appViews, sourceText } from "./app-view";
import { describeApp, pinnedMessage } from "./describe-app";
import { earlierPodsSection } from "./past-pods";
import { type Content, chooseNamed, inScope, listing, type Notice, type PageContext, type Query } from "./query";
import { NONE } from "./resource-tables";
import type { Cell, Table } from "./table";
import { objectLabel, relativeTime } from "./wording";

const MOST_IN_A_CELL = 3;

/** appsContent lists the apps that have something in the query's namespace, or describes the one that it names. */
export async function appsContent(query: Query, { node, snapshot, now, ...look }: PageContext): Promise<Content> {
  const isDetailed = query.asData || query.names.length === 1;
  const [inventory, history] = await Promise.all([node.inventory(), isDetailed ? node.history() : undefined]);
  const present = appViews(inventory.apps, inventory.objects, snapshot, history).filter(
    ({ namespaces }) => query.namespace === undefined || namespaces.includes(query.namespace),
  );
  const apps = chooseNamed(query, present, { noun: "app", listedBy: "podwright status --apps" });
  const content = listing(query, "apps", apps, appTable(apps, query.wide, now), look);
  const [single] = query.names.length === 1 && !query.wide ? apps : [];
  if (single && !query.namesOnly) {
    // A followed app has no revisions to tell of its crashes.
    const past = single.revisions.length > 0 ? [] : (history?.pods ?? []).filter(({ app }) => app === single.name);
    const lines = [...describeApp(single, now, look.paint, look.width), ...earlierPodsSection(past, now, look.paint)];
    return { ...content, lines };
  }
  const strays = inventory.objects.filter(({ app, namespace }) => app === undefined && inScope(query, namespace));
  const notices = [...apps.flatMap(appNotices), ...(query.names.length === 0 ? strayNotice(strays) : [])];
  return { ...content, notices: [...(content.notices ?? []), ...(query.namesOnly ? [] : notices)] };
}

function appTable(apps: AppView[], wide: boolean, now: number): Table {
  const rows = apps.map((app) => {
    const { name, health, revision, urls, addresses, sources, namespaces, objects } = app;
    const reach = urls.length > 0 ? undefined : addresses[0]?.reach;
    const nearest = [...urls, ...addresses.filter((one) => wide || one.reach === reach).map(addressText)];
    const joined = (texts: string[], separator: string): string => {
      const shown = wide ? texts : texts.slice(0, MOST_IN_A_CELL);
      return shown.join(separator) + (shown.length < texts.length ? ` +${texts.length - shown.length} more` : "");
    };
    const changedAt = app.revisions.at(-1)?.at;
    const facts = [joined(nearest, ",") || NONE, joined(sources.map(sourceText), ", ") || "-"];
    const extra = wide ? [namespaces.join(",") || "-", String(objects.length)] : [];
    const cells = (status: Cell): Cell[] => [
      name,
      status,
      String(revision ?? "-"),
      changedAt === undefined ? "-" : relativeTime(changedAt, now),
      ...facts,
      ...extra,
    ];
    return {
      key: name,
      name: `app/${name}`,
      version: JSON.stringify([health, revision, facts, extra]),
      cells: cells(healthCell(health)),
      deletedCells: cells("Deleted"),
    };
  });
  const always = ["NAME", "HEALTH", "REVISION", "CHANGED", "ADDRESSES", "SOURCE"];
  return { header: [...always, ...(wide ? ["NAMESPACES", "OBJECTS"] : [])], rows, narrow: "blocks" };
}

/** A list explains each app's health by its worst problem. The description has the others. */
function appNotices({ name, health, problems: [worst], pinnedImages }: AppView): Notice[] {
  const label = health === "Held" || health === "Degraded" || health === "Healthy" ? "warning" : "note";
  const pinned: Notice = { label: "note", text: `app ${name}: ${pinnedMessage(pinnedImages)}` };
  return [
    ...(worst ? [{ label, text: `app ${name}: ${worst.message}` } as const] : []),
    ...(pinnedImages.length > 0 ? [pinned] : []),
  ];
}

function strayNotice(strays: ObjectEntry[]): Notice[] {
  if (strays.length === 0) return [];
  const subject = `an earlier version of podwright stored ${plural(strays.length, "object")} with no app`;
  const wayOut = "Each joins an app when it is next synced or followed";
  return [{ label: "note", text: `${subject}: ${list(strays.map(objectLabel))}. ${wayOut}.` }];
}

import { printable } from "../../core/lib/text";
import { fullName } from "../../core/model/pod";
import { STDIN } from "../../core/model/sync";
import type { Paint } from "../output";
import { list } from "../pod-names";
import { healthCell } from "./app-health";
import { type AppView, addressText, type Happening, type Image, labelIn, sourceText } from "./app-view";
import { type Cell, Columns, formatFields, formatTable, inSection, listField, section } from "./table";
import { objectLabel, placeText, relativeTime, timeAndAge } from "./wording";

const REACH_WORDS = { open: "from outside", cluster: "from pods and this node", name: "from pods" };

export function describeApp(app: AppView, now: number, paint: Paint, width?: number): string[] {
  const { name, namespaces, health, sources, project, revisions, problems, keptClaims, pinnedImages } = app;
  const last = revisions.at(-1);
  const addresses = app.addresses.map((one) => [
    addressText(one),
    `${labelIn(app, one.to)}, ${REACH_WORDS[one.reach]}`,
  ]);
  return [
    ...formatFields(
      [
        ["Name", name],
        [namespaces.length > 1 ? "Namespaces" : "Namespace", namespaces.join(", ")],
        ["Health", healthCell(health)],
        ...listField("Source", sources.map(sourceText)),
        ...listField("URLs", app.urls),
        ["Project", project],
        ["Revision", last && `${last.number}, ${timeAndAge(last.at, now)}`],
        ["Images", pinnedImages.length > 0 ? pinnedMessage(pinnedImages) : undefined],
        ...listField(
          "Kept data",
          keptClaims.map((claim) => `claim ${fullName(claim)}`),
        ),
      ],
      paint,
    ),
    ...section(
      "Problems",
      problems.map(({ message }) => printable(message)),
      paint,
    ),
    ...section("Addresses", new Columns(paint).format(addresses), paint),
    ...section("Objects", objectLines(app, paint, width), paint),
    ...section("Revisions", [...revisionLines(app, now, paint), ...rollbackLines(app).map(printable)], paint),
  ];
}

export function pinnedMessage(images: Image[]): string {
  return `a rollback has pinned ${list(images.map(imageText))}. A sync keeps that until it edits the workload.`;
}

function imageText({ name, id }: Image): string {
  return `${name} (${id.replace(/^sha256:/, "").slice(0, 12)})`;
}

/** On a narrow terminal a file is shown by its path below the app's source. */
function objectLines(
  { objects, namespaces, sources }: AppView,
  paint: Paint,
  width = Number.POSITIVE_INFINITY,
): string[] {
  const lines = (shorten: (origin: string) => string, room?: number): string[] => {
    const rows = objects.map((object) => {
      const status = `${object.status ?? "-"}${object.hook ? " (hook)" : ""}`;
      const place = placeText(shorten(object.origin), object.line);
      const cells = [...(namespaces.length > 1 ? [object.namespace || "-"] : []), objectLabel(object), status, place];
      return { key: "", version: "", cells };
    });
    return formatTable(
      { header: [...(namespaces.length > 1 ? ["NAMESPACE"] : []), "NAME", "STATUS", "FILE"], rows },
      paint,
      room,
    );
  };
  const whole = lines((origin) => origin);
  const [only, ...others] = sources.filter(({ location }) => location !== STDIN).map(({ location }) => location);
  if (whole.every((line) => Bun.stringWidth(line) + 2 <= width)) return whole;
  const below = (origin: string): string =>
    origin.startsWith(`${only}/`) ? origin.slice(only?.length).slice(1) : origin.replace(/.*\//, "");
  return lines(!only || others.length > 0 ? (origin) => origin : below, inSection(width));
}

function revisionLines({ revisions }: AppView, now: number, paint: Paint): string[] {
  const rows = revisions.flatMap(({ number, at, cause, images, happened }) => [
    [String(number), relativeTime(at, now), cause],
    ...images.map((image) => ["", "", { text: imageText(image), style: "dim" } as const]),
    ...happened.flatMap((one) => happeningRows(one, now)),
  ]);
  return rows.length === 0
    ? []
    : new Columns(paint).format([["#", "WHEN", "CAUSE, IMAGES AND WHAT HAPPENED"], ...rows]);
}

function happeningRows({ type, message, at, count, logs }: Happening, now: number): Cell[][] {
  const text = count > 1 ? `${message} (x${count})` : message;
  return [
    ["", relativeTime(at, now), { text, style: type === "Warning" ? "yellow" : "green" }],
    ...(logs ? [["", "", `Its log: ${logs}`]] : []),
  ];
}

function rollbackLines({ sources, rollback }: AppView): string[] {
  if (sources.some(({ state }) => state !== "synced")) return ["To go back, revert the followed file."];
  return rollback ? [`To go back: ${rollback}`] : [];
}

import type { ConfigUser, ConfigView } from "../../core/model/inventory";
import { fullName } from "../../core/model/pod";
import type { Paint } from "../output";
import { type Content, chooseNamed, inScope, listing, type PageContext, type Query } from "./query";
import { NONE } from "./resource-tables";
import { type Cell, Columns, formatFields, listField, section, type Table } from "./table";
import { namespaceOption, objectLabel, placeText } from "./wording";

const MOST_KEYS = 3;
const USE_WORDS = { volume: "volume", environment: "variables", pull: "image pulls", unused: "unmounted volume" };

/** configsContent lists the ConfigMaps or the Secrets, or describes the one that the query names. */
export async function configsContent(query: Query, { node, paint, width }: PageContext): Promise<Content> {
  const kind = query.topic === "secrets" ? "Secret" : "ConfigMap";
  const all = (await node.inventory()).configs.filter((one) => one.kind === kind);
  const present = all.filter(({ namespace }) => inScope(query, namespace));
  const configs = chooseNamed(query, present, { noun: kind, listedBy: `podwright status --${query.topic} -A` });
  const content = listing(query, `${kind}s`, configs, configTable(configs, query), { paint, width });
  const [single] = query.names.length === 1 && !query.wide ? configs : [];
  if (single) return { ...content, lines: describeConfig(single, paint) };
  if (query.namesOnly || configs.every(({ state }) => state !== "Retained")) return content;
  return { ...content, notices: [{ label: "note", text: `a Retained ${kind} ${RETAINED}` }] };
}

const RETAINED = "is in no manifest any more, and goes with the last old pod that uses it.";

function stateCell({ state }: ConfigView): Cell {
  return { text: state, style: state === "InUse" ? undefined : "yellow" };
}

function configTable(configs: ConfigView[], { namespace, wide, topic }: Query): Table {
  const hasType = wide && topic === "secrets";
  const rows = configs.map((config) => {
    const { name, app = "-", keys, usedBy, source, type = "" } = config;
    const more = wide || keys.length <= MOST_KEYS ? 0 : keys.length - MOST_KEYS;
    // A workload stands for its pods, unless only its old pods are users.
    const users = usedBy.filter(({ partOf }) => wide || !usedBy.some((other) => other.name === partOf));
    const cells = (status: Cell): Cell[] => [
      ...(namespace === undefined ? [config.namespace] : []),
      name,
      status,
      app,
      keys.slice(0, keys.length - more).join(",") + (more > 0 ? ` +${more} more` : "") || NONE,
      users.map((user) => user.name).join(",") || NONE,
      ...(hasType ? [type] : []),
      ...(wide ? [source?.origin ?? "-"] : []),
    ];
    const shown = cells(stateCell(config));
    return {
      key: fullName(config),
      name: objectLabel(config),
      version: JSON.stringify(shown),
      cells: shown,
      deletedCells: cells("Deleted"),
    };
  });
  const always = ["NAME", "STATUS", "APP", "KEYS", "USED-BY"];
  const extra = [...(hasType ? ["TYPE"] : []), ...(wide ? ["SOURCE"] : [])];
  return { header: [...(namespace === undefined ? ["NAMESPACE"] : []), ...always, ...extra], rows, narrow: "blocks" };
}

function describeConfig(config: ConfigView, paint: Paint): string[] {
  const { namespace, state, app, source, file, line, type, immutable, keys, usedBy } = config;
  const userRow = ({ name, uses }: ConfigUser): Cell[] => [name, uses.map((use) => USE_WORDS[use]).join(", ")];
  const remove = `podwright sync --delete${namespaceOption(namespace)} ${objectLabel(config)}`;
  const unused = `No pod or workload uses it.${source?.kind === "sync" ? ` To remove it: ${remove}` : ""}`;
  const fields = formatFields(
    [
      ["Name", objectLabel(config)],
      ["Namespace", namespace],
      ["Status", stateCell(config)],
      ["", { InUse: undefined, Unused: unused, Retained: `It ${RETAINED}` }[state]],
      ["App", app],
      ["Source", source && `${placeText(file ?? source.origin, line)} (${source.kind})`],
      ["Type", type],
      ["Immutable", immutable ? "yes" : undefined],
      ...listField("Keys", keys.length > 0 ? keys : [NONE]),
    ],
    paint,
  );
  return [...fields, ...section("Used by", new Columns(paint).format(usedBy.map(userRow)), paint)];
}

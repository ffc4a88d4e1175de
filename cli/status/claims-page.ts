import { type ClaimReport, type ClaimSize, listClaims, measureFolder } from "../../core/agent/claim-report";
import { keptForVolume } from "../../core/control/claim-deletion";
import { systemClock } from "../../core/lib/clock";
import { Semaphore } from "../../core/lib/semaphore";
import type { Paint } from "../output";
import { chooseNamed, inScope, listing, type Notice, onlyNames, type Page, type Selection } from "./query";
import { NONE } from "./resource-tables";
import type { Table } from "./table";
import { namespaceOption, roughBytes } from "./wording";

const MEASURED_AT_ONCE = 4;

type MeasuredClaim = ClaimReport & { size?: ClaimSize };

export async function claimsPage(
  query: Selection,
  stateDir: string,
  context: { paint: Paint; width?: number },
): Promise<Page> {
  const all = listClaims(stateDir);
  const present = all.filter(({ namespace }) => inScope(query, namespace));
  const chosen = chooseNamed(query, present, { noun: "claim", listedBy: "podwright status --claims -A" });
  const turns = new Semaphore(MEASURED_AT_ONCE);
  const claims = await Promise.all(
    chosen.map(async (claim): Promise<MeasuredClaim> => {
      const { path } = claim;
      return path && !query.namesOnly
        ? { ...claim, size: await turns.take(() => measureFolder(path, systemClock)) }
        : claim;
    }),
  );
  // `sync` sends the user here with no -n, whichever namespace it has left data in.
  const elsewhere = all.filter(
    (claim) => query.names.length === 0 && claim.state === "Leftover" && !present.includes(claim),
  );
  const content = listing(query, "claims", claims, claimTable(claims, query), context);
  const notices = [
    ...(content.notices ?? []),
    ...(query.namesOnly ? [] : claimNotices([...claims, ...elsewhere], query)),
  ];
  return { ...onlyNames(query, content), problems: [], notices };
}

function claimTable(claims: MeasuredClaim[], query: Selection): Table {
  const namespaces = query.namespace === undefined;
  const rows = claims.map(({ namespace, name, state, size, requested, usedBy, volume, path }) => ({
    key: `${namespace}/${name}`,
    name: `persistentvolumeclaim/${name}`,
    version: "",
    cells: [
      ...(namespaces ? [namespace] : []),
      name,
      { text: state, style: state === "Leftover" ? ("yellow" as const) : undefined },
      size ? `${size.partial ? ">" : ""}${roughBytes(size.bytes)}` : "-",
      requested ?? "-",
      usedBy.join(",") || NONE,
      volume ?? "-",
      path ?? "-",
    ],
  }));
  const header = [
    ...(namespaces ? ["NAMESPACE"] : []),
    "NAME",
    "STATUS",
    "SIZE",
    "REQUESTED",
    "USED-BY",
    "VOLUME",
    "PATH",
  ];
  return { header, rows, narrow: "blocks" };
}

function claimNotices(claims: MeasuredClaim[], query: Selection): Notice[] {
  const leftovers = Map.groupBy(
    claims.filter(({ state }) => state === "Leftover"),
    ({ namespace }) => namespace,
  );
  const texts = [...leftovers].map(([namespace, left]) => {
    const names = left.map(({ name }) => `pvc/${name}`).join(" ");
    const command = `podwright sync --delete --volumes${namespaceOption(namespace)} ${names}`;
    const fact = inScope(query, namespace)
      ? "no manifest names the Leftover data"
      : `namespace ${namespace} has Leftover data, which no manifest names`;
    return `${fact}. To remove it: ${command}`;
  });
  for (const claim of claims) if (claim.keptFor) texts.push(`${keptForVolume(claim, claim.keptFor)}.`);
  if (claims.some(({ size }) => size?.partial))
    texts.push("a size with > leaves out what could not be read. Try as root.");
  return texts.map((text) => ({ label: "note", text }));
}

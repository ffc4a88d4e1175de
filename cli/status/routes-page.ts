import { formatAge } from "../../core/lib/duration";
import { printable } from "../../core/lib/text";
import type { CertificateView, RouteView } from "../../core/model/route";
import { keyOf } from "../../core/sources/entry";
import type { Style } from "../output";
import { type Content, chooseNamed, inScope, listing, type Notice, type PageContext, type Query } from "./query";
import { NONE } from "./resource-tables";
import type { Cell, Table } from "./table";
import { objectLabel } from "./wording";

const STYLES: Record<RouteView["state"], Style> = {
  Ready: "green",
  NoReadyPods: "yellow",
  NotListening: "red",
  Failed: "red",
  NotServed: "dim",
};

/** routesContent lists each URL of the routes, with its ready backends and its certificate, or why it has no answer. */
export function routesContent(query: Query, { snapshot, now, ...look }: PageContext): Content {
  const present = (snapshot.routes ?? []).filter(({ owner }) => inScope(query, owner.namespace));
  const owners = present.map(({ owner }) => owner);
  const chosen = new Set(chooseNamed(query, owners, { noun: "route", listedBy: "podwright status --routes" }));
  const routes = present.filter(({ owner }) => chosen.has(owner));
  const content = listing(query, "routes", routes, routeTable(routes, query, now), look);
  return { ...content, notices: [...(content.notices ?? []), ...routeNotices(routes)] };
}

function routeNotices(routes: RouteView[]): Notice[] {
  const all = routes.flatMap(({ url, problems, certificate }) =>
    [...problems, ...(certificate?.problem ? [certificate.problem] : [])].map((problem) => ({ url, problem })),
  );
  return [...Map.groupBy(all, ({ problem }) => problem)].map(([problem, same]) => {
    const [first, ...others] = new Set(same.map(({ url }) => url));
    return {
      label: "warning",
      text: printable(`${first}${others.length > 0 ? ` and ${others.length} more` : ""}: ${problem}`),
    };
  });
}

function routeTable(routes: RouteView[], { namespace, wide }: Query, now: number): Table {
  const rows = routes.map((route, index) => {
    const { owner, app = "-", url, state, backends, certificate } = route;
    const cells = (status: Cell): Cell[] => [
      url,
      status,
      backends.map(({ service, ready, notReady }) => `${service} ${ready}/${ready + notReady}`).join(",") || NONE,
      certificateCell(certificate, now),
      ...(namespace === undefined ? [owner.namespace] : []),
      objectLabel(owner),
      ...(wide ? [app] : []),
    ];
    const twins = routes.slice(0, index).filter((other) => other.url === url).length;
    return {
      key: `${keyOf(owner)} ${url} ${twins}`,
      name: objectLabel(owner),
      version: JSON.stringify(route),
      cells: cells({ text: state, style: STYLES[state] }),
      deletedCells: cells("Deleted"),
    };
  });
  const ofOwner = [...(namespace === undefined ? ["NAMESPACE"] : []), "ROUTE", ...(wide ? ["APP"] : [])];
  return { header: ["URL", "STATUS", "BACKENDS", "CERTIFICATE", ...ofOwner], rows, narrow: "blocks" };
}

function certificateCell(certificate: CertificateView | undefined, now: number): Cell {
  if (!certificate) return "-";
  const { expiresAt, problem } = certificate;
  if (expiresAt === undefined) return { text: NONE, style: "yellow" };
  if (expiresAt <= now) return { text: "expired", style: "red" };
  const text = `until ${new Date(expiresAt).toISOString().slice(0, 10)} (${formatAge(expiresAt - now)})`;
  return { text, style: problem ? "yellow" : undefined };
}

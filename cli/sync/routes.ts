import { SECOND, sleep, systemClock } from "../../core/lib/clock";
import { printable } from "../../core/lib/text";
import { ROUTE_KINDS, type RouteView } from "../../core/model/route";
import type { SyncChange } from "../../core/model/sync";
import { keyOf } from "../../core/sources/entry";
import { namespaceOf } from "../flags/common";
import { complain } from "../output";
import type { WaitFlags } from "./flags";
import { resultLine, subjectOf } from "./report";
import type { SyncSession } from "./session";

/** A pod with no readiness probe is ready before its program listens, so a closed port gets two seconds to open. */
const LISTEN_POLLS = 10;
const LISTEN_POLL_MS = SECOND / 5;

/** reportRoutes prints the URLs of the routes that a command has named, or why one has no answer. It returns false if one has failed. */
export async function reportRoutes(flags: WaitFlags, { node }: SyncSession, changes: SyncChange[]): Promise<boolean> {
  const named = new Set(changes.filter(({ kind }) => ROUTE_KINDS.includes(kind)).map(keyOf));
  if (named.size === 0) return true;
  const routes = await onceListening(node, named);
  const said = new Set<string>();
  const once = (text: string, tell: (text: string) => void): void => {
    if (!said.has(text)) tell(printable(text));
    said.add(text);
  };
  for (const { owner, url, state, problems, certificate } of routes) {
    const subject = subjectOf(owner, namespaceOf(flags));
    if (state === "Ready") once(`${subject} serves ${url}`, (text) => resultLine(flags, text));
    const label = state === "Failed" ? "error" : "warning";
    const verb = state === "NotServed" ? " is not served" : "";
    for (const problem of [...problems, ...(certificate?.problem ? [certificate.problem] : [])])
      once(`${subject}: ${url}${verb}: ${problem}`, (text) => complain(label, text));
  }
  return routes.every(({ state }) => state !== "Failed");
}

async function onceListening(node: SyncSession["node"], named: Set<string>): Promise<RouteView[]> {
  for (let polls = 0; ; polls++) {
    const routes = ((await node.snapshot()).routes ?? []).filter(({ owner }) => named.has(keyOf(owner)));
    if (polls === LISTEN_POLLS || routes.every(({ state }) => state !== "NotListening")) return routes;
    await sleep(systemClock, LISTEN_POLL_MS);
  }
}

import { objectLabel } from "../../manifests/kinds";
import type { CertificatesState } from "../../model/certificates";
import { fullName } from "../../model/pod";
import type { RouteObjects, RoutePlan } from "../plan";
import { isWildcard, wildcardOf } from "./host-names";
import { authorityOf, type Issuers } from "./issuers";
import { readWishes, type Supply, type Wish, type Wishes } from "./wishes";

type Holders = CertificatesState["holders"];

/** An Assignment says where each name's certificate comes from. */
export interface Assignment extends Omit<Wishes, "wishes"> {
  /** The keys are names as certificates have them, so a host may be there only by its wildcard. */
  supplies: Map<string, Supply>;
  /** These are all the Secrets' supplies. Two Secrets of one app may share a name. */
  secrets: Extract<Supply, { kind: "secret" }>[];
  holders: Holders;
  /** isServed tells whether a name covers a host of any route or request. */
  isServed(name: string): boolean;
}

/**
 * A Bid is a certificate that some apps wish for. It is granted or refused whole, because the proxy serves a
 * certificate for every name in it, whichever route brought it.
 */
interface Bid {
  supply: Supply;
  names: string[];
  wishes: Wish[];
  apps: string[];
}

export function supplyOf({ supplies }: Assignment, host: string): Supply | undefined {
  return supplies.get(host) ?? supplies.get(wildcardOf(host));
}

/**
 * assign grants each name to one certificate. An app cannot have a name that only other apps have routes for, and the
 * apps in `before` keep their names. So no deploy changes the certificate of another app's host.
 */
export function assign(
  context: { objects: RouteObjects; issuers: Issuers },
  { routes, tls }: Pick<RoutePlan, "routes" | "tls">,
  before: Holders,
): Assignment {
  const routed = Map.groupBy(
    routes.filter(({ host, routers }) => host && routers.length > 0),
    ({ host }) => host,
  );
  const hosts = [...routed.keys(), ...tls.flatMap((request) => request.hosts)].flatMap((host) => host ?? []);
  const served = new Set(hosts.flatMap((host) => [host, wildcardOf(host)]));
  const isServed = (name: string): boolean => served.has(name);
  const { wishes, problems, hints } = readWishes(context, tls, isServed);
  const held = new Map(Object.entries(before));
  const granted = new Map<string, Bid>();
  // A Secret's names that no route has yet are held too, or a later route would put the Secret out of use.
  const spare = new Map<string, Bid>();
  const assignment: Assignment = { supplies: new Map(), secrets: [], holders: {}, problems, hints, isServed };

  const routersOf = (name: string): string[] => routed.get(name)?.map(({ app = "" }) => app) ?? [];
  const holds = ({ apps }: Bid, name: string): boolean => overlap(held.get(name) ?? [], apps);
  /** rivalOf returns the app that stands between a bid and one of its names. */
  const rivalOf = (bid: Bid, name: string): string | undefined => {
    const winner = granted.get(name);
    if (winner) return overlap(holdersOf(winner, name), bid.apps) ? undefined : holdersOf(winner, name)[0];
    // Routes attach to a Gateway for its certificates. A Secret that is in use is not lost to a newer route.
    const isGateway = bid.wishes.some((wish) => wish.owner.kind === "Gateway" && wish.name === name);
    const isExempt = isGateway || (bid.supply.kind === "secret" ? holds(bid, name) : isWildcard(name));
    return isExempt || overlap(routersOf(name), bid.apps) ? undefined : routersOf(name)[0];
  };
  const holdersOf = ({ apps }: Bid, name: string): string[] =>
    overlap(apps, routersOf(name)) ? apps.filter((app) => routersOf(name).includes(app)) : apps;
  const rankOf = (bid: Bid): number => {
    const kept = bid.names.filter((name) => holds(bid, name)).length;
    const seniority = kept === 0 ? 0 : kept < bid.names.length ? 1 : 2;
    const isNamed = bid.wishes.some(({ owner }) => owner.kind !== "Certificate");
    return seniority * 4 + (isFallback(bid) ? 0 : 2) + Number(isNamed);
  };

  for (const bid of bidsOf(wishes, isServed).sort((a, b) => rankOf(b) - rankOf(a))) {
    const contested = bid.names.find((name) => rivalOf(bid, name) !== undefined);
    if (contested !== undefined) {
      const problem = refusalOf(bid, contested, rivalOf(bid, contested));
      // A host that other apps have routes for gets no problem from this app's mistake.
      for (const { name } of bid.wishes)
        if (routersOf(name).every((app) => bid.apps.includes(app))) problems.set(name, problem);
      continue;
    }
    for (const name of bid.names) granted.getOrInsert(name, bid);
    if (bid.supply.kind !== "secret") continue;
    assignment.secrets.push(bid.supply);
    for (const name of bid.supply.leaf.names) if (!isServed(name)) spare.getOrInsert(name, bid);
  }
  for (const [name, bid] of granted)
    if (isWildcard(name) || !isRedundant(bid, granted.get(wildcardOf(name)))) assignment.supplies.set(name, bid.supply);
  assignment.holders = Object.fromEntries([...spare, ...granted].map(([name, bid]) => [name, holdersOf(bid, name)]));
  return assignment;
}

/** bidsOf joins the wishes that come to the same certificate. A Secret's bid has all its names that matter here. */
function bidsOf(wishes: Wish[], isServed: (name: string) => boolean): Bid[] {
  const bids = new Map<string, Bid>();
  for (const wish of wishes.toSorted((a, b) => a.app.localeCompare(b.app))) {
    const { name, supply, app } = wish;
    const names = supply.kind === "secret" ? supply.leaf.names.filter(isServed) : [name];
    const bid = bids.getOrInsert(identityOf(wish), { supply, names, wishes: [], apps: [] });
    bid.wishes.push(wish);
    if (!bid.apps.includes(app)) bid.apps.push(app);
  }
  return [...bids.values()];
}

function identityOf({ name, supply }: Wish): string {
  if (supply.kind === "secret") return supply.leaf.fingerprint;
  return `${name} ${supply.kind === "acme" ? supply.resolver : supply.authority?.fingerprint}`;
}

function isFallback({ wishes }: Bid): boolean {
  return wishes.every(({ supply }) => supply.kind === "acme" && supply.isFallback);
}

/** isRedundant tells whether a wildcard is as good as the certificate that a host would order for itself. */
function isRedundant(bid: Bid, wildcard: Bid | undefined): boolean {
  if (!wildcard || bid.supply.kind !== "acme") return false;
  const resolver = wildcard.supply.kind === "acme" ? wildcard.supply.resolver : "";
  if (!isFallback(bid)) return resolver === bid.supply.resolver;
  return authorityOf(resolver) === authorityOf(bid.supply.resolver) || overlap(wildcard.apps, bid.apps);
}

function refusalOf({ supply, wishes: [wish] }: Bid, name: string, rival = ""): string {
  const owner = wish && objectLabel(wish.owner.kind, wish.owner);
  const what =
    supply.kind === "secret" ? `the certificate in Secret ${fullName(supply.secret)}` : `the certificate of ${owner}`;
  return `${what} is not used, because it is also for ${name}, which app ${rival} has. Give both apps the same certificate, or leave the name out`;
}

function overlap(some: string[], others: string[]): boolean {
  return some.some((one) => others.includes(one));
}

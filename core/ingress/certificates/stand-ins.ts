import type { StoredCertificate } from "./acme-storage";
import type { Assignment } from "./assignment";
import { wildcardOf } from "./host-names";
import type { Leaf } from "./key-pairs";
import type { Need } from "./order-book";
import type { ServedCertificate } from "./views";

export interface StandInFacts {
  /** The proxy has these in its storage. */
  held: Leaf[];
  /** These are all unexpired certificates that any proxy has got, newest first. */
  archived: StoredCertificate[];
  /** It tells whether a stand-in would be taken away again once the name has its own certificate. */
  mayStandIn(need: Need): boolean;
}

/**
 * standInsFor returns older certificates for the names that have nothing else now, as when an issuer is broken or its
 * order is not done. They go into the proxy's file, so nothing renews them.
 */
export function standInsFor({ supplies, isServed }: Assignment, facts: StandInFacts, now: number): ServedCertificate[] {
  const taken = new Set(facts.held.flatMap(({ names }) => names));
  const isOpen = (name: string): boolean => {
    const supply = supplies.get(name);
    if (taken.has(name)) return false;
    if (!supply) return !supplies.has(wildcardOf(name));
    return supply.kind === "acme" && facts.mayStandIn({ resolver: supply.resolver, name });
  };
  const secretFor = (name: string): Leaf | undefined => {
    const supply = supplies.get(name);
    return supply?.kind === "acme" ? supply.standIn : undefined;
  };
  const secrets = [...new Set([...supplies.keys()].flatMap((name) => secretFor(name) ?? []))].filter(
    (leaf) => leaf.notAfter > now && leaf.names.filter(isServed).every((name) => secretFor(name) === leaf),
  );
  const candidates: ServedCertificate[] = [
    ...secrets.map((leaf) => ({ source: "secret" as const, leaf })),
    ...facts.archived.map((leaf) => ({ source: "acme" as const, leaf })),
  ];
  return candidates.filter(({ leaf }) => {
    const names = leaf.names.filter(isServed);
    if (names.length === 0 || !names.every(isOpen)) return false;
    for (const name of names) taken.add(name);
    return true;
  });
}

// This file decides which ACME certificates a proxy should hold. Traefik serves and renews all that are in its storage,
// and forgets none, so only a new proxy can be rid of one or take one over.
import type { StoredCertificate } from "./acme-storage";
import { type Assignment, supplyOf } from "./assignment";
import { authorityOf } from "./issuers";
import { lifeLeft } from "./key-pairs";

/** Traefik renews a certificate when a third or a quarter of its life is left. With only this much left, that has failed. */
export const OVERDUE = 1 / 6;
/** A certificate that no host uses is carried along while this much of its life is left, in case its app comes back. */
const WORTH_KEEPING = 1 / 2;

/**
 * seedOf picks the certificates that a new proxy starts with, each under the resolver that is to renew it. One that is
 * overdue is ordered again instead: Traefik would try to renew it before its port is open, and then not for a day.
 */
export function seedOf(assignment: Assignment, newestFirst: StoredCertificate[], now: number): StoredCertificate[] {
  const seeded = new Set<string>();
  return newestFirst.flatMap((certificate) => {
    const { names } = certificate;
    const [wanted] = names.flatMap((name) => assignment.supplies.get(name) ?? []);
    const isFresh = lifeLeft(certificate, now) > (wanted ? OVERDUE : WORTH_KEEPING);
    if (!isFresh || isInTheWay(assignment, certificate, now) || names.every((name) => seeded.has(name))) return [];
    for (const name of names) seeded.add(name);
    return { ...certificate, resolver: wanted?.kind === "acme" ? wanted.resolver : certificate.resolver };
  });
}

/** needsNewProxy tells whether a proxy holds a certificate that is in the way, or lacks one that it should renew. */
export function needsNewProxy(
  assignment: Assignment,
  held: StoredCertificate[],
  seed: StoredCertificate[],
  now: number,
): boolean {
  const isLacking = ({ names, resolver }: StoredCertificate): boolean =>
    names.some(
      (name) =>
        assignment.supplies.has(name) && !held.some((one) => one.resolver === resolver && one.names.includes(name)),
    );
  return held.some((certificate) => isInTheWay(assignment, certificate, now)) || seed.some(isLacking);
}

/** isInTheWay tells whether the proxy would serve this certificate for a name that should have another. */
function isInTheWay(assignment: Assignment, certificate: StoredCertificate, now: number): boolean {
  return certificate.names.filter(assignment.isServed).some((name) => {
    const supply = supplyOf(assignment, name);
    if (!supply) return false;
    if (supply.kind !== "acme" || authorityOf(supply.resolver) !== authorityOf(certificate.resolver)) return true;
    // The host has moved to a wildcard of the same authority. Its own certificate is as good while it is renewed.
    return !assignment.supplies.has(name) && lifeLeft(certificate, now) <= OVERDUE;
  });
}

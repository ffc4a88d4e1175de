import type { Claim, Declaration } from "../model/manifest";
import { fullName } from "../model/pod";
import { claimsIn } from "./catalog";
import { networkClassProblem, storageClassOf } from "./storage-class";

/** Names the claims that pass a test and did not before, as in "default/a and 2 more". */
function newClaims(given: Declaration[], before: Declaration[], test: (claim: Claim) => unknown): string | undefined {
  const namesIn = (declarations: Declaration[]): Set<string> => {
    const claims = declarations.flatMap(({ object }) => (object ? claimsIn(object) : [])).filter(test);
    return new Set(claims.map(({ metadata }) => fullName(metadata)));
  };
  const [first, ...others] = namesIn(given).difference(namesIn(before));
  return others.length > 0 ? `${first} and ${others.length} more` : first;
}

/**
 * Says what a cluster would do for these claims and podwright does not. Nearly every claim has a size and many have a
 * class, so this is told only of new ones, and once for them all.
 */
export function newClaimNotes(given: Declaration[], before: Declaration[]): string[] {
  const classesOfVolumes = [...given, ...before].map(({ object }) =>
    object?.kind === "PersistentVolume" ? object.spec?.storageClassName : undefined,
  );
  const sized = newClaims(given, before, ({ spec }) => spec?.resources?.requests?.storage);
  // A claim of network storage waits, and says why.
  const classed = newClaims(given, before, (claim) => {
    const name = storageClassOf(claim);
    return name && !classesOfVolumes.includes(name) && !networkClassProblem(claim);
  });
  return [
    sized && `the size of the claim ${sized} is not enforced: a claim may use all of its disk`,
    classed &&
      `the storage class of the claim ${classed} provisions nothing: with no PersistentVolume of its class, a claim is a folder on this machine's disk`,
  ].flatMap((note) => note ?? []);
}
